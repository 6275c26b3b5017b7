#include <algorithm>

#include "core/built_in.h"
#include "training/schedules/looped.h"

namespace sennit::training {
namespace {

/// Megatron's 1F1B: some forward passes to warm up, then one forward and one backward in turn, then
/// the remaining backward passes. With several chunks to a stage, micro-batches go round in groups
/// of about as many as there are stages, so their count need not divide.
class OneFOneB final : public LoopedOrder {
 public:
  OneFOneB(const PipelineShape& shape, int stage)
      : LoopedOrder(shape, stage), interleave_(shape.interleave) {
    const int groups = std::max(1, shape.micro_batches / shape.stages);
    group_ = shape.micro_batches / groups;
    large_groups_ = shape.micro_batches % groups;
    const int later_stages = shape.stages - 1 - stage;
    const std::int64_t largest = group_ + (large_groups_ > 0 ? 1 : 0);
    warm_up_ = std::min<std::int64_t>(
        each_way(),
        interleave_ == 1 ? later_stages : 2 * later_stages + (interleave_ - 1) * largest);
  }

  /// The pattern repeats once every chunk has had its turn after the warm-up.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> repetition() const override {
    return {std::min(length(), warm_up_ + 1 + 4 * shape().chunks()), length()};
  }

  [[nodiscard]] Slot at(std::int64_t index) const override {
    if (index < warm_up_) return nth(true, index);
    if (index >= length() - warm_up_) return nth(false, index - each_way());
    const std::int64_t steady = index - warm_up_;
    return steady % 2 == 0 ? nth(true, warm_up_ + steady / 2) : nth(false, steady / 2);
  }

 private:
  [[nodiscard]] Slot nth(bool forward, std::int64_t n) const {
    const std::int64_t in_large = std::int64_t{large_groups_} * (group_ + 1);
    const bool is_large = n < in_large * interleave_;
    const std::int64_t size = is_large ? group_ + 1 : group_;
    const std::int64_t before = is_large ? 0 : in_large;
    const std::int64_t place = n - before * interleave_;
    const auto round = static_cast<int>(place / size % interleave_);
    return slot(forward, round,
                static_cast<int>(before + place / (size * interleave_) * size + place % size));
  }

  int interleave_;
  int group_;         // The micro-batches in a group.
  int large_groups_;  // This many of the first groups have one more micro-batch.
  std::int64_t warm_up_;
};

constexpr ScheduleType kOneFOneB{
    .name = "1f1b",
    .help = "One forward and one backward pass in turn, so that a stage holds few activations.",
    .read = without_keys<LoopedSchedule<OneFOneB>>};

}  // namespace
}  // namespace sennit::training

SENNIT_BUILT_IN(one_f_one_b) { registry.add(sennit::training::kOneFOneB); }
