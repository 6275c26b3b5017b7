#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "collective/tuner.h"
#include "workload/teams.h"

namespace sennit::workload {

/// What a message costs: a fixed time, and its bytes at a rate.
struct MessageCost {
  Duration latency{};
  Bandwidth rate;
};

enum class Precision : std::uint8_t { kNative, kFp8, kFp8BetweenSites };

inline constexpr auto kPrecisionNames =
    std::to_array<std::string_view>({"native", "fp8", "fp8-between-sites"});

/// How widely `auto` looks between nodes.
enum class Search : std::uint8_t {
  /// Among what NCCL offers. This is for a collective whose algorithm the user cannot name.
  kAsLibrary,
  /// Among all algorithms, for one of a job's many collectives, whose time is a part of the job's.
  kInJob,
  /// The same for a collective that is the whole job, whose every loss counts in full.
  kAlone,
};

/// What a program asks of a collective library.
struct Request {
  collective::Operation operation = collective::Operation::kAllReduce;
  Bytes size = 0;                                  // As nccl-tests counts it, before any FP8.
  std::string_view algorithm = collective::kAuto;  // One of Tuner::names(operation).
  Precision precision = Precision::kNative;
  int element_size = 2;
  int root = 0;  // A member.
  Skew skew;
  collective::Parameters parameters{};  // Of the algorithm.
  Search search = Search::kAsLibrary;

  bool operator==(const Request&) const = default;
};

/// A collective as a library runs it. What stays inside a node is costed in closed form, and what
/// crosses the fabric is plans, which an engine runs.
struct LoweredCollective {
  /// What one member sends and receives in a step. Its peers are on its own rail.
  struct Exchange {
    struct Message {
      int node;
      Bytes size;
    };

    std::vector<Message> sends;
    std::vector<int> sources;  // The node that each message comes from.
  };

  struct FabricPlan {
    collective::Reach reach = collective::Reach::kAll;
    collective::Spec spec;  // It describes one chunk.
    /// Between unequal sites a member is in many small teams, and runs these steps of all their
    /// plans together. The spec then only sums them up.
    std::vector<Exchange> exchanges{};
  };

  using Plans = std::vector<FabricPlan>;

  std::string_view algorithm;
  const Teams* teams = nullptr;
  Skew skew;
  /// Set if a skewed collective runs on rails. These are then each rail's loads, by node.
  std::shared_ptr<const std::vector<std::vector<double>>> loads_by_rail;
  Duration lead{};   // This time passes before any byte leaves a node.
  Duration floor{};  // The node's limits make the plans take at least this long.
  Plans plans;       // Each chunk passes them in order. Empty inside one node.
  /// Set if the nodes' plans differ, and `plans` are then the first node's.
  std::shared_ptr<const std::vector<Plans>> plans_by_node;
  int chunks = 1;
  Duration estimate{};    // This assumes an idle fabric, and is exact without plans.
  Duration least_time{};  // No fabric with these NICs is faster.

  [[nodiscard]] const collective::Hierarchy& hierarchy() const { return teams->hierarchy(); }

  /// Whether each rail has plans of its own, rather than one plan having all the members.
  [[nodiscard]] bool is_on_rails() const {
    return !plans.empty() && plans[0].reach != collective::Reach::kAll;
  }
};

}  // namespace sennit::workload
