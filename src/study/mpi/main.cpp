// The plug-in sennit_mpi.so: the only code that links MPI.

#include <cstdlib>

#include <mpi.h>

#include "study/ranks.h"

namespace sennit::study {
namespace {

/// Not every launcher ends the other ranks when one leaves early, and they would wait for ever.
void abort_if_unfinished(int status, void* /*unused*/) {
  int is_finished = 0;
  MPI_Finalized(&is_finished);
  if (is_finished == 0) MPI_Abort(MPI_COMM_WORLD, status);
}

/// MPI's default error handler aborts the job, so no return code is checked.
class MpiRanks final : public Ranks {
 public:
  MpiRanks() {
    MPI_Init(nullptr, nullptr);
    on_exit(abort_if_unfinished, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine{};
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &size_on_this_machine_);
    MPI_Comm_free(&machine);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] int size_on_this_machine() const override { return size_on_this_machine_; }

  void send(int to, std::string_view text) override {
    MPI_Send(text.data(), static_cast<int>(text.size()), MPI_CHAR, to, 0, MPI_COMM_WORLD);
  }

  std::optional<Message> poll() override {
    int has_arrived = 0;
    MPI_Status status{};
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &has_arrived, &status);
    if (has_arrived == 0) return std::nullopt;
    int size = 0;
    MPI_Get_count(&status, MPI_CHAR, &size);
    Message message{status.MPI_SOURCE, std::string(size, 0)};
    MPI_Recv(message.text.data(), size, MPI_CHAR, message.from, 0, MPI_COMM_WORLD, &status);
    return message;
  }

  void finish() override { MPI_Finalize(); }

 private:
  int rank_ = 0;
  int size_ = 0;
  int size_on_this_machine_ = 0;
};

}  // namespace
}  // namespace sennit::study

/// The number changes whenever Ranks does.
extern "C" [[gnu::visibility("default")]] sennit::study::Ranks* sennit_join_mpi_1() {
  return new sennit::study::MpiRanks;
}
