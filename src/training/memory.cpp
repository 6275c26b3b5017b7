#include "training/memory.h"

#include "training/costs.h"
#include "training/schedule.h"

namespace sennit::training {
namespace {

constexpr double kWeightSize = 2;
constexpr double kOptimizerSize = 12;  // An FP32 master weight, and Adam's two moments.
constexpr double kLogitSize = 4;
constexpr double kSavedScoreSize = 5;  // A score before and after dropout, and the mask.

/// Returns the bytes of activations that a layer saves from one micro-batch for its backward pass.
double saved_by_layer(const TrainingSetup& setup, int layer, Recompute recompute) {
  const Model& model = setup.model;
  const ParallelGrid& grid = setup.grid;
  const KernelModel kernels(setup);
  const double tokens = 1.0 * setup.micro_batch * setup.sequence / grid.cp;
  const double input = kernels.local_tokens(tokens) * model.hidden;
  if (recompute == Recompute::kFull) return kActivationSize * input;

  const bool is_fused = setup.software.fused_attention;
  const bool recomputes_norms = is_fused && recompute == Recompute::kSelective;
  const LayerShape shape = layer_shape(model, layer, grid.tp, setup.sequence);
  const double heads = shape.mixer && shape.mixer->attention ? shape.mixer->attention->heads : 0;
  const double per_neuron = (model.gated ? 3 : 2) - (recomputes_norms ? 1 : 0);
  double elements = (recomputes_norms ? 1 : 2) * shape.blocks() * input;
  if (shape.mixer) elements += tokens * shape.mixer->saved_elements_per_token;
  if (shape.mlp) elements += tokens * per_neuron * shape.mlp->width / grid.tp;
  if (shape.experts) {
    const ExpertsShape& experts = *shape.experts;
    const double copies = tokens / grid.tp * experts.top_k * setup.expert_skew;
    elements += copies * (grid.expert_tp * experts.token_width + per_neuron * experts.mlp.width);
  }
  const bool keeps_scores = !is_fused && recompute == Recompute::kNone;
  return kActivationSize * elements +
         (keeps_scores ? kSavedScoreSize * tokens * setup.sequence * heads : 0);
}

double weights_of(const TrainingSetup& setup, double parameters, ParallelAxis replicas) {
  const Sharding sharding = setup.software.sharding;
  const double shard = parameters / setup.grid.size_of(replicas);
  return (sharding == Sharding::kFull ? shard : parameters) * (kWeightSize + setup.gradient_size) +
         (sharding == Sharding::kNone ? parameters : shard) * kOptimizerSize;
}

MemoryUsage memory_usage_of_stage(const TrainingSetup& setup, std::span<const LayerRange> ranges,
                                  int stage) {
  const ParallelGrid& grid = setup.grid;
  MemoryUsage usage;
  std::vector<double> saved;  // By chunk.
  double working = 0;         // What one layer or the output needs while it runs.
  for (int chunk = stage; chunk < setup.chunks(); chunk += grid.pp) {
    const LayerRange& range = ranges[chunk];
    const Parameters held = parameters_of(setup, range);
    usage.weights += weights_of(setup, held.dense, ParallelAxis::kData) +
                     weights_of(setup, held.expert, ParallelAxis::kExpertData);
    double& bytes = saved.emplace_back();
    for (int layer = range.begin; layer < range.end; ++layer) {
      bytes += saved_by_layer(setup, layer, setup.recompute);
      double need = saved_by_layer(setup, layer, Recompute::kNone);
      if (setup.software.sharding == Sharding::kFull) {
        const Parameters whole = parameters_of(setup, {layer, layer + 1});
        need += (whole.dense + whole.expert) * (2 * kWeightSize + setup.gradient_size);
      }
      working = std::max(working, need);
    }
    if (range.has_output) {
      working = std::max(working, kLogitSize * setup.micro_batch * setup.sequence / grid.cp *
                                      setup.model.vocabulary / grid.tp);
    }
  }

  // The pattern repeats once every chunk has had its turn after the warm-up.
  const std::unique_ptr<const PipelineSchedule> schedule = setup.schedule_of(stage);
  const std::int64_t passes =
      std::min(schedule->length(), schedule->warm_up() + 4 * setup.chunks());
  double held = 0;
  for (std::int64_t index = 0; index < passes; ++index) {
    const PipelineSchedule::Slot slot = schedule->at(index);
    held += slot.forward ? saved[slot.chunk] : -saved[slot.chunk];
    usage.activations = std::max(usage.activations, held + working);
  }
  return usage;
}

}  // namespace

std::vector<MemoryUsage> memory_usage_by_stage(const TrainingSetup& setup) {
  const std::vector<LayerRange> ranges = layer_ranges_of(setup);
  std::vector<MemoryUsage> stages(setup.grid.pp);
  for (int stage = 0; stage < setup.grid.pp; ++stage) {
    stages[stage] = memory_usage_of_stage(setup, ranges, stage);
  }
  return stages;
}

MemoryUsage memory_usage_of(const TrainingSetup& setup) {
  return std::ranges::max(memory_usage_by_stage(setup), {}, &MemoryUsage::total);
}

MemoryUsage memory_usage_of(const InferenceSetup& setup) {
  double cache = 0;
  for (int layer = 0; layer < setup.model.layers; ++layer) {
    const LayerShape shape =
        layer_shape(setup.model, layer, setup.grid.tp, setup.prompt + setup.output);
    if (shape.mixer) cache += shape.mixer->cache_elements;
  }
  return {setup.model.parameters() * (setup.fp8 ? 1 : kWeightSize) / setup.grid.tp,
          setup.batch * cache * kActivationSize};
}

}  // namespace sennit::training
