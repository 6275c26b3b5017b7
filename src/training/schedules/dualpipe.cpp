#include <algorithm>

#include <fmt/core.h>

#include "core/built_in.h"
#include "training/schedules/dualpipe_v.h"

namespace sennit::training {
namespace {

/// DualPipe (github.com/deepseek-ai/DualPipe): half the micro-batches go down one copy of the
/// model, and the others come up a second copy from the far end.
class DualPipe final : public PipelineSchedule {
 public:
  [[nodiscard]] std::optional<int> interleave() const override { return 1; }
  [[nodiscard]] std::string objection(const PipelineShape& shape) const override {
    if (shape.stages > 1 && shape.stages % 2 != 0) {
      return fmt::format(
          R"(needs an even pp, and the job has {}; change it, or write "dualpipe-v")",
          shape.stages);
    }
    if (std::string few = dualpipe_objection(shape); !few.empty()) return few;
    if (shape.micro_batches % 2 == 0) return {};
    return fmt::format(
        "needs an even number of micro-batches, and the job has {}; change global_batch",
        shape.micro_batches);
  }

  [[nodiscard]] int copies() const override { return 2; }
  [[nodiscard]] int stage_of(const PipelineShape& shape, int chunk) const override {
    return stage_in_v(shape.stages, chunk);
  }
  [[nodiscard]] std::shared_ptr<const StageOrder> order(const PipelineShape& shape,
                                                        int stage) const override {
    const int from_end = std::min(stage, shape.stages - 1 - stage);
    const int of_second = 2 * shape.stages - 1 - stage;
    const bool is_in_first_half = from_end == stage;
    return dualpipe_order(shape.stages / 2, from_end, shape.micro_batches / 2,
                          is_in_first_half ? stage : of_second,
                          is_in_first_half ? of_second : stage);
  }
};

constexpr ScheduleType kDualPipe{
    .name = "dualpipe",
    .help =
        "Micro-batches enter at both ends, so each stage holds two stages' weights. Passes run in "
        "pairs, as in `dualpipe-v`.",
    .read = without_keys<DualPipe>};

}  // namespace
}  // namespace sennit::training

SENNIT_BUILT_IN(dualpipe) { registry.add(sennit::training::kDualPipe); }
