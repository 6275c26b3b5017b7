#include "core/built_in.h"
#include "training/schedule.h"

namespace sennit::training {
namespace {

/// Every forward pass, and then every backward pass. With several chunks to a stage, each chunk
/// takes all the micro-batches before the next begins, as in PyTorch's looped breadth-first
/// schedule.
class GPipe final : public PipelineSchedule {
 public:
  GPipe(const PipelineShape& shape, int /*stage*/) : shape_(shape) {}

  [[nodiscard]] std::int64_t length() const override { return 2 * warm_up(); }
  [[nodiscard]] std::int64_t warm_up() const override {
    return std::int64_t{shape_.interleave} * shape_.micro_batches;
  }

  [[nodiscard]] Slot at(std::int64_t index) const override {
    const bool forward = index < warm_up();
    const auto round = static_cast<int>(index % warm_up() / shape_.micro_batches);
    return {forward, forward ? round : shape_.interleave - 1 - round,
            static_cast<int>(index % shape_.micro_batches)};
  }

 private:
  PipelineShape shape_;
};

constexpr ScheduleType kGPipe{.name = "gpipe",
                              .help =
                                  "Every forward pass and then every backward pass, so that a "
                                  "stage holds the activations of all its micro-batches.",
                              .read = without_keys<GPipe>};

}  // namespace
}  // namespace sennit::training

SENNIT_BUILT_IN(gpipe) { registry.add(sennit::training::kGPipe); }
