#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "study/plan/trial.h"
#include "training/setup.h"

namespace sennit::study {

/// The choices by which one way to train a model differs from another.
struct Layout {
  training::ParallelGrid grid;
  int micro_batch = 1;
  training::Sharding sharding = training::Sharding::kOptimizer;
  bool reshards = false;
  std::string_view schedule;
  int interleave = 1;
  std::vector<int> stage_layers;
  training::Recompute recompute = training::Recompute::kNone;
  int recompute_layers = training::kMaxLayers;

  /// "tp 4 x pp 4 x dp 8, ep 16".
  [[nodiscard]] std::string degrees() const;
  /// "1f1b x 5", or nothing without a pipeline.
  [[nodiscard]] std::string pipeline() const;
  /// "full, 3 layers".
  [[nodiscard]] std::string recomputation() const;
  /// "full, resharded, 4 replicas".
  [[nodiscard]] std::string shards() const;
};

/// A search settles a layout in these steps. Each includes those before it.
enum class Settled : std::uint8_t {
  kNothing,
  kDegrees,   // With the micro-batch.
  kSharding,  // With its replicas.
  kPipeline,  // The schedule, its chunks and their layers.
  kAll,       // Recomputation.
};

Layout layout_of(const training::TrainingSetup& setup);

/// The keys of a training job that state the layout. Those that do not apply have no value.
std::vector<Edit> keys_of(const Layout& layout, bool has_experts);

}  // namespace sennit::study
