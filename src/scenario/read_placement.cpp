#include "scenario/read_placement.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "core/random.h"
#include "core/strings.h"

namespace sennit::scenario {
namespace {

using GpuRanges = std::vector<sim::Placement::Range>;

GpuRanges read_ranges(const Section& job, std::string_view text, int gpus) {
  GpuRanges ranges;
  std::int64_t count = 0;
  for (const std::string_view range : split(text, ',')) {
    const auto ends = to_interval(range);
    if (!ends) {
      job.refuse("placement", R"(is not a list of GPUs; write it like "0-63", "0-7,16-23,40", )"
                              R"("scattered" or "scattered:0-63")");
    }
    const auto [first, last] = *ends;
    if (last >= gpus) {
      job.refuse("placement",
                 fmt::format("names GPU {}, but the fabric has only 0 to {}", last, gpus - 1));
    }
    ranges.push_back({static_cast<fabric::NodeId>(first), static_cast<int>(last - first + 1)});
    count += ranges.back().count;
    if (count > gpus) break;  // Some GPU is repeated already.
  }
  if (const auto gpu = sim::Placement(ranges).repeated_gpu()) {
    job.refuse("placement", fmt::format("names GPU {} twice; name each once", *gpu));
  }
  return ranges;
}

/// Moves each node to another place in its site. All jobs see the same shuffle, so those that name
/// different GPUs still get different ones.
GpuRanges scatter_nodes(const GpuRanges& ranges, const sim::Simulation& simulation) {
  const int per_node = simulation.scale_up.gpus;
  std::vector<int> nodes(simulation.topology->gpu_count() / per_node);
  std::iota(nodes.begin(), nodes.end(), 0);
  Random random(hash_of(sim::seed_for(sim::Stream::kWorkload, simulation.seed), sim::kMaxJobs));
  const std::size_t per_site = nodes.size() / simulation.topology->site_count();
  for (std::size_t first = 0; first < nodes.size(); first += per_site) {
    random.shuffle(std::span(nodes).subspan(first, per_site));
  }
  GpuRanges moved;
  for (const auto [first, count] : ranges) {
    const int end = static_cast<int>(first) + count;
    for (auto gpu = static_cast<int>(first); gpu < end; gpu += moved.back().count) {
      const int slot = gpu % per_node;
      moved.push_back({static_cast<fabric::NodeId>(nodes[gpu / per_node] * per_node + slot),
                       std::min(per_node - slot, end - gpu)});
    }
  }
  return moved;
}

}  // namespace

sim::Placement read_placement(Section& job, const sim::Simulation& simulation) {
  const int gpus = simulation.topology->gpu_count();
  const std::string all = fmt::format("0-{}", gpus - 1);
  const std::string text = lower_case(job.text("placement", all));
  const std::size_t colon = text.find(':');
  if (trim(std::string_view(text).substr(0, colon)) != kScattered) {
    return sim::Placement(read_ranges(job, text, gpus));
  }
  const std::string listed = colon == std::string::npos ? all : text.substr(colon + 1);
  return sim::Placement(scatter_nodes(read_ranges(job, listed, gpus), simulation));
}

}  // namespace sennit::scenario
