#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "sennit/plugin/algorithm.hpp"

namespace sennit::collective {

struct Spec {
  Operation operation;
  const Algorithm* algorithm;
  int ranks;
  /// The whole array, as nccl-tests counts it. Rank r owns the r-th of `ranks` slices of it.
  std::int64_t elements;
  int root = 0;
  /// The pipelining depth of chains and trees.
  int segments = 1;
  Parameters parameters{};

  bool operator==(const Spec&) const = default;
};

/// Steps that run into each other, so that an engine may take them as long flows side by side.
struct Wave {
  StepRange steps;
  int depth = 1;     // Messages in its longest chain, each of which waits for the one before.
  int segments = 0;  // If its chains are pipelined: into how many messages each flow is cut.
  Pace pace = Pace::kApart;
};

/// One end of what a pipelined phase sends along one edge, as a series of even segments.
struct Stream {
  Transfer whole;
  int segments = 1;
  int phase = 0;
  int step = 0;  // The step that it would have if there were one segment.
  /// For a send: the rank's earlier receives of the same elements, as indices. Each of its segments
  /// waits for the same segment of these, and for no other receive of the pipeline.
  std::vector<int> inputs;

  [[nodiscard]] Transfer segment(int index) const {
    const Slices parts(whole.count, segments);
    return {whole.peer, whole.offset + parts.offset(index), parts.count(index), whole.action,
            whole.space};
  }
};

/// One rank's part in a plan's pipelined steps, in the order of the steps.
struct Streams {
  std::vector<Stream> sends;
  std::vector<Stream> receives;
};

/// An algorithm applied to one collective: who sends which elements to whom, and in what order.
/// Steps are numbered globally and computed on demand, so a plan is small, cheap to copy and safe
/// to share between threads. RankPlan assigns one rank's steps to buffers.
class Plan {
 public:
  /// Throws InputError unless the algorithm has the operation and the numbers are in range.
  explicit Plan(const Spec& spec);

  [[nodiscard]] const Spec& spec() const { return spec_; }
  [[nodiscard]] const Slices& slices() const { return shape_.slices; }
  [[nodiscard]] int step_count() const { return step_count_; }

  /// Leaves out the steps before and after the rank's part. A step inside the range may be idle,
  /// and so may one at its edge where there are too few elements to go round.
  [[nodiscard]] StepRange steps(int rank) const;

  /// Replaces the contents of `out`, reusing its storage.
  void fill_step(int rank, int step, Step& out) const;

  /// The same plan in a few pieces, one after the other: a ring is n long flows, not n(n - 1).
  /// Two pipelined phases overlap, and so are one wave.
  [[nodiscard]] std::vector<Wave> waves() const;

  /// As fill_step(), with only the peers and the counts of the transfers meaningful.
  void fill_wave(int rank, const Wave& wave, Step& out) const;

  /// The rank to which this one sends in a wave of Pace::kRing, if it sends at all.
  [[nodiscard]] std::optional<int> successor(int rank, const Wave& wave) const;

  /// The steps of the phases of Pace::kPipelined. The range is empty if there are none.
  [[nodiscard]] StepRange pipelined_steps() const;

  [[nodiscard]] Streams streams(int rank) const;

  /// Whether the wave is a whole all-to-all in which each slice goes straight to its owner. Its
  /// traffic is then the sum of the shifts from 0 to ranks - 2.
  [[nodiscard]] bool is_every_shift(const Wave& wave) const;

  /// As fill_step(), for the shift in which each rank sends to the one `shift` + 1 ahead.
  void fill_shift(int rank, int shift, Step& out) const;

  /// See Pattern::keeps_chunks.
  [[nodiscard]] bool keeps_chunks() const;

  /// About how many peers a rank sends to at once.
  [[nodiscard]] int fan_out() const;

  /// How many elements the rank has in a space.
  [[nodiscard]] std::int64_t size_of(Space space, int rank) const;

 private:
  struct NumberedPhase : Phase {
    int first_step = 0;
    int step_count = 0;
  };

  [[nodiscard]] const NumberedPhase& phase_at(int step) const {
    return phases_[step < phases_[0].step_count ? 0 : 1];
  }
  [[nodiscard]] StepRange steps_in(const NumberedPhase& phase, int rank) const;

  Spec spec_;
  Shape shape_;
  std::array<NumberedPhase, 2> phases_;
  int step_count_ = 0;
};

bool supports(Operation operation, const Algorithm& algorithm);

/// Whether blocks pass through other ranks on their way, which only an all-to-all's can.
bool relays(Operation operation, const Algorithm& algorithm);

/// One step in which every rank sends one element to every other.
Spec barrier_spec(int ranks);

/// Whether `algorithm = "hierarchical"` is offered for it.
constexpr bool has_hierarchy(Operation operation) {
  return !has_root(operation) && operation != Operation::kAllToAll;
}

/// Whether each slice goes from one rank to one other, so that ranks can share no work.
constexpr bool is_personalized(Operation operation) {
  return operation == Operation::kAllToAll || operation == Operation::kGather ||
         operation == Operation::kScatter;
}

/// Whether the count of a call, as NCCL and MPI have it, is that of one rank's slice.
constexpr bool counts_a_slice(Operation operation) {
  return operation != Operation::kAllReduce && operation != Operation::kBroadcast &&
         operation != Operation::kReduce;
}

/// The size of the whole array of a call with this count.
constexpr std::int64_t elements_of(Operation operation, std::int64_t count, int ranks) {
  return counts_a_slice(operation) ? count * ranks : count;
}

/// nccl-tests' bus bandwidth divided by its algorithm bandwidth.
double bus_factor(Operation operation, int ranks);

}  // namespace sennit::collective
