#include "workload/request_stream.h"

#include <cmath>
#include <utility>

#include "core/random.h"

namespace sennit::workload {
namespace {

class Client final : public Program {
 public:
  Client(const RequestStream::Spec& spec, Rank rank)
      : spec_(spec), rank_(rank), random_(hash_of(spec.seed, rank)) {
    await_next_arrival();
  }

  std::optional<Operation> poll() override {
    return std::exchange(request_ ? request_ : timer_, std::nullopt);
  }

  void finish(std::uint64_t id) override {
    if (id != kArrival) return;
    request_ = Operation{kRequest, Send{pick_server(), spec_.size}};
    await_next_arrival();
  }

 private:
  static constexpr std::uint64_t kArrival = 0;
  static constexpr std::uint64_t kRequest = 1;

  Rank pick_server() {
    if (spec_.servers > 0) return static_cast<Rank>(random_.below(spec_.servers));
    return (rank_ + 1 + static_cast<Rank>(random_.below(spec_.ranks - 1))) % spec_.ranks;
  }

  void await_next_arrival() {
    const double mean_gap = (spec_.ranks - spec_.servers) / spec_.per_second;
    seconds_ -= mean_gap * std::log(1 - random_.uniform());
    // Rounding to nanoseconds nearly always hides a difference in the last bit of std::log.
    if (seconds_ < to_seconds(spec_.duration)) {
      timer_ = Operation{kArrival, Timer{1ns * std::llround(seconds_ * 1e9)}};
    }
  }

  const RequestStream::Spec& spec_;
  Rank rank_;
  Random random_;
  double seconds_ = 0;
  std::optional<Operation> request_;
  std::optional<Operation> timer_;
};

}  // namespace

std::unique_ptr<Program> RequestStream::program(Rank rank) const {
  return rank < spec_.servers ? nullptr : std::make_unique<Client>(spec_, rank);
}

}  // namespace sennit::workload
