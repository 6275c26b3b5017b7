#pragma once

#include <array>
#include <span>

#include "workload/lowered_collective.h"

namespace sennit::workload {

/// Runs a LoweredCollective on one rank: first the lead time, then the plans in parallel with the
/// floor time, and last a LocalCollective with the rest of the node.
class CallProgram final : public Program {
 public:
  CallProgram(const Call& call, Rank rank);

  std::optional<Operation> poll() override;
  void finish(std::uint64_t id) override;
  [[nodiscard]] std::string explain_wait(std::uint64_t id) const override;

 private:
  enum class Phase : std::uint8_t { kLead, kFloor, kPlans, kDone };

  static constexpr std::size_t kMaxPlans = 3;
  static constexpr std::uint64_t kLeadId = kMaxPlans;
  static constexpr std::uint64_t kFloorId = kMaxPlans + 1;
  static constexpr std::uint64_t kCloseId = kMaxPlans + 2;
  static constexpr std::uint64_t kSendId = kMaxPlans + 3;
  static constexpr std::uint64_t kReceiveId = kMaxPlans + 4;

  /// How far a chunk has come through the plan that is exchanges.
  struct Crossing {
    std::size_t plan = 0;
    std::size_t step = 0;
    std::size_t posted = 0;  // The step's sends, and then its receives.
    int open_sends = 0;
    int open_receives = 0;
  };

  [[nodiscard]] bool joins_node() const;
  [[nodiscard]] Tag tag_of(std::uint64_t id) const;
  [[nodiscard]] Operation pause(std::uint64_t id, Duration duration) const;
  [[nodiscard]] Group group_for(collective::Reach reach) const;
  std::optional<Operation> next();
  std::optional<Operation> next_plan();
  std::optional<Operation> next_message();

  Call call_;
  int member_;
  std::span<const LoweredCollective::FabricPlan> plans_;  // Empty for a member on no rail.
  std::optional<Crossing> crossing_;
  Phase phase_ = Phase::kLead;
  int open_ = 0;
  // Chunks, by plan.
  std::array<int, kMaxPlans> begun_{};
  std::array<int, kMaxPlans> ended_{};
};

}  // namespace sennit::workload
