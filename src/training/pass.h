#pragma once

#include <variant>
#include <vector>

#include "training/grid.h"
#include "workload/recipe.h"

namespace sennit::training {

/// A collective of one stage, ready to call.
struct Exchange {
  Label label;
  Axis axis = Axis::kTensor;
  std::vector<const Recipe*> recipes;  // By Grid::group_index.
  bool is_inside_nodes = true;
  double seconds = 0;       // The slowest group's, on an idle fabric.
  double fabric_bytes = 0;  // About what a rank sends, and
  double messages = 0;      // in about how many transfers.
};

/// What all the ranks of a stage do for one micro-batch, or between two steps. A rank has a main
/// stream, which takes these actions in order, and a background stream for data parallelism.
struct Pass {
  /// Busy, with a collective beside it or not. Either may be missing.
  struct Work {
    const Label* label = nullptr;
    Duration fixed{};
    Duration per_load{};       // Of its experts.
    bool is_together = false;  // With the tensor-parallel group.
    const Exchange* beside = nullptr;
  };
  /// Sends to a neighbouring stage, and goes on.
  struct Hand {
    const Label* label = nullptr;
    bool is_forward = true;
    Bytes size = 0;
    int window = 1;  // How many may be unacknowledged.
  };
  /// Waits for what a neighbouring stage has handed on.
  struct Take {
    const Label* label = nullptr;
    bool is_forward = true;
  };
  /// Queues a collective in the background.
  struct Queue {
    const Exchange* exchange = nullptr;
    bool is_awaited = false;
  };
  /// Queues the `opening` of the next pass.
  struct Prefetch {};
  /// Waits for the next `count` of the collectives that are awaited.
  struct Await {
    int count = 0;
  };
  /// Waits until the background is idle.
  struct Drain {};

  using Action = std::variant<Work, Hand, Take, Queue, Prefetch, Await, Drain>;

  std::vector<Action> actions;
  std::vector<Queue> opening;
  double compute = 0;  // Seconds, on the rank with the most.
  double fabric_bytes = 0;
  double messages = 0;
};

/// Each stage's passes, in order.
class Timetable {
 public:
  struct Turn {
    const Pass* pass = nullptr;  // Null after the last.
    int number = -1;             // Of the micro-batch, step or token.
  };

  virtual ~Timetable() = default;
  [[nodiscard]] virtual Turn turn(int stage, std::int64_t index) const = 0;
};

}  // namespace sennit::training
