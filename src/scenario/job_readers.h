#pragma once

#include <memory>

#include "core/random.h"
#include "scenario/section.h"
#include "sim/simulation.h"
#include "workload/library.h"

// The readers of those kinds of job that have a file of their own.
namespace sennit::scenario {

using WorkloadPointer = std::shared_ptr<const workload::Workload>;

/// What the readers of each kind of job are given.
struct JobSetting {
  const sim::Simulation& simulation;
  int index;
  int ranks;
  sim::Placement& placement;  // A reader may reorder it.

  [[nodiscard]] std::uint64_t seed() const {
    return hash_of(sim::seed_for(sim::Stream::kWorkload, simulation.seed), index);
  }

  [[nodiscard]] bool is_in_one_site() const;
};

/// `precision`, for any kind of job that has collectives.
workload::Precision read_precision(Section& job, const JobSetting& setting);

/// Where ASTRA-sim's examples or STAGE leave the process groups of a Chakra trace.
std::vector<std::filesystem::path> usual_side_files(const std::filesystem::path& first_file);

WorkloadPointer read_collective(Section& job, const JobSetting& setting);
WorkloadPointer read_trace(Section& job, const JobSetting& setting);
WorkloadPointer read_training(Section& job, const JobSetting& setting);
WorkloadPointer read_inference(Section& job, const JobSetting& setting);

}  // namespace sennit::scenario
