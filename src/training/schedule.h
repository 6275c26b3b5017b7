#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sennit/plugin/keys.hpp"

namespace sennit::training {

struct PipelineShape {
  int stages = 1;
  int interleave = 1;
  int micro_batches = 1;

  /// The model is cut into this many.
  [[nodiscard]] int chunks() const { return stages * interleave; }
};

enum class PassKind : std::uint8_t {
  kForward,
  kBackward,
  /// These two are a backward pass in parts. The chunk before waits only for the first.
  kInputGradient,
  kWeightGradient,
  /// These send what an earlier pass kept back.
  kSendForward,
  kSendBackward,
};

/// What one chunk does for one micro-batch.
struct Task {
  PassKind kind = PassKind::kForward;
  int chunk = 0;  // In the model's order. A second copy of the model follows the first.
  int micro_batch = 0;
  /// It is the chunk's first forward pass of the step, or the last pass to add to its gradients.
  bool is_edge = false;
  bool defers_send = false;

  bool operator==(const Task&) const = default;
};

/// One place in a stage's order.
struct Slot {
  Task task;
  /// If set, `task` is a forward pass, and this backward pass runs together with it.
  std::optional<Task> beside{};

  /// Returns a number that is equal for slots that differ only in their micro-batches.
  [[nodiscard]] std::uint64_t form() const {
    const auto of = [](const Task& one) {
      return (one.chunk + std::uint64_t{1}) << 5U | static_cast<unsigned>(one.kind) << 2U |
             (one.is_edge ? 2U : 0U) | (one.defers_send ? 1U : 0U);
    };
    return of(task) << 32U | (beside ? of(*beside) : 0);
  }
};

/// The order in which one pipeline stage makes its passes. They are computed on demand, since a
/// step may have millions.
class StageOrder {
 public:
  struct Count {
    Slot slot;
    std::int64_t times = 0;
  };

  virtual ~StageOrder() = default;

  [[nodiscard]] virtual std::int64_t length() const = 0;
  [[nodiscard]] virtual Slot at(std::int64_t index) const = 0;
  /// Returns one slot of each form, with how many the order has.
  [[nodiscard]] virtual std::vector<Count> tally() const = 0;
  /// Returns a half-open range of slots that can be left out with no change to the peak of memory.
  [[nodiscard]] virtual std::pair<std::int64_t, std::int64_t> repetition() const = 0;
};

/// What a micro-batch takes in a pipeline with one chunk to a stage, in seconds.
struct PipelineTimes {
  struct Stage {
    double forward = 0;
    double input_gradient = 0;
    double weight_gradient = 0;
  };
  /// A message holds the link for `transfer`, and arrives `latency` later.
  struct Hop {
    double latency = 0;
    double transfer = 0;
  };

  std::vector<Stage> stages;
  std::vector<Hop> hops;  // From each stage but the last to the next, and back.
};

/// Where a pipeline's chunks lie, and the order of each stage.
class PipelineSchedule {
 public:
  virtual ~PipelineSchedule() = default;

  /// Returns the only `interleave` that it takes, if there is one.
  [[nodiscard]] virtual std::optional<int> interleave() const { return std::nullopt; }
  /// Returns why it cannot run a shape, as the rest of a sentence that begins with its name, or
  /// else nothing. The functions below take only shapes that it can run.
  [[nodiscard]] virtual std::string objection(const PipelineShape& /*shape*/) const { return {}; }

  /// The pipeline holds this many copies of the model, which share out the micro-batches.
  [[nodiscard]] virtual int copies() const { return 1; }
  [[nodiscard]] virtual int stage_of(const PipelineShape& shape, int chunk) const {
    return chunk % shape.stages;
  }
  [[nodiscard]] virtual std::shared_ptr<const StageOrder> order(const PipelineShape& shape,
                                                                int stage) const = 0;
  /// Whether it takes any number of micro-batches, and one for each stage fills the pipeline.
  [[nodiscard]] virtual bool grows_evenly() const { return false; }

  /// Whether its order depends on what passes and messages take, so that adapted() must be called.
  [[nodiscard]] virtual bool adapts(const PipelineShape& /*shape*/, bool /*spans_sites*/) const {
    return false;
  }
  /// Returns the schedule for these times, which is for this shape alone.
  [[nodiscard]] virtual std::shared_ptr<const PipelineSchedule> adapted(
      const PipelineShape& /*shape*/, const PipelineTimes& /*times*/) const {
    return nullptr;
  }
};

using SchedulePointer = std::shared_ptr<const PipelineSchedule>;

/// A pipeline schedule, as a component.
struct ScheduleType {
  static constexpr std::string_view kKind = "schedule";

  std::string_view name;
  std::string_view help;
  Keys keys;
  SchedulePointer (*read)(Settings& job);
};

/// ScheduleType::read for a schedule that has no keys.
template <class Concrete>
SchedulePointer without_keys(Settings& /*job*/) {
  return std::make_shared<Concrete>();
}

/// The objection of a schedule that has no use without a pipeline.
inline constexpr std::string_view kNeedsPipeline = R"(needs a pipeline; raise pp, or write "1f1b")";

/// Returns the stage of a chunk, where the chunks go down the stages and come back up.
constexpr int stage_in_v(int stages, int chunk) {
  return chunk < stages ? chunk : 2 * stages - 1 - chunk;
}

}  // namespace sennit::training
