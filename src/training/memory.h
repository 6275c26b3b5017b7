#pragma once

#include "training/setup.h"

namespace sennit::training {

/// The bytes that a GPU holds at its fullest, leaving out the software's own buffers.
struct Footprint {
  double weights = 0;      // With their gradients and the optimizer's state.
  double activations = 0;  // In inference, the cache of keys and values.

  [[nodiscard]] double total() const { return weights + activations; }
};

/// Of the fullest stage.
Footprint footprint_of(const TrainingSetup& setup);
Footprint footprint_of(const InferenceSetup& setup);

}  // namespace sennit::training
