#pragma once

#include <variant>
#include <vector>

#include "training/grid.h"
#include "workload/lowered_collective.h"

namespace sennit::training {

/// A collective of one pipeline stage, with a lowered collective chosen for each of its process
/// groups.
struct PlannedCollective {
  Label label;
  Label wait_label;  // For the time that software adds to it between nodes.
  ParallelAxis axis = ParallelAxis::kTensor;
  std::vector<const LoweredCollective*> lowerings;  // Indexed by ParallelGrid::group_index().
  bool is_inside_nodes = true;
  double seconds = 0;       // The slowest group's time on an idle fabric.
  double link_seconds = 0;  // How much of that a node's own links are busy.
  double fabric_bytes = 0;  // Roughly the bytes that one rank sends over the fabric.
  double messages = 0;      // Roughly the number of transfers that carry them.
};

/// What all the ranks of a stage do for one micro-batch, or between two steps. A rank has a main
/// stream, which takes these actions in order, and a background stream for data parallelism.
struct Pass {
  /// Compute, and a collective that overlaps it. Either may be missing.
  struct Work {
    const Label* label = nullptr;
    Duration fixed{};
    Duration per_load{};  // This part is multiplied by the rank's entry in `loads`.
    const std::vector<double>* loads = nullptr;  // By member of the expert-parallel group.
    bool syncs_tp_group = false;                 // The tensor-parallel group starts it together.
    const PlannedCollective* overlapped = nullptr;
    GpuUse use;
  };
  /// A stage's sends have this many windows, one for each peer and direction until they run out.
  static constexpr int kLanes = 6;

  /// Activations or their gradients, between this stage and another.
  struct P2p {
    const Label* label = nullptr;
    bool is_forward = true;
    int stage = 0;
    /// Which of a micro-batch's `channels` messages it is.
    int channel = 0;
    int channels = 1;
  };
  /// Sends a message without blocking.
  struct P2pSend {
    P2p message;
    Bytes size = 0;
    int lane = 0;
    int window = 1;  // The most sends of its lane that may be unacknowledged.
    /// The layers' collectives wait until it is acknowledged.
    bool goes_first = false;
  };
  /// Blocks until a message has arrived.
  struct P2pRecv {
    P2p message;
  };
  /// Queues a collective on the background stream.
  struct AsyncCollective {
    const PlannedCollective* planned = nullptr;
    bool is_awaited = false;
    Duration wait{};  // The stream is held for this long before it starts.
  };
  /// Queues the next pass's `prefetched` collectives.
  struct Prefetch {};
  /// Waits for the next `count` of the background collectives that are marked `is_awaited`.
  struct Await {
    int count = 0;
  };
  /// Waits until the background stream is idle.
  struct Drain {};
  /// Starts DiLoCo's exchange, which has a stream to itself.
  struct StartOuter {
    const PlannedCollective* planned = nullptr;
  };
  struct AwaitOuter {};

  using Action = std::variant<Work, P2pSend, P2pRecv, AsyncCollective, Prefetch, Await, Drain,
                              StartOuter, AwaitOuter>;

  std::vector<Action> actions;
  /// The previous pass queues these. Under ZeRO-3 with overlap, they gather the first bucket's
  /// parameters.
  std::vector<AsyncCollective> prefetched;
  double seconds = 0;  // About how long it takes on an idle fabric, if it waits for no other pass.
  double compute = 0;  // The seconds of compute on the busiest rank,
  double mean_compute = 0;  // and on the average one,
  double recompute = 0;     // of which these repeat a forward pass,
  double stall = 0;         // and these wait for the host.
  double fabric_bytes = 0;
  double messages = 0;
};

struct ScheduledPass {
  const Pass* pass = nullptr;  // Null after the last pass.
  int number = -1;             // The number of the micro-batch or token.
  int backward_number = -1;    // In a pair of passes, the backward one has this micro-batch.
  int step = -1;               // If set, it numbers the operation that ends the step.
};

/// Gives each pipeline stage's passes in the order that they run.
class PassSequence {
 public:
  virtual ~PassSequence() = default;
  [[nodiscard]] virtual ScheduledPass pass_at(int stage, std::int64_t index) const = 0;
  [[nodiscard]] virtual std::int64_t passes_in_step(int /*stage*/) const { return 1; }
};

}  // namespace sennit::training
