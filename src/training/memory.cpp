#include "training/memory.h"

#include "training/costs.h"
#include "training/schedule.h"

namespace sennit::training {
namespace {

constexpr double kWeightSize = 2;
constexpr double kSavedLogitSize = 4;
constexpr double kSavedScoreSize = 5;  // A score before and after dropout, and the mask.

/// Returns the bytes of activations that a layer saves from one micro-batch for its backward pass.
double saved_by_layer(const TrainingSetup& setup, int layer, Modules recomputed) {
  const LayerCosts costs(setup, micro_batch_of(setup));
  const double tokens = costs.batch().tokens();
  const double input = costs.local_tokens() * setup.model.hidden;
  if (recomputed.all()) return kActivationSize * input * setup.model.streams;

  const LayerShape shape = layer_shape(setup.model, layer, setup.grid.tp, setup.sequence);
  // A product keeps its input in its own type. Norms and activation functions make those inputs.
  const double product_input = recomputed[kNorms] ? 0 : size_of(setup.dtype);
  const auto per_neuron = [&](const MlpShape& mlp) {
    return (mlp.gated ? 2 : 1) * kActivationSize + product_input;
  };
  double bytes = shape.blocks() * input * (kActivationSize + product_input);
  if (const std::optional<MixerShape>& mixer = shape.mixer) {
    const AttentionShape heads = mixer->attention.value_or(AttentionShape{});
    const double outputs = heads.heads * heads.value_dim;
    double elements = recomputed[kProjections] ? 0 : mixer->saved_elements_per_token - outputs;
    const bool is_fused = setup.software.attention_kernel != AttentionKernel::kUnfused;
    if (!recomputed[kAttention] || !is_fused) elements += outputs;
    bytes += kActivationSize * tokens * elements;
    if (!is_fused && !recomputed[kAttention]) {
      bytes += kSavedScoreSize * tokens * setup.sequence * heads.heads;
    }
  }
  if (shape.mlp && !recomputed[kMlp]) {
    bytes += tokens * per_neuron(*shape.mlp) * shape.mlp->width / setup.grid.tp;
  }
  if (shape.experts && !recomputed[kExperts]) {
    const ExpertsShape& experts = *shape.experts;
    bytes += costs.expert_rows(experts) * expert_load_of(setup, layer).peak *
             (experts.token_width * size_of(setup.dtype) +
              per_neuron(experts.mlp) * experts.mlp.width / setup.grid.expert_tp);
  }
  return bytes * setup.software.activation_memory;
}

double weights_of(const TrainingSetup& setup, const Parameters& held) {
  const Software& software = setup.software;
  const double shard = held.shard(setup.grid);
  return (setup.reshards ? shard : held.all()) * (kWeightSize + setup.gradient_size) +
         (software.sharding == Sharding::kNone ? held.all() : shard) * software.optimizer_bytes;
}

MemoryUsage memory_usage_of_stage(const TrainingSetup& setup, std::span<const LayerRange> ranges,
                                  int stage) {
  const Software& software = setup.software;
  MemoryUsage usage{.buffers = software.buffers};
  std::vector<double> saved;  // By chunk.
  double working = 0;         // What one layer or the loss needs while it runs.
  for (int chunk = stage; chunk < setup.chunks(); chunk += setup.grid.pp) {
    const LayerRange& range = ranges[chunk];
    usage.weights += weights_of(setup, parameters_of(setup, range));
    double& bytes = saved.emplace_back();
    for (int layer = range.begin; layer < range.end; ++layer) {
      bytes += saved_by_layer(setup, layer, recomputed_in(setup, range, layer));
      // Resharding gathers a layer and the next, and sums one's gradients.
      const double gathered = setup.reshards ? parameters_of(setup, {layer, layer + 1}).all() : 0;
      working = std::max(working, saved_by_layer(setup, layer, {}) +
                                      gathered * (2 * kWeightSize + setup.gradient_size));
    }
    if (range.has_output) {
      const double logits = micro_batch_of(setup).tokens() * setup.model.vocabulary / setup.grid.tp;
      const double kept = std::min(kSavedLogitSize, software.logit_bytes);
      bytes += (1 + setup.model.prediction_layers) * logits * kept;
      working = std::max(working, logits * (software.logit_bytes - kept));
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
  // Weights are allocated once. Activations come and go, and leave gaps in the allocator's blocks.
  usage.fragmentation = software.fragmentation * usage.activations;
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
  return {setup.model.parameters() * size_of(setup.dtype) / setup.grid.tp,
          setup.batch * cache * kActivationSize};
}

}  // namespace sennit::training
