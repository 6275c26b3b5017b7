#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace sennit::study {

/// The processes that one mpirun started. If one exits before finish(), all do.
class Ranks {
 public:
  struct Message {
    int from = 0;
    std::string text;
  };

  virtual ~Ranks() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual int size_on_this_machine() const = 0;

  /// Sending a long message blocks until it is received.
  virtual void send(int to, std::string_view text) = 0;
  virtual std::optional<Message> poll() = 0;
  virtual void finish() = 0;
};

/// Returns null unless a launcher started several processes, and only then loads MPI, from a
/// plug-in. With `is_sharded`, the tasks of a Slurm step run independently.
std::unique_ptr<Ranks> join_ranks(bool is_sharded);

}  // namespace sennit::study
