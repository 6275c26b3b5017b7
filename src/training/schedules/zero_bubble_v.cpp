#include <algorithm>

#include "core/built_in.h"
#include "training/schedules/listed.h"

namespace sennit::training {
namespace {

/// ZB-V (arXiv 2401.10241), in the order that PyTorch gives it. Each stage has a chunk on the way
/// down and one on the way back up, so the first stage starts the backward passes itself.
class ZeroBubbleV final : public PipelineSchedule {
 public:
  [[nodiscard]] std::optional<int> interleave() const override { return 2; }
  [[nodiscard]] std::string objection(const PipelineShape& shape) const override {
    return std::string(shape.stages == 1 ? kNeedsPipeline : "");
  }
  [[nodiscard]] int stage_of(const PipelineShape& shape, int chunk) const override {
    return stage_in_v(shape.stages, chunk);
  }

  [[nodiscard]] std::shared_ptr<const StageOrder> order(const PipelineShape& shape,
                                                        int stage) const override {
    using enum PassKind;
    const int down = stage;
    const int up = shape.chunks() - 1 - stage;
    const int later = shape.stages - 1 - stage;
    OrderWriter order(shape.micro_batches);
    const auto both_gradients = [&](int chunk) {
      order.add(kInputGradient, chunk);
      order.add(kWeightGradient, chunk);
    };
    const auto all_of_up = [&] {
      order.add(kForward, up);
      both_gradients(up);
    };

    for (int pass = 0; pass <= 2 * later; ++pass) order.add(kForward, down);
    for (int pass = 0; pass < stage; ++pass) {
      order.add(kForward, up);
      order.add(kForward, down);
    }
    for (int pass = 0; pass <= later; ++pass) all_of_up();
    // A short step is that of the fewest micro-batches that fill the V, less the extra ones.
    const int spare = std::max(0, shape.micro_batches - (shape.chunks() - 1));
    order.repeat(spare + stage, [&] {
      order.add(kForward, down);
      both_gradients(down);
      all_of_up();
    });
    for (int pass = 0; pass < later; ++pass) {
      both_gradients(down);
      all_of_up();
    }
    for (int pass = 0; pass < stage; ++pass) {
      order.add(kInputGradient, down);
      order.add(kInputGradient, up);
    }
    for (int pass = 0; pass <= later; ++pass) both_gradients(down);
    order.drain(up);
    order.drain(down);
    return order.finish();
  }
};

constexpr ScheduleType kZeroBubbleV{
    .name = "zb-v",
    .help =
        "Zero-bubble V: two chunks a stage in a V, with almost no bubble and 1F1B's memory, for "
        "twice its messages.",
    .read = without_keys<ZeroBubbleV>};

}  // namespace
}  // namespace sennit::training

SENNIT_BUILT_IN(zero_bubble_v) { registry.add(sennit::training::kZeroBubbleV); }
