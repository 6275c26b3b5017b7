#include "training/chunks.h"

#include <algorithm>

namespace sennit::training {

std::vector<int> split_layers(const Model& model, int sequence, int chunks) {
  if (model.layers % chunks == 0) return std::vector(chunks, model.layers / chunks);

  // Loads are measured in mean layers. The embedding costs little, so it only breaks ties.
  const int heads = 1 + model.prediction_layers;
  const double outputs = 6.0 * heads * model.vocabulary * model.hidden;
  const double layer =
      (model.flops_per_token(sequence) - outputs) / (model.layers + model.prediction_layers);
  std::vector<int> layers(chunks, 1);
  layers.front() = layers.back() = 0;
  std::vector<double> loads(layers.begin(), layers.end());
  loads.front() += 1e-3;
  loads.back() += model.prediction_layers + outputs / layer;
  for (int left = model.layers - (chunks - 2); left > 0; --left) {
    const auto lightest = std::ranges::min_element(loads);
    ++*lightest;
    ++layers[lightest - loads.begin()];
  }
  return layers;
}

std::vector<LayerRange> layer_ranges_of(const TrainingSetup& setup) {
  const int recomputed = setup.recompute == Recompute::kNone ? 0 : setup.recompute_layers;
  std::vector<LayerRange> ranges;
  int begin = 0;
  for (const int layers : setup.chunk_layers) {
    ranges.push_back({.begin = begin, .end = begin + layers, .recomputed_end = begin + recomputed});
    begin += layers;
  }
  ranges.front().has_embedding = true;
  ranges.back().has_output = true;
  ranges.back().end += setup.model.prediction_layers;
  return ranges;
}

std::vector<int> chunks_on(const TrainingSetup& setup, int stage) {
  const PipelineShape shape = setup.shape();
  const int all = shape.chunks() * setup.schedule->copies();
  std::vector<int> chunks;
  for (int chunk = 0; chunk < all; ++chunk) {
    if (setup.schedule->stage_of(shape, chunk) == stage) chunks.push_back(chunk);
  }
  std::ranges::sort(chunks, {}, [&](int chunk) { return chunk % shape.chunks(); });
  return chunks;
}

bool has_two_tied_embeddings(const TrainingSetup& setup) {
  // With two copies of the model, each end has one copy's embedding and the other's output layer.
  return setup.model.tied && setup.schedule->copies() == 1 &&
         setup.stage_of(0) != setup.stage_of(setup.chunks() - 1);
}

Parameters parameters_of(const TrainingSetup& setup, const LayerRange& range) {
  const Model& model = setup.model;
  const ParallelGrid& grid = setup.grid;
  Parameters sum;
  if (range.has_embedding) sum.dense += model.embedding_parameters();
  if (range.has_output && (!model.tied || has_two_tied_embeddings(setup))) {
    sum.dense += model.embedding_parameters();
  }
  for (int layer = range.begin; layer < range.end; ++layer) {
    sum.dense += model.dense_parameters(layer);
    sum.expert += model.expert_parameters(layer);
  }
  return {sum.dense / grid.tp, sum.expert / grid.expert_tp / grid.ep};
}

}  // namespace sennit::training
