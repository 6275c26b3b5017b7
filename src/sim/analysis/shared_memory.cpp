#include "sim/analysis/shared_memory.h"

#include <cmath>
#include <map>
#include <set>

#include "core/quantity.h"
#include "training/inference_job.h"
#include "training/memory.h"
#include "training/training_job.h"

namespace sennit::sim {
namespace {

/// Each job on a GPU, with the bytes that it needs there.
using Residents = std::vector<std::pair<int, double>>;

/// Empty for a job with no model.
std::vector<training::MemoryUsage> usage_by_stage(const workload::Workload* workload) {
  if (const auto* steps = dynamic_cast<const training::TrainingJob*>(workload)) {
    return memory_usage_by_stage(steps->setup());
  }
  const auto* tokens = dynamic_cast<const training::InferenceJob*>(workload);
  if (tokens == nullptr) return {};
  return {memory_usage_of(tokens->setup())};
}

/// GPUs that are alike count once.
std::set<Residents> shared_gpus(const Simulation& simulation) {
  std::map<fabric::NodeId, Residents> by_gpu;
  for (int job = 0; job < std::ssize(simulation.jobs); ++job) {
    const Placement& placement = simulation.jobs[job].placement;
    const auto stages = usage_by_stage(simulation.jobs[job].workload.get());
    for (workload::Rank rank = 0; !stages.empty() && rank < placement.size(); ++rank) {
      by_gpu[placement.gpu_of(rank)].emplace_back(
          job, stages[rank / (placement.size() / stages.size())].total());
    }
  }
  std::set<Residents> shared;
  for (auto& [gpu, residents] : by_gpu) {
    if (residents.size() > 1) shared.insert(std::move(residents));
  }
  return shared;
}

ModelSummary& model_of(JobResult& job) {
  return job.training ? job.training->model : job.inference->model;
}

void add_up(const Simulation& simulation, const Residents& residents, Result& result) {
  const auto start_of = [&](int job) { return simulation.jobs[job].start; };
  const auto end_of = [&](int job) {
    return result.jobs[job].time ? start_of(job) + *result.jobs[job].time : Duration::max();
  };
  std::map<Duration, double> held;  // First the change at each time, and then the total.
  for (const auto& [job, bytes] : residents) {
    held[start_of(job)] += bytes;
    held[end_of(job)] -= bytes;
  }
  double total = 0;
  for (auto& [time, bytes] : held) bytes = total += bytes;
  for (const auto& [job, bytes] : residents) {
    Bytes& most = model_of(result.jobs[job]).total_memory;
    for (auto at = held.find(start_of(job)); at->first < end_of(job); ++at) {
      most = std::max<Bytes>(most, std::llround(std::min(at->second, 1e18)));
    }
  }
}

}  // namespace

void add_up_memory(const Simulation& simulation, Result& result) {
  if (std::ranges::count_if(result.jobs, &JobResult::model) < 2) return;
  for (const Residents& residents : shared_gpus(simulation)) add_up(simulation, residents, result);
  for (const JobResult& job : result.jobs) {
    const ModelSummary* model = job.model();
    if (model == nullptr || model->fits() || model->memory > model->capacity) continue;
    result.warnings.push_back(fmt::format(
        "{} will not fit in memory beside the other jobs: a GPU needs {} for them all, and has {}; "
        "give them separate placements, or start one after another",
        job.name, format_bytes(model->total_memory), format_bytes(model->capacity)));
  }
}

}  // namespace sennit::sim
