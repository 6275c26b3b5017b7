#pragma once

#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "sennit/units.hpp"
#include "training/grid.h"
#include "workload/label.h"

// What training and inference add to a job's result.
namespace sennit::sim {

/// Where the time of a step, a prefill or a token went. The parts add up to it.
struct Breakdown {
  /// Compute is the busiest rank's own, and each of the rest is communication that nothing hid.
  workload::ByPurpose<Duration> parts{};
  Duration bubble{};  // Other ranks' compute that it would wait for on any fabric.

  [[nodiscard]] Duration exposed() const {
    return std::accumulate(parts.begin() + 1, parts.end(), Duration{});
  }

  /// With compute first, and the bubble second.
  [[nodiscard]] std::vector<std::pair<std::string_view, Duration>> named() const {
    std::vector<std::pair<std::string_view, Duration>> list;
    list.reserve(parts.size() + 1);
    for (std::size_t purpose = 0; purpose < parts.size(); ++purpose) {
      list.emplace_back(workload::kPurposeNames[purpose], parts[purpose]);
    }
    list.emplace(list.begin() + 1, "bubble", bubble);
    return list;
  }
};

/// What is known of a job before it runs.
struct ModelSummary {
  std::string name;
  double parameters = 0;
  double active_parameters = 0;
  std::string gpu;
  bool fp8 = false;
  training::Grid grid;
  Bytes memory = 0;  // That the fullest GPU needs.
  Bytes capacity = 0;
  /// Whether docs/validation.md holds a measured cluster like this one: which, or why not.
  bool is_like_measured = false;
  std::string evidence;
};

struct TrainingResult {
  ModelSummary model;
  std::string recompute;
  int micro_batches = 0;
  std::vector<int> chunk_layers;
  bool merges_layers = false;
  workload::Rank busiest_rank = 0;
  std::string busiest_gpu;

  // The rest is a mean over the steps, and is set only if the job finished.
  std::vector<Duration> step_times;
  Duration step{};
  double tokens_per_second = 0;
  double mfu = 0;
  Breakdown breakdown;
  std::string slowest_link;       // That which held the critical path back longest, if any did,
  Duration link_time{};           // and for how long.
  bool is_network_bound = false;  // Messages and collectives take more of the path than compute.
};

struct InferenceResult {
  struct Phase {
    Duration time{};  // Of the prefill, or of one decoded token.
    Breakdown breakdown;
    std::string algorithm;  // Of its all-reduces.
  };

  ModelSummary model;
  // Set only if the job finished.
  Phase prefill;
  Phase token;
  double tokens_per_second = 0;  // Decoded, by all replicas.
};

}  // namespace sennit::sim
