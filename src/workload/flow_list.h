#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "workload/program.h"

namespace sennit::workload {

/// The most flows that one file may list, since each is held in memory for the whole run.
inline constexpr std::int64_t kMaxListedFlows = 50'000'000;

/// Releases flows once other flows have finished, as in htsim. Its id is the user's, and not 0.
struct Trigger {
  std::uint32_t id = 0;
  int activations = 1;    // This many activations release all of its flows.
  bool one_each = false;  // If set, each activation releases only the next flow.
};

struct Flow {
  Rank from = 0;
  Rank to = 0;
  Bytes size = 0;
  Duration start{};  // From the job's start. Unused if the flow awaits a trigger.
  // Each of these is a trigger's id, or 0 for none.
  std::uint32_t awaits = 0;
  std::uint32_t on_acknowledged = 0;
  std::uint32_t on_delivered = 0;
};

/// The flows of a trace file.
struct FlowTrace {
  int ranks = 0;  // The highest rank that the file names, plus one.
  std::vector<Flow> flows;
  std::vector<Trigger> triggers;

  void add(const Flow& flow) {
    ranks = std::max({ranks, flow.from + 1, flow.to + 1});
    flows.push_back(flow);
  }
};

/// Transfers that are all known beforehand.
class FlowList final : public Workload {
 public:
  /// Every trigger that a flow names is among `triggers`.
  explicit FlowList(std::vector<Flow> flows, const std::vector<Trigger>& triggers = {});

  [[nodiscard]] std::unique_ptr<Program> program(Rank rank) const override;
  [[nodiscard]] std::optional<std::int64_t> flow_count() const override { return flows_.size(); }
  [[nodiscard]] std::optional<double> rough_bytes() const override;

  [[nodiscard]] const std::vector<Flow>& flows() const { return flows_; }

 private:
  class RankProgram;

  /// A rank that has flows waiting for a trigger counts its activations for itself.
  struct Listener {
    struct Waiting {
      int activations;
      std::uint32_t flow;
    };
    std::vector<Waiting> waiting;  // In the order of release.
  };

  struct RankFlows {
    std::vector<std::uint32_t> timed;      // The flows that await no trigger, sorted by start time.
    std::vector<std::uint32_t> receiving;  // Flows whose delivery to it activates a trigger.
    std::vector<std::uint32_t> triggers;   // The triggers that its flows await.
  };

  RankFlows& flows_of(Rank rank);

  std::vector<Flow> flows_;
  std::vector<RankFlows> by_rank_;
  std::map<std::uint32_t, std::map<Rank, Listener>> listeners_;
};

/// Each rank sends to one other rank and receives from one. `ranks` must be at least 2.
std::vector<Flow> permutation(int ranks, Bytes size, std::uint64_t seed);

/// Ranks 1 to `senders` send to rank 0.
std::vector<Flow> incast(int senders, Bytes size);

}  // namespace sennit::workload
