#include "study/plan/layer_times.h"

#include <cmath>
#include <utility>

#include "sim/analysis/cluster.h"

namespace sennit::study {
namespace {

/// Estimates by bandwidth alone take this much longer than their bounds.
constexpr double kUsualOverBound = 1.25;

/// The host and the GPU work side by side. Where they take about as long, each waits a little.
Forecast beside_host(Forecast gpu, double host) {
  constexpr double kSharpness = 6;
  return {
      std::max(gpu.bound, host),
      std::pow(std::pow(gpu.estimate, kSharpness) + std::pow(host, kSharpness), 1 / kSharpness)};
}

}  // namespace

PassTime& PassTime::operator+=(const PassTime& more) {
  gpu += more.gpu;
  unrouted += more.unrouted;
  all_to_all += more.all_to_all;
  host += more.host;
  on_nic += more.on_nic;
  return *this;
}

Forecast PassTime::alone() const { return beside_host(gpu, host); }

Forecast PassTime::paired() const {
  // Blocks of compute and all-to-alls are unequal, so some of the shorter kind stays exposed.
  constexpr double kExposedShare = 0.3;
  Forecast time = longer(unrouted, all_to_all);
  time.estimate += kExposedShare * std::min(unrouted.estimate, all_to_all.estimate);
  return beside_host({std::min(time.bound, gpu.bound), std::min(time.estimate, gpu.estimate)},
                     host);
}

TrafficTimes::TrafficTimes(const scenario::JobContext& context, const Registry& registry)
    : lowerings_(sim::cluster_of(context.simulation, context.placement, registry)),
      node_gpus_(context.simulation.scale_up.gpus) {
  std::map<int, workload::Rank> first_ranks;  // By node.
  for (workload::Rank rank = 0; rank < context.ranks; ++rank) {
    const int node = lowerings_.cluster().place_of(rank).node;
    node_span_ = std::max(node_span_, rank - first_ranks.try_emplace(node, rank).first->second + 1);
    // A topology file may give GPUs different rates.
    const Bandwidth rate = context.simulation.topology->nic_rate(context.placement.gpu_of(rank));
    nic_ = std::max(nic_, rate.bytes_per_second());
  }
}

bool TrafficTimes::blocks_fit_nodes(int ranks) {
  const auto [entry, is_new] = fitting_blocks_.try_emplace(ranks, ranks <= node_gpus_);
  const workload::Cluster& cluster = lowerings_.cluster();
  for (workload::Rank rank = 0; is_new && entry->second && rank < cluster.ranks; ++rank) {
    entry->second = cluster.place_of(rank).node == cluster.place_of(rank - rank % ranks).node;
  }
  return entry->second;
}

TrafficTimes::Time TrafficTimes::by_bandwidth(const training::ParallelGrid& grid,
                                              training::ParallelAxis axis, double bytes) {
  const workload::Group group = grid.group_of(axis, 0);
  const double members = group.size;
  if (group.size == 1) return {.is_inside_nodes = true};
  const std::optional<workload::Node>& node = lowerings_.cluster().node;
  const double in_node = node && node_gpus_ > 1 ? node->scale_up_rate.bytes_per_second() : 0;
  const double received = bytes * (members - 1) / members;
  if (blocks_fit_nodes(group.stride * group.size)) {
    return {{received / in_node, kUsualOverBound * received / in_node}, true};
  }
  // The members on one node share out what must enter it.
  const double local = std::min({group.size, node_gpus_, ceil_div(node_span_, group.stride)});
  const double entering = bytes * (members - local) / members;
  const double bound = std::max(received / (in_node + nic_), entering / local / nic_);
  return {{bound, kUsualOverBound * bound}, false, local < members, entering / local / nic_};
}

TrafficTimes::Time TrafficTimes::by_library(const training::ParallelGrid& grid,
                                            const training::Traffic& traffic) {
  Time time = by_bandwidth(grid, traffic.axis, traffic.bytes);
  const workload::Group group = grid.group_of(traffic.axis, 0);
  if (group.size == 1 || traffic.bytes <= 0) return time;
  const Bytes size =
      std::llround(std::ceil(std::min<double>(traffic.bytes, workload::kLargestFlow)));
  const auto [entry, is_new] =
      estimates_.try_emplace({traffic.operation, group.stride, group.size, size});
  if (is_new) {
    const workload::Request request{.operation = traffic.operation, .size = size};
    entry->second = to_seconds(lowerings_.lower(request, group).estimate);
  }
  if (time.is_inside_nodes) time.seconds.bound = entry->second;
  time.seconds.estimate = entry->second * traffic.load.peak;
  return time;
}

TrafficTimes::Time TrafficTimes::by_nearest_size(const training::ParallelGrid& grid,
                                                 training::Traffic traffic) {
  Time time = by_bandwidth(grid, traffic.axis, traffic.bytes);
  if (traffic.bytes < 1) return time;
  const double bytes =
      std::exchange(traffic.bytes, std::exp2(std::round(std::log2(traffic.bytes))));
  time.seconds.estimate = by_library(grid, traffic).seconds.estimate * bytes / traffic.bytes;
  return time;
}

LayerTimes::LayerTimes(const training::TrainingSetup& setup, TrafficTimes& traffic,
                       bool asks_library)
    : setup_(setup), traffic_(traffic), asks_library_(asks_library), costs_(setup) {}

PassTime LayerTimes::of(training::PassKind kind, const training::LayerRange& range) {
  PassTime time;
  if (range.has_embedding) time += of_part(kind, {.has_embedding = true});
  if (range.has_output) time += of_part(kind, {.has_output = true});
  for (int layer = range.begin; layer < range.end; ++layer) {
    time += of_part(kind, {layer, layer + 1, false, false, range.recomputed_end});
  }
  return time;
}

const PassTime& LayerTimes::of_part(training::PassKind kind, const training::LayerRange& part) {
  const int end = part.has_embedding ? -1 : -2;
  const auto [entry, is_new] =
      parts_.try_emplace({kind, part.end > part.begin ? setup_.model.kind_of(part.begin) : end,
                          part.begin % std::max<std::size_t>(setup_.expert_skew.size(), 1),
                          part.begin < part.recomputed_end});
  if (!is_new) return entry->second;
  for (const training::PassSegment& segment : costs_.pass(kind, part)) {
    entry->second += of_segment(segment);
  }
  return entry->second;
}

/// It follows training::PassWriter, whose times only grow with those of the collectives.
PassTime LayerTimes::of_segment(const training::PassSegment& segment) {
  const training::Software& software = setup_.software;
  const double compute = segment.peak_compute();
  PassTime time{.gpu = {compute, compute}, .unrouted = {compute, compute}, .host = segment.host};
  const int members = segment.traffic ? setup_.grid.size_of(segment.traffic->axis) : 1;
  if (members == 1 || segment.traffic->bytes <= 0) return time;

  const training::Traffic& traffic = *segment.traffic;
  const TrafficTimes::Time alone =
      asks_library_ ? traffic_.by_library(setup_.grid, traffic)
                    : traffic_.by_bandwidth(setup_.grid, traffic.axis, traffic.bytes);
  const auto whole = [&](double seconds) {
    return seconds + (alone.leaves_nodes ? software.fabric_overhead(seconds, members) : 0);
  };
  const auto exposed = [&](double seconds) {
    double hidden = std::min(seconds, compute) * (1 - software.interference);
    if (!alone.leaves_nodes)
      hidden += std::min(segment.hidden_share * seconds, segment.hiding_compute);
    return std::max(seconds - hidden, 0.0);
  };
  const Forecast seconds{whole(alone.seconds.bound), whole(alone.seconds.estimate)};
  time.gpu += {exposed(seconds.bound), exposed(seconds.estimate)};
  time.host += software.call;
  time.on_nic = {alone.on_nic, alone.leaves_nodes ? alone.seconds.estimate : 0};
  if (traffic.purpose == workload::Purpose::kExpert) {
    time.all_to_all = seconds;
  } else {
    time.unrouted = time.gpu;
  }
  return time;
}

}  // namespace sennit::study
