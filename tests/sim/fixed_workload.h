#pragma once

#include <utility>
#include <vector>

#include "workload/program.h"

namespace sennit::sim::test {

/// A workload in which each rank runs a list of operations, one at a time.
class FixedWorkload final : public workload::Workload {
 public:
  using Action = decltype(workload::Operation::action);

  /// A rank beyond the lists has nothing to do.
  explicit FixedWorkload(std::vector<std::vector<Action>> by_rank) : by_rank_(std::move(by_rank)) {}

  [[nodiscard]] std::unique_ptr<workload::Program> program(workload::Rank rank) const override {
    if (rank >= std::ssize(by_rank_)) return nullptr;
    return std::make_unique<Cursor>(by_rank_[rank]);
  }

 private:
  class Cursor final : public workload::Program {
   public:
    explicit Cursor(const std::vector<Action>& actions) : actions_(actions) {}

    std::optional<workload::Operation> poll() override {
      if (is_busy_ || next_ == actions_.size()) return std::nullopt;
      is_busy_ = true;
      return workload::Operation{.action = actions_[next_++]};
    }
    void finish(std::uint64_t /*id*/) override { is_busy_ = false; }

   private:
    const std::vector<Action>& actions_;
    std::size_t next_ = 0;
    bool is_busy_ = false;
  };

  std::vector<std::vector<Action>> by_rank_;
};

}  // namespace sennit::sim::test
