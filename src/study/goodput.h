#pragma once

#include <string>
#include <vector>

#include "scenario/scenario.h"
#include "study/batch.h"
#include "study/long_run.h"

namespace sennit::study {

/// What failures cost one job that runs its step again and again for weeks.
struct Goodput {
  scenario::Scenario scenario;
  int job = 0;
  int gpus = 0;  // The job's.
  double usd_per_gpu_hour = 0;
  LongRunTerms terms;

  sim::Result healthy;
  std::vector<Hazard> hazards;
  std::optional<LongRun> run;  // Absent if even the healthy job does not finish.

  [[nodiscard]] double gpu_hours(double seconds) const { return seconds * gpus / 3600; }
};

/// Reads the scenario and simulates nothing. `job` is a name; without it the first
/// training job is taken, or else the first job.
Goodput prepare_goodput(scenario::Document document, const std::optional<std::string>& job);

void run_goodput(Goodput& goodput, const BatchOptions& options);

}  // namespace sennit::study
