#include "training/memory.h"

#include <unordered_map>

#include "training/costs.h"
#include "training/outer_step.h"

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

/// Returns the bytes that a layer keeps from its input gradients until its weight gradients: the
/// input of each product and the gradient of its output. No recomputation spares these.
double kept_for_weights(const TrainingSetup& setup, int layer) {
  const LayerCosts costs(setup, micro_batch_of(setup));
  const LayerShape shape = layer_shape(setup.model, layer, setup.grid.tp, setup.sequence);
  const double tokens = costs.batch().tokens();
  const double hidden = setup.model.hidden;
  double elements = 0;
  const auto add_products = [&](std::span<const Product> products) {
    for (const auto& [inner, columns, is_local] : products) {
      // Sequence parallelism splits what is as wide as the model.
      for (const double width : {inner, columns}) {
        elements += width * (is_local || width == hidden ? costs.local_tokens() : tokens);
      }
    }
  };
  const auto neurons = [](const MlpShape& mlp) { return (mlp.gated ? 3 : 2) * mlp.width; };
  if (shape.mixer) add_products(shape.mixer->projections);
  if (shape.mlp) {
    elements += 2 * hidden * costs.local_tokens() + tokens * neurons(*shape.mlp) / setup.grid.tp;
  }
  if (const std::optional<ExpertsShape>& experts = shape.experts) {
    add_products(experts->projections);
    elements += costs.expert_rows(*experts) * expert_load_of(setup, layer).peak *
                (2 * experts->token_width + neurons(experts->mlp) / setup.grid.expert_tp);
  }
  return elements * size_of(setup.dtype) * setup.software.activation_memory;
}

/// The bytes that a chunk holds for one micro-batch.
struct ChunkActivations {
  double saved = 0;        // These last from its forward pass to its backward pass,
  double for_weights = 0;  // and these from its input gradients to its weight gradients.

  [[nodiscard]] double change_in(PassKind kind) const {
    using enum PassKind;
    if (kind == kForward) return saved;
    if (kind == kBackward) return -saved;
    if (kind == kInputGradient) return for_weights - saved;
    return kind == kWeightGradient ? -for_weights : 0;
  }
};

double kept_for_weights(const TrainingSetup& setup, const LayerRange& range) {
  const LayerCosts costs(setup, micro_batch_of(setup));
  const double input = costs.local_tokens() * setup.model.hidden;
  const double logits = costs.batch().tokens() * setup.model.vocabulary / setup.grid.tp;
  double bytes = range.has_embedding ? kActivationSize * input : 0;
  if (range.has_output) {
    bytes += (1 + setup.model.prediction_layers) * kActivationSize * (input + logits);
  }
  for (int layer = range.begin; layer < range.end; ++layer) bytes += kept_for_weights(setup, layer);
  return bytes;
}

/// Follows the order itself, so that it holds for any schedule. A pair's forward pass may end
/// before its backward pass has freed anything.
double peak_of(const StageOrder& order, const std::unordered_map<int, ChunkActivations>& chunks) {
  double held = 0;
  double peak = 0;
  const auto follow = [&](const Task& task) {
    held += chunks.at(task.chunk).change_in(task.kind);
    peak = std::max(peak, held);
  };
  const auto follow_all = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) {
      const Slot slot = order.at(index);
      follow(slot.task);
      if (slot.beside) follow(*slot.beside);
    }
  };
  const auto [begin, end] = order.repetition();
  follow_all(0, begin);
  follow_all(end, order.length());
  return peak;
}

double weights_of(const TrainingSetup& setup, const Parameters& held) {
  const Software& software = setup.software;
  const double shard = held.shard(setup.grid);
  return (setup.reshards ? shard : held.all()) * (kWeightSize + setup.gradient_size) +
         (software.sharding == Sharding::kNone ? held.all() : shard) * software.optimizer_bytes +
         (setup.diloco ? outer_memory(setup, held) : 0);
}

MemoryUsage memory_usage_of_stage(const TrainingSetup& setup, std::span<const LayerRange> ranges,
                                  int stage) {
  const Software& software = setup.software;
  MemoryUsage usage{.buffers = software.buffers};
  const std::shared_ptr<const StageOrder> order = setup.schedule->order(setup.shape(), stage);
  const bool splits = std::ranges::any_of(order->tally(), [](const StageOrder::Count& count) {
    return count.slot.task.kind == PassKind::kWeightGradient;
  });
  std::unordered_map<int, ChunkActivations> chunks;
  double working = 0;  // What one layer or the loss needs while it runs.
  for (const int chunk : chunks_on(setup, stage)) {
    const LayerRange& range = ranges[chunk % ranges.size()];
    usage.weights += weights_of(setup, parameters_of(setup, range));
    if (splits) chunks[chunk].for_weights = kept_for_weights(setup, range);
    double& bytes = chunks[chunk].saved;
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

  usage.activations = peak_of(*order, chunks) + working;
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
