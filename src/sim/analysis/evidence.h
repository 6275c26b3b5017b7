#pragma once

#include <string>

#include "sim/simulation.h"
#include "training/setup.h"

namespace sennit::sim {

struct Evidence {
  bool is_like_measured = false;
  std::string text;  // The measured series, or how the job differs from the nearest.
};

/// Sets a job beside the measured clusters of docs/validation.md.
Evidence evidence_for(const Simulation& simulation, const Job& job,
                      const training::TrainingSetup& setup);
Evidence evidence_for(const Simulation& simulation, const Job& job,
                      const training::InferenceSetup& setup);

}  // namespace sennit::sim
