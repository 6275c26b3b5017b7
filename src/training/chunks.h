#pragma once

#include <vector>

#include "training/setup.h"

// How a model is cut into a pipeline's chunks, and what a rank holds of each.
namespace sennit::training {

/// A range of consecutive layers, which may be empty. The embedding goes with the first chunk, and
/// the output layer with the last.
struct LayerRange {
  int begin = 0;
  int end = 0;
  bool has_embedding = false;
  bool has_output = false;
  int recomputed_end = 0;  // Those of its layers that are before this one are recomputed.
};

/// Returns the number of layers in each chunk. They are equal if the layers divide evenly.
/// Otherwise they even out the FLOPs, so the last chunk, which has the output layer, gets fewer,
/// and so does the first. Those two may get none. There are at most two more chunks than layers.
std::vector<int> split_layers(const Model& model, int sequence, int chunks);

/// Returns the layers of each pipeline chunk. The last one includes the prediction layers.
std::vector<LayerRange> layer_ranges_of(const TrainingSetup& setup);

/// Returns a stage's chunks, of all the model's copies, in the order of their layers.
std::vector<int> chunks_on(const TrainingSetup& setup, int stage);

/// Whether the embedding and the output layer are tied, and lie on two stages that each keep it.
bool has_two_tied_embeddings(const TrainingSetup& setup);

/// The number of parameters that one rank holds, before any ZeRO sharding.
struct Parameters {
  double dense = 0;
  double expert = 0;

  Parameters& operator+=(const Parameters& more) {
    return *this = {dense + more.dense, expert + more.expert};
  }
  [[nodiscard]] double all() const { return dense + expert; }
  /// Returns how many of them are in the rank's shard.
  [[nodiscard]] double shard(const ParallelGrid& grid) const {
    return dense / grid.size_of(ParallelAxis::kShard) +
           expert / grid.size_of(ParallelAxis::kExpertShard);
  }
};

Parameters parameters_of(const TrainingSetup& setup, const LayerRange& range);

}  // namespace sennit::training
