#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "collective/hierarchy.h"
#include "collective/tuner.h"
#include "workload/program.h"

namespace sennit::workload {

/// What a message costs: a fixed time, and its bytes at a rate.
struct MessageCost {
  Duration latency{};
  Bandwidth rate;
};

enum class Precision : std::uint8_t { kNative, kFp8, kFp8BetweenSites };

inline constexpr auto kPrecisionNames =
    std::to_array<std::string_view>({"native", "fp8", "fp8-between-sites"});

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

  bool operator==(const Request&) const = default;
};

/// A collective as a library runs it. What stays inside a node is costed in closed form, and what
/// crosses the fabric is plans, which an engine runs.
struct LoweredCollective {
  struct FabricPlan {
    collective::Reach reach = collective::Reach::kAll;
    collective::Spec spec;  // It describes one chunk.
  };

  std::string_view algorithm;
  /// A group that is spread unevenly counts as having one member to a node, or one site.
  collective::Layout layout;
  Skew skew;
  Duration lead{};                // This time passes before any byte leaves a node.
  Duration floor{};               // The node's limits make the plans take at least this long.
  std::vector<FabricPlan> plans;  // Each chunk passes them in order. Empty inside one node.
  int chunks = 1;
  Duration estimate{};  // This assumes an idle fabric, and is exact without plans.

  /// Whether each rail has plans of its own, rather than one plan having all the members.
  [[nodiscard]] bool is_on_rails() const {
    return !plans.empty() && plans[0].reach != collective::Reach::kAll;
  }
};

}  // namespace sennit::workload
