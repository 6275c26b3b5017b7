#pragma once

#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "scenario/job_readers.h"
#include "training/costs.h"
#include "workload/lowering_cache.h"

namespace sennit::study {

/// A time in seconds that no run can beat, and one that a run is likely to take.
struct Forecast {
  double bound = 0;
  double estimate = 0;

  Forecast& operator+=(Forecast more) {
    return *this = {bound + more.bound, estimate + more.estimate};
  }
  friend Forecast operator+(Forecast one, Forecast other) { return one += other; }
  friend Forecast operator*(double times, Forecast one) {
    return {times * one.bound, times * one.estimate};
  }
};

inline Forecast longer(Forecast one, Forecast other) {
  return {std::max(one.bound, other.bound), std::max(one.estimate, other.estimate)};
}

/// What some layers take in one pass.
struct PassTime {
  Forecast gpu;         // This is compute, and the traffic that it does not hide.
  Forecast unrouted;    // This is the same without the experts' all-to-alls,
  Forecast all_to_all;  // which take this long by themselves.
  double host = 0;
  Forecast on_nic;  // How long its traffic holds a NIC, hidden or not.

  PassTime& operator+=(const PassTime& more);
  /// The pass by itself.
  [[nodiscard]] Forecast alone() const;
  /// Two passes together, each of which hides the other's all-to-alls.
  [[nodiscard]] Forecast paired() const;
};

/// Times a job's collectives by arithmetic, or by the collective library's estimate.
class TrafficTimes {
 public:
  TrafficTimes(const scenario::JobContext& context, const Registry& registry);

  struct Time {
    Forecast seconds;
    bool is_inside_nodes = false;  // In every group.
    bool leaves_nodes = false;     // In every group.
    double on_nic = 0;             // The least time for which it holds a NIC.
  };

  /// The bound follows from the bytes that must cross each GPU's and each node's links.
  [[nodiscard]] Time by_bandwidth(const training::ParallelGrid& grid, training::ParallelAxis axis,
                                  double bytes);
  /// It is slower and closer. Inside nodes it is exact.
  [[nodiscard]] Time by_library(const training::ParallelGrid& grid,
                                const training::Traffic& traffic);
  /// The same for one of many sizes, which share their estimates. Only the bandwidth bounds it.
  [[nodiscard]] Time by_nearest_size(const training::ParallelGrid& grid, training::Traffic traffic);
  /// Whether every message between two stages leaves its node.
  [[nodiscard]] bool stages_are_apart(const training::ParallelGrid& grid) const {
    return grid.stage_size() >= node_span_;
  }
  [[nodiscard]] double nic_bytes_per_second() const { return nic_; }

 private:
  bool blocks_fit_nodes(int ranks);

  workload::LoweringCache lowerings_;
  double nic_ = 0;
  int node_gpus_ = 1;
  int node_span_ = 1;  // The most that the ranks on one node differ by, plus one.
  std::map<int, bool> fitting_blocks_;
  std::map<std::tuple<collective::Operation, int, int, Bytes>, double> estimates_;
};

/// Times ranges of layers for one setup. Layers that cost the same are worked out once.
class LayerTimes {
 public:
  LayerTimes(const training::TrainingSetup& setup, TrafficTimes& traffic, bool asks_library);

  [[nodiscard]] PassTime of(training::PassKind kind, const training::LayerRange& range);
  [[nodiscard]] const training::MicroBatchCosts& costs() const { return costs_; }

 private:
  const PassTime& of_part(training::PassKind kind, const training::LayerRange& part);
  PassTime of_segment(const training::PassSegment& segment);

  const training::TrainingSetup& setup_;
  TrafficTimes& traffic_;
  bool asks_library_;
  training::MicroBatchCosts costs_;
  /// By the kind of pass, the kind of layer, its skew's place in the list, and its recomputation.
  std::map<std::tuple<training::PassKind, int, std::size_t, bool>, PassTime> parts_;
};

}  // namespace sennit::study
