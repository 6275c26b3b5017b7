#include "core/built_in.h"
#include "training/schedules/looped.h"

namespace sennit::training {
namespace {

/// Every forward pass, and then every backward pass. With several chunks to a stage, each chunk
/// takes all the micro-batches before the next begins, as in PyTorch's looped breadth-first
/// schedule.
class GPipe final : public LoopedOrder {
 public:
  using LoopedOrder::LoopedOrder;

  [[nodiscard]] Slot at(std::int64_t index) const override {
    const int micro_batches = shape().micro_batches;
    return slot(index < each_way(), static_cast<int>(index % each_way() / micro_batches),
                static_cast<int>(index % micro_batches));
  }

  [[nodiscard]] std::pair<std::int64_t, std::int64_t> repetition() const override {
    return {each_way(), length()};
  }
};

constexpr ScheduleType kGPipe{.name = "gpipe",
                              .help =
                                  "Every forward pass and then every backward pass, so that a "
                                  "stage holds the activations of all its micro-batches.",
                              .read = without_keys<LoopedSchedule<GPipe>>};

}  // namespace
}  // namespace sennit::training

SENNIT_BUILT_IN(gpipe) { registry.add(sennit::training::kGPipe); }
