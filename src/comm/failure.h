#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include <sennit/sennit.h>

namespace sennit::comm {

/// What the C API turns into a status. An InputError becomes SENNIT_INVALID_ARGUMENT.
class Failure : public std::runtime_error {
 public:
  Failure(sennit_status status, const std::string& message, int lost_rank = -1)
      : std::runtime_error(message), status_(status), lost_rank_(lost_rank) {}
  [[nodiscard]] sennit_status status() const { return status_; }
  /// The rank that is known to have died or left, or -1.
  [[nodiscard]] int lost_rank() const { return lost_rank_; }

 private:
  sennit_status status_;
  int lost_rank_;
};

/// Throws "cannot `action`: " and what errno says.
[[noreturn]] void fail_system_call(std::string_view action);

/// "rank 1, rank 3", cut short if there are many.
std::string list_ranks(std::span<const int> ranks);

}  // namespace sennit::comm
