#pragma once

#include "training/setup.h"

namespace sennit::training {

/// A GPU's peak memory in bytes.
struct MemoryUsage {
  double weights = 0;        // Includes the gradients and the optimizer's state.
  double activations = 0;    // In inference, this is the KV cache.
  double fragmentation = 0;  // What the allocator reserves beyond those tensors.
  double buffers = 0;        // What the driver and the libraries hold outside the allocator.

  [[nodiscard]] double total() const { return weights + activations + fragmentation + buffers; }
};

std::vector<MemoryUsage> memory_usage_by_stage(const TrainingSetup& setup);

/// Returns the usage of the pipeline stage that needs the most.
MemoryUsage memory_usage_of(const TrainingSetup& setup);
MemoryUsage memory_usage_of(const InferenceSetup& setup);

}  // namespace sennit::training
