#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "sennit/plugin/keys.hpp"

// A collective algorithm says who sends which elements of the array to whom, step by step. Sennit
// derives the rest: the buffers that hold them, the hazards of running in place, and the costs.
namespace sennit::collective {

enum class Operation {
  kAllReduce,
  kReduceScatter,
  kAllGather,
  kBroadcast,
  kAllToAll,
  kReduce,
  kGather,
  kScatter,
};

constexpr bool reduces(Operation operation) {
  using enum Operation;
  return operation == kAllReduce || operation == kReduceScatter || operation == kReduce;
}

constexpr bool has_root(Operation operation) {
  using enum Operation;
  return operation == kBroadcast || operation == kReduce || operation == kGather ||
         operation == kScatter;
}

/// An array cut into parts as evenly as can be, the longer ones first.
class Slices {
 public:
  constexpr Slices(std::int64_t elements, int parts)
      : elements_(elements), shortest_(elements / parts), longer_parts_(elements % parts) {}

  [[nodiscard]] constexpr std::int64_t elements() const { return elements_; }

  /// `part` may be one past the last.
  [[nodiscard]] constexpr std::int64_t offset(int part) const {
    return part * shortest_ + std::min<std::int64_t>(part, longer_parts_);
  }

  [[nodiscard]] constexpr std::int64_t count(int part) const {
    return shortest_ + (part < longer_parts_ ? 1 : 0);
  }

 private:
  std::int64_t elements_;
  std::int64_t shortest_;
  std::int64_t longer_parts_;
};

/// The values of an algorithm's own keys, in an order of its own.
using Parameters = std::array<std::int64_t, 4>;

/// The collective that a pattern is asked about. It has at least two ranks and one element.
struct Shape {
  int ranks;
  int root;
  int segments;   // The pipelining depth that suits a chain or a tree.
  Slices slices;  // Of the whole array. Rank r owns slice r.
  Parameters parameters{};

  /// The rank `distance` places round the ring, for distances from -ranks to ranks.
  [[nodiscard]] constexpr int ahead(int rank, int distance) const {
    const int sum = rank + distance;
    if (sum < 0) return sum + ranks;
    return sum < ranks ? sum : sum - ranks;
  }
};

/// What the receiver does with the elements. Both ends of a message state it.
enum class Action : std::uint8_t { kCopy, kReduce };

/// What an offset counts from. Only all-to-all needs more than the array.
enum class Space : std::uint8_t {
  /// The whole array, as if every rank had one and worked on it in place.
  kArray,
  /// All-to-all's result: this rank's slice of every rank's array, in rank order.
  kResult,
  /// For an all-to-all that relays: a block for each rank, as long as the longest slice. Block i
  /// starts as the slice bound i ranks ahead, and ends as the one that came from i ranks behind.
  kRelay,
};

/// One end of a message.
struct Transfer {
  int peer;
  std::int64_t offset;
  std::int64_t count;
  Action action = Action::kCopy;
  Space space = Space::kArray;
  /// If not 0, the message takes `comb` elements, skips as many, and so on until it has `count`.
  std::int64_t comb = 0;
};

/// One rank's part in a step. Its sends start once its receives of all earlier steps are complete,
/// and carry what it held at that moment. Each is matched by a receive of the same step, in order
/// for each pair of ranks. Two receives cover different elements, or reduce into the same ones.
struct Step {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
};

/// Adds a transfer unless it is empty, as a slice is when there are more ranks than elements.
inline void add(std::vector<Transfer>& transfers, const Transfer& transfer) {
  if (transfer.count > 0) transfers.push_back(transfer);
}

inline void add_slice(std::vector<Transfer>& transfers, const Shape& shape, int peer, int slice) {
  add(transfers, {peer, shape.slices.offset(slice), shape.slices.count(slice)});
}

struct StepRange {
  int begin;
  int end;
};

/// How a pattern's steps follow each other, so that the flow engine can take many as one.
enum class Pace : std::uint8_t {
  kApart,      // Each step is taken alone. This is right for any pattern.
  kRing,       // Each passes one slice to the same neighbour, and waits for the last.
  kInTurn,     // Each waits for the last, and all are alike but for their peers.
  kPipelined,  // Segments follow each other down the same edges, and wait only for their own data.
  kAtOnce,     // None waits for another.
};

/// A sequence of steps, each computed on demand. Run backwards, with sends and receives exchanged,
/// a pattern that spreads data collects it: an all-gather becomes a reduce-scatter.
struct Pattern {
  int (*step_count)(const Shape&);
  /// Appends the rank's transfers to `out`.
  void (*fill)(const Shape&, int rank, int step, Step& out);
  /// The steps from the rank's first to its last. Null means all of them.
  StepRange (*steps)(const Shape&, int rank) = nullptr;
  Pace pace = Pace::kApart;
  /// What its receives do when it runs backwards in an operation that reduces.
  Action action_backwards = Action::kReduce;
  bool uses_relay = false;
  /// Whether an element always travels in a message of the same range, so that the library can
  /// pipeline the pieces of a message through the steps.
  bool keeps_chunks = false;
};

struct Phase {
  const Pattern* pattern = nullptr;
  bool backwards = false;
};

/// One operation as one or two phases.
using Phases = std::array<Phase, 2>;

constexpr Phase forwards(const Pattern& pattern) { return {&pattern, false}; }
constexpr Phase backwards(const Pattern& pattern) { return {&pattern, true}; }

/// Which ranks talk to each other. The cost model prices an algorithm's messages by it.
enum class Graph : std::uint8_t {
  kRing,       // The two neighbours. Across nodes, it runs as one ring for each NIC.
  kTree,       // A few, most of them near. Across nodes, it runs on each rail.
  kHypercube,  // A few, at any distance.
  kMesh,       // Any number.
};

/// A collective for which `algorithm = "auto"` has to choose.
struct Situation {
  Operation operation;
  int ranks;
  int ranks_per_node;
  bool dda;           // The node's library has Direct Data Access.
  bool in_hierarchy;  // The choice is for the rails of a hierarchical collective.

  [[nodiscard]] constexpr bool spans_nodes() const { return ranks > ranks_per_node; }
};

/// The tuner takes the usual algorithm unless a rival is clearly faster.
enum class Standing : std::uint8_t { kByNameOnly, kRival, kUsual };

struct Algorithm {
  static constexpr std::string_view kKind = "algorithm";

  std::string_view name;
  std::string_view help;
  /// Keys of its own in the job's table, and their reader. With keys it runs only by name.
  Keys keys{};
  Parameters (*read)(Settings& job) = nullptr;

  /// An operation with no phases is not offered.
  Phases all_reduce{};
  Phases all_gather{};
  Phases broadcast{};
  Phases scatter{};
  Phases all_to_all{};
  /// Left empty, these are all-gather, broadcast and scatter run backwards.
  Phases reduce_scatter{};
  Phases reduce{};
  Phases gather{};

  Graph graph = Graph::kMesh;
  /// Whether each sum is formed in one step from all its terms, so that no partial sum travels.
  bool sums_once = false;
  /// Whether ranks in a node read each other's memory in place, with a flag for each barrier.
  bool direct_access = false;
  /// Whether it can run on so many ranks. Null means on any number.
  bool (*fits)(int ranks) = nullptr;
  /// Where the simulated library's `auto` considers it. Null means nowhere.
  Standing (*standing)(const Situation&) = nullptr;
};

}  // namespace sennit::collective
