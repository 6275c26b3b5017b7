#pragma once

#include <string>

#include "sim/simulation.h"
#include "training/setup.h"

namespace sennit::sim {

/// How far a predicted step can be trusted.
struct Evidence {
  training::ErrorRange range;
  bool is_extrapolated = false;  // The job has something that no measured run had.
  std::string text;              // Which runs the range is from, and what they all lacked.
};

training::RunKind kind_of_run(const Simulation& simulation, const Job& job,
                              const training::TrainingSetup& setup);

/// Sets a job beside the measured runs of docs/accuracy.md.
Evidence evidence_for(const Simulation& simulation, const Job& job,
                      const training::TrainingSetup& setup);

}  // namespace sennit::sim
