#include "sim/analysis/evidence.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"

namespace sennit::sim {
namespace {

using training::TrainingSetup;

/// The range that some measured series cover, all of dense models.
struct MeasuredSeries {
  std::string_view name;
  std::string_view gpu;
  std::string_view software;
  Bandwidth nic;
  int max_gpus;
  int longest_sequence;
  double min_parameters;
  double max_parameters;
  bool has_fp8;
  bool has_bf16 = true;
  int min_in_node = 8;
  int max_in_node = 8;
};

constexpr std::array kMeasuredSeries = {
    MeasuredSeries{"NVIDIA's DGX H100 runs", "h100", "nemo", 400_Gbps, 2048, 8192, 7e9, 180e9,
                   true},
    MeasuredSeries{"Meta's Llama 3 405B runs", "h100", "nemo", 400_Gbps, 16384, 8192, 400e9, 410e9,
                   false},
    MeasuredSeries{"the Megatron runs on A100s", "a100", "megatron-2021", 200_Gbps, 3072, 2048,
                   1.6e9, 1.1e12, false},
    MeasuredSeries{"NVIDIA's GB200 runs", "gb200", "nemo", 400_Gbps, 256, 8192, 7e9, 410e9, true,
                   false, 8, 72}};

bool is_edited(const TrainingSetup& setup) {
  return setup.efficiency != training::default_efficiency(setup.node.gpu) ||
         setup.node.has_edited_peaks;
}

constexpr int kShortestMeasuredSequence = 2048;

std::vector<std::string> differences_from(const MeasuredSeries& series,
                                          const Simulation& simulation, const Job& job,
                                          const TrainingSetup& setup) {
  const fabric::Topology& topology = *simulation.topology;
  const Bandwidth nic = topology.nic_rate(job.placement.gpu_of(0));
  const double parameters = setup.model.parameters();
  const int in_node = simulation.scale_up.gpus;

  std::vector<std::string> differences;
  const auto differs_if = [&](bool differs, std::string text) {
    if (differs) differences.push_back(std::move(text));
  };
  differs_if(setup.grid.ranks() > series.max_gpus,
             fmt::format("more than {} GPUs", format_count(series.max_gpus)));
  differs_if(setup.model.experts.has_value(), "experts");
  differs_if(setup.model.has_latent_attention(), "latent attention");
  differs_if(parameters > series.max_parameters, "a larger model");
  differs_if(parameters < series.min_parameters, "a smaller model");
  differs_if(setup.sequence > series.longest_sequence, "a longer sequence");
  differs_if(setup.sequence < kShortestMeasuredSequence, "a shorter sequence");
  differs_if(setup.fp8 && !series.has_fp8, "FP8");
  differs_if(!setup.fp8 && !series.has_bf16, "BF16");
  differs_if(setup.software.name != series.software, "other software");
  differs_if(setup.grid.pp > 1 && setup.schedule_name != "1f1b", "another pipeline schedule");
  differs_if(setup.software.sharding == training::Sharding::kFull, "full sharding");
  differs_if(setup.precision != workload::Precision::kNative, "FP8 on the wire");
  differs_if(is_edited(setup), "edited GPU figures");
  differs_if(in_node < series.min_in_node || in_node > series.max_in_node,
             fmt::format("nodes of {}", in_node));
  bool splits_tensor_group = false;
  for (int rank = 0; rank < setup.grid.ranks(); ++rank) {
    const fabric::NodeId first = job.placement.gpu_of(rank - rank % setup.grid.tp);
    splits_tensor_group |= first / in_node != job.placement.gpu_of(rank) / in_node;
  }
  differs_if(splits_tensor_group, "tensor parallelism between nodes");
  differs_if(nic != series.nic, fmt::format("NICs of {}", format_bandwidth(nic)));
  differs_if(topology.site_count() > 1, "several sites");
  differs_if(topology.site_count() == 1 && topology.taper().value_or(0) < 1,
             "a fabric that may block");
  differs_if(!simulation.faults.empty(), "faults");
  differs_if(simulation.jobs.size() > 1, "other jobs");
  return differences;
}

}  // namespace

Evidence evidence_for(const Simulation& simulation, const Job& job, const TrainingSetup& setup) {
  const MeasuredSeries* nearest = nullptr;
  std::vector<std::string> fewest;
  for (const MeasuredSeries& series : kMeasuredSeries) {
    if (series.gpu != setup.node.gpu) continue;
    std::vector<std::string> differences = differences_from(series, simulation, job, setup);
    if (nearest == nullptr || differences.size() < fewest.size()) {
      nearest = &series;
      fewest = std::move(differences);
    }
  }
  if (nearest == nullptr) {
    return {false,
            fmt::format("no step on {} has been compared with a measured one", setup.node.gpu)};
  }
  if (fewest.empty()) return {true, fmt::format("like {} in docs/validation.md", nearest->name)};
  return {false, fmt::format("differs from {} by {}", nearest->name, fmt::join(fewest, ", "))};
}

Evidence evidence_for(const Simulation& /*simulation*/, const Job& /*job*/,
                      const training::InferenceSetup& /*setup*/) {
  return {false, "no inference time has been compared with a measured one"};
}

}  // namespace sennit::sim
