#pragma once

#include <array>

#include "workload/recipe.h"

namespace sennit::workload {

/// One rank's way through a recipe: the lead, then its stages beside its floor, and last a meeting
/// with the rest of its node.
class CallProgram final : public Program {
 public:
  CallProgram(const Call& call, Rank rank);

  std::optional<Operation> poll() override;
  void finish(std::uint64_t id) override;

 private:
  enum class Phase : std::uint8_t { kLead, kFloor, kStages, kDone };

  static constexpr std::size_t kMaxStages = 3;
  static constexpr std::uint64_t kLeadId = kMaxStages;
  static constexpr std::uint64_t kFloorId = kMaxStages + 1;
  static constexpr std::uint64_t kCloseId = kMaxStages + 2;

  [[nodiscard]] bool joins_node() const;
  [[nodiscard]] Tag tag_of(std::uint64_t id) const;
  [[nodiscard]] Operation pause(std::uint64_t id, Duration duration) const;
  [[nodiscard]] Group group_for(Recipe::Reach reach) const;
  std::optional<Operation> next();

  Call call_;
  int member_;
  Phase phase_ = Phase::kLead;
  int open_ = 0;
  // Chunks, by stage.
  std::array<int, kMaxStages> begun_{};
  std::array<int, kMaxStages> ended_{};
};

}  // namespace sennit::workload
