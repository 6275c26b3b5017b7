#pragma once

#include "sim/simulate.h"

namespace sennit::sim::test {

using Settings = std::vector<std::string>;
using workload::Purpose;

// The vocabulary is too small to unbalance the stages, and the stack loses no time of its own.
inline constexpr std::string_view kSmallTraining = R"(
engine = "flow"
fabric = { gpus = 16, radix = 16, link_rate = "400Gbps" }
node = { gpus = 4, gpu = "h100" }

[software]
launch = "0s"
call = "0s"
routing = "0s"
step_overhead = "0s"
fabric_call = "0s"
interference = 0
dispatch = "all-to-all"

[[job]]
kind = "training"
model = { layers = 16, hidden = 4096, heads = 32, ffn = 8192, vocabulary = 8 }
sequence = 4096
global_batch = 16
)";
inline constexpr double kLayerParameters = 4096.0 * (4 * 4096 + 3 * 8192);
inline constexpr double kSmallParameters = 16 * kLayerParameters + 2 * 8 * 4096;
inline constexpr double kBoundaryBytes = 4096.0 * 4096 * 2;
inline constexpr auto kWithExperts = "job.0.model.experts={count=16,top_k=4,ffn=2048}";

inline Result run_training(const Settings& settings) {
  return run(scenario_with(settings, kSmallTraining).simulation);
}

inline TrainingResult train(const Settings& settings) {
  return run_training(settings).jobs[0].training.value();
}

inline Settings operator+(Settings settings, const std::string& more) {
  settings.push_back(more);
  return settings;
}

inline double part(const TrainingResult& result, Purpose purpose) {
  return to_seconds(result.breakdown.parts[static_cast<std::size_t>(purpose)]);
}

/// The seconds that payload takes on a link of `gbps`, under MRC's headers.
inline double wire_seconds(double bytes, double gbps) {
  return bytes * 4258 / 4096 * 8 / (gbps * 1e9);
}

}  // namespace sennit::sim::test
