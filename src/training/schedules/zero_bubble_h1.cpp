#include "training/schedules/zero_bubble_h1.h"

#include <algorithm>

#include "core/built_in.h"
#include "training/schedules/listed.h"

namespace sennit::training {

std::string ZeroBubbleH1::objection(const PipelineShape& shape) const {
  return std::string(shape.stages == 1 ? kNeedsPipeline : "");
}

std::shared_ptr<const StageOrder> ZeroBubbleH1::order(const PipelineShape& shape, int stage) const {
  using enum PassKind;
  const int warm_up = std::min(shape.micro_batches, shape.stages - 1 - stage);
  const int steady = shape.micro_batches - warm_up;
  OrderWriter order(shape.micro_batches);
  for (int pass = 0; pass < warm_up; ++pass) order.add(kForward, stage);
  for (int pass = 0; pass < std::min(stage, steady); ++pass) {
    order.add(kForward, stage);
    order.add(kInputGradient, stage);
  }
  order.repeat(steady - stage, [&] {
    for (const PassKind kind : {kForward, kInputGradient, kWeightGradient}) order.add(kind, stage);
  });
  for (int pass = steady; pass < shape.micro_batches; ++pass) {
    order.add(kInputGradient, stage);
    if (pass >= stage) order.add(kWeightGradient, stage);
  }
  order.drain(stage);
  return order.finish();
}

namespace {

constexpr ScheduleType kZeroBubbleH1{
    .name = "zb-h1",
    .help =
        "Zero-bubble H1: 1F1B with weight gradients put off into its waits, for about a third of "
        "its bubble and the same memory.",
    .read = without_keys<ZeroBubbleH1>};

}  // namespace
}  // namespace sennit::training

SENNIT_BUILT_IN(zero_bubble_h1) { registry.add(sennit::training::kZeroBubbleH1); }
