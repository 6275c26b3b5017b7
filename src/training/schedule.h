#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "sennit/plugin/keys.hpp"

namespace sennit::training {

struct PipelineShape {
  int stages = 1;
  int interleave = 1;  // Chunks on each stage. Chunk c of the model is on stage c mod stages.
  int micro_batches = 1;
};

/// The order in which one pipeline stage makes its passes. Each chunk takes the micro-batches in
/// order, forward and backward alike. Passes are computed on demand, since a step may have
/// millions.
class PipelineSchedule {
 public:
  struct Slot {
    bool forward = true;
    int chunk = 0;  // An index among the stage's own chunks.
    int micro_batch = 0;

    bool operator==(const Slot&) const = default;
  };

  virtual ~PipelineSchedule() = default;

  [[nodiscard]] virtual std::int64_t length() const = 0;
  [[nodiscard]] virtual Slot at(std::int64_t index) const = 0;

  /// Returns the number of passes before the steady state. Activations peak within a few rounds
  /// after them.
  [[nodiscard]] virtual std::int64_t warm_up() const = 0;
};

using ScheduleFactory =
    std::function<std::unique_ptr<const PipelineSchedule>(const PipelineShape&, int stage)>;

/// A pipeline schedule, as a component.
struct ScheduleType {
  static constexpr std::string_view kKind = "schedule";

  std::string_view name;
  std::string_view help;
  Keys keys;
  ScheduleFactory (*read)(Settings& job);
};

/// ScheduleType::read for a schedule that has no keys.
template <class Concrete>
ScheduleFactory without_keys(Settings& /*job*/) {
  return [](const PipelineShape& shape, int stage) {
    return std::make_unique<Concrete>(shape, stage);
  };
}

}  // namespace sennit::training
