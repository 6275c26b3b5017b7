#include "training/schedules/dualpipe_v.h"

#include <fmt/core.h>

#include "core/built_in.h"
#include "training/schedules/listed.h"

namespace sennit::training {

std::shared_ptr<const StageOrder> dualpipe_order(int stages, int stage, int micro_batches,
                                                 int early, int late) {
  using enum PassKind;
  const int later = stages - 1 - stage;
  OrderWriter order(micro_batches);
  for (int pass = 0; pass < 2 * later; ++pass) order.add(kForward, early);
  for (int pass = 0; pass <= stage; ++pass) {
    order.add(kForward, early);
    order.add(kForward, late);
  }
  for (int pass = 0; pass < later; ++pass) {
    for (const PassKind kind : {kInputGradient, kWeightGradient, kForward}) order.add(kind, late);
  }

  // At the turn, the first forward pass need not wait for the first gradients.
  if (later == 0) {
    order.add(kForward, early);
    order.add(kBackward, late);
  } else {
    order.add_pair(early, late);
  }
  order.add_pair(late, early);
  order.repeat(micro_batches - 2 * stages + stage, [&] {
    order.add_pair(early, late);
    order.add_pair(late, early);
  });

  for (int pass = 0; pass < later; ++pass) {
    order.add(kBackward, late);
    order.add_pair(late, early);
  }
  for (int pass = 0; pass < 2 * (stage + 1); ++pass) {
    order.add(pass <= stage ? kBackward : kInputGradient, pass % 2 == 0 ? late : early);
  }
  for (int pass = 0; pass < later; ++pass) {
    order.add_oldest_weight();
    order.add(kInputGradient, early);
  }
  for (int pass = 0; pass <= stage; ++pass) order.add_oldest_weight();
  return order.finish();
}

std::string dualpipe_objection(const PipelineShape& shape) {
  if (shape.stages == 1) return std::string(kNeedsPipeline);
  if (shape.micro_batches >= 2 * shape.stages) return {};
  return fmt::format(
      "needs at least 2 x pp = {} micro-batches, and the job has {}; raise global_batch, or lower "
      "micro_batch",
      2 * shape.stages, shape.micro_batches);
}

namespace {

/// DualPipeV (github.com/deepseek-ai/DualPipe): one half of DualPipe, folded into a V.
class DualPipeV final : public PipelineSchedule {
 public:
  [[nodiscard]] std::optional<int> interleave() const override { return 2; }
  [[nodiscard]] std::string objection(const PipelineShape& shape) const override {
    return dualpipe_objection(shape);
  }
  [[nodiscard]] int stage_of(const PipelineShape& shape, int chunk) const override {
    return stage_in_v(shape.stages, chunk);
  }
  [[nodiscard]] std::shared_ptr<const StageOrder> order(const PipelineShape& shape,
                                                        int stage) const override {
    return dualpipe_order(shape.stages, stage, shape.micro_batches, stage,
                          shape.chunks() - 1 - stage);
  }
};

constexpr ScheduleType kDualPipeV{
    .name = "dualpipe-v",
    .help =
        "Two chunks a stage in a V. A forward and a backward pass run as a pair, and each hides "
        "the other's expert traffic.",
    .read = without_keys<DualPipeV>};

}  // namespace
}  // namespace sennit::training

SENNIT_BUILT_IN(dualpipe_v) { registry.add(sennit::training::kDualPipeV); }
