#pragma once

#include "training/setup.h"

// Where a mixture of experts sends its tokens.
namespace sennit::training {

/// How uneven one layer's experts are.
struct ExpertLoad {
  double peak = 1;  // The busiest GPU's load, over the mean.
  int order = 0;    // Layers with the same number have the same GPUs busy.

  auto operator<=>(const ExpertLoad&) const = default;
};

/// `layer` has experts.
ExpertLoad expert_load_of(const TrainingSetup& setup, int layer);

/// Returns the load of each member of an expert-parallel group.
std::vector<double> loads_of(ExpertLoad load, int members, std::uint64_t seed);

/// Returns the member of an expert-parallel group whose loads add up to the most over a stage.
int busiest_member(const TrainingSetup& setup, int stage);

/// Returns how many copies of a token its GPU sends, on average, with those to itself.
double copies_of_token(const TrainingSetup& setup);

}  // namespace sennit::training
