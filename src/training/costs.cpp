#include "training/costs.h"

#include <utility>

namespace sennit::training {
namespace {

using enum collective::Operation;

/// Adam reads and writes three FP32 values, and writes the 16-bit weight.
constexpr double kAdamBytes = 26;

constexpr Modules kWholeLayer{~0ULL};

}  // namespace

Batch micro_batch_of(const TrainingSetup& setup) {
  return {.sequences = 1.0 * setup.micro_batch,
          .queries = 1.0 * setup.sequence / setup.grid.cp,
          .keys = 1.0 * setup.sequence};
}

Modules recomputed_in(const TrainingSetup& setup, const LayerRange& range, int layer) {
  if (layer >= range.recomputed_end) return {};
  return setup.recompute == Recompute::kFull ? kWholeLayer : setup.software.recompute_modules;
}

double gathered_size(const Deployment& deployment) {
  return deployment.software.fp8_gather ? size_of(deployment.dtype) : kActivationSize;
}

MicroBatchCosts::MicroBatchCosts(const TrainingSetup& setup)
    : setup_(setup),
      software_(setup.software),
      layers_(setup, micro_batch_of(setup), setup.gradient_size),
      kinds_(setup.model.kinds.size()) {
  const Model& model = setup.model;
  for (int layer = 0; layer < model.layers + model.prediction_layers; ++layer) {
    Kind& kind = kinds_[model.kind_of(layer)];
    if (kind.shape.blocks() > 0) continue;
    kind.shape = layer_shape(model, layer, setup.grid.tp, setup.sequence);
    kind.kernels = layers_.layer(kind.shape);
  }
}

std::vector<PassSegment> MicroBatchCosts::pass(PassKind kind, const LayerRange& range) const {
  Segments pass;
  if (kind == PassKind::kForward) {
    for (int layer = range.begin; layer < range.end; ++layer) {
      add_layer(pass, layer, kind, kWholeLayer);
    }
    add_embedding_and_output(pass, range, kind);
    return pass;
  }
  add_embedding_and_output(pass, range, kind);
  for (int layer = range.end - 1; layer >= range.begin; --layer) {
    if (kind == PassKind::kWeightGradient) {
      add_weight_gradients(pass, layer);
    } else {
      add_recomputation(pass, range, layer);
      add_layer(pass, layer, kind, kWholeLayer);
    }
  }
  return pass;
}

double MicroBatchCosts::recomputation(const LayerRange& range) const {
  Segments pass;
  for (int layer = range.begin; layer < range.end; ++layer) add_recomputation(pass, range, layer);
  double seconds = 0;
  for (const PassSegment& segment : pass) seconds += segment.compute + segment.expert_compute;
  return seconds;
}

double MicroBatchCosts::optimizer(const Parameters& held) const {
  const double shard = held.shard(setup_.grid);
  const double updated = software_.sharding == Sharding::kNone ? held.all() : shard;
  const double cleared = setup_.reshards ? shard : held.all();
  // Gradients are read for their norm and for the update, and then cleared.
  const double bytes =
      updated * (kAdamBytes + 2 * setup_.gradient_size) + cleared * setup_.gradient_size;
  return layers_.kernels().memory_bound(bytes / software_.optimizer_speed).seconds;
}

double MicroBatchCosts::boundary_bytes() const {
  return layers_.batch().tokens() * setup_.model.hidden * setup_.model.streams * kActivationSize;
}

void MicroBatchCosts::add_layer(Segments& pass, int layer, PassKind kind, Modules modules) const {
  const bool is_forward = kind == PassKind::kForward;
  const auto& [shape, kernels] = kinds_[setup_.model.kind_of(layer)];
  double launches = 0;
  const auto run = [&](const TwoWay& part, bool is_run) {
    const Kernels ran = is_run ? part.in(kind) : Kernels{};
    launches += ran.count;
    return ran.seconds;
  };
  const double attention = run(kernels.attention, modules[kAttention]);
  const double projections = run(kernels.projections, modules[kProjections]);
  const double mlp = run(kernels.mlp, modules[kMlp]);
  const double experts = run(kernels.experts, modules[kExperts]);
  PassSegment alone{projections + run(kernels.norms, modules[kNorms]) +
                    run(kernels.other, modules.all())};
  const bool routes = shape.experts && modules[kExperts];
  alone.host = launches * software_.launch + (routes ? software_.routing : 0);

  // With expert overlap, two halves of a batch alternate, so that one half's tokens travel while
  // the other half computes. Otherwise only the shared experts can overlap the dispatch.
  double during_dispatch = mlp;
  const bool alternates_halves = routes && software_.overlap.expert && setup_.grid.ep > 1;
  if (alternates_halves) during_dispatch += std::exchange(alone.compute, 0);
  pass.push_back(alone);
  if (alternates_halves && setup_.grid.cp == 1) {
    during_dispatch += attention;
  } else if (shape.mixer && modules[kAttention]) {
    add_attention(pass, *shape.mixer, attention, is_forward);
  }
  if (shape.mixer && modules[kProjections]) add_tensor_traffic(pass, projections);

  if (routes) {
    add_experts(pass, layer, during_dispatch, experts, is_forward);
  } else {
    pass.push_back({mlp});
  }
  if (shape.mlp && modules[kMlp]) add_tensor_traffic(pass, mlp);
}

void MicroBatchCosts::add_weight_gradients(Segments& pass, int layer) const {
  const auto& [shape, kernels] = kinds_[setup_.model.kind_of(layer)];
  const Kernels dense = kernels.projections.weight + kernels.mlp.weight;
  const Kernels experts = kernels.experts.weight;
  pass.push_back({.compute = dense.seconds,
                  .expert_compute = experts.seconds,
                  .load = shape.experts ? expert_load_of(setup_, layer) : ExpertLoad{},
                  .host = (dense.count + experts.count) * software_.launch});
}

void MicroBatchCosts::add_recomputation(Segments& pass, const LayerRange& range, int layer) const {
  if (const Modules modules = recomputed_in(setup_, range, layer); modules.any()) {
    add_layer(pass, layer, PassKind::kForward, modules);
  }
}

void MicroBatchCosts::add_attention(Segments& pass, const MixerShape& mixer, double seconds,
                                    bool is_forward) const {
  const Batch& batch = layers_.batch();
  const int cp = setup_.grid.cp;
  const auto add = [&](std::string_view name, collective::Operation operation, double elements,
                       double beside) {
    pass.push_back({.compute = beside,
                    .traffic = Traffic{name, Purpose::kContext, ParallelAxis::kContext, operation,
                                       batch.sequences * elements * kActivationSize}});
  };
  if (mixer.attention && software_.context_exchange == ContextExchange::kAllToAll) {
    // Each rank takes whole sequences for some of the heads. Keys with too few heads are copied.
    const AttentionShape& shape = *mixer.attention;
    const double keys = mixer.context_elements_per_token * std::max(1.0, cp / shape.kv_heads);
    add("queries, keys and values", kAllToAll,
        batch.queries * (shape.heads * shape.head_dim + keys), 0);
    pass.push_back({seconds});
    return add("attention's outputs", kAllToAll, batch.queries * shape.heads * shape.value_dim, 0);
  }
  // In a ring, keys and values travel while attention runs on the blocks that have arrived. In the
  // backward pass their gradients travel too.
  const double overlapped = software_.overlap.context ? seconds * (cp - 1) / cp : 0;
  // A rank receives all but its own part of what is gathered, and needs only what it looks back to.
  const double tokens = std::min(batch.keys, layers_.lookback(mixer) * cp / std::max(cp - 1, 1));
  const double elements = tokens * mixer.context_elements_per_token + cp * mixer.state_elements;
  add("keys and values", kAllGather, elements, is_forward ? overlapped : overlapped / 2);
  if (!is_forward) add("gradients of keys and values", kReduceScatter, elements, overlapped / 2);
  pass.push_back({seconds - overlapped});
}

void MicroBatchCosts::add_experts(Segments& pass, int layer, double during_dispatch, double seconds,
                                  bool is_forward) const {
  const ExpertsShape& experts = *kinds_[setup_.model.kind_of(layer)].shape.experts;
  const ParallelGrid& grid = setup_.grid;
  const ExpertLoad load = expert_load_of(setup_, layer);
  const double own = layers_.local_tokens() * experts.token_width * kActivationSize;
  Traffic tokens{.name = is_forward ? "expert dispatch" : "gradients to experts",
                 .purpose = Purpose::kExpert,
                 .axis = ParallelAxis::kExpert,
                 .operation = kAllToAll,
                 .bytes = own * copies_of_token(setup_),
                 .load = load};
  // Without expert parallelism, tokens are gathered before they are copied.
  const double held = own * (grid.ep > 1 ? experts.top_k : 1);
  const auto among_parts = [&](std::string_view name, collective::Operation operation, int parts) {
    pass.push_back({.traffic = Traffic{name, Purpose::kTensor, ParallelAxis::kExpertTensor,
                                       operation, held * parts}});
  };

  const double during_combine = software_.overlap.expert ? seconds : 0;
  pass.push_back({.compute = during_dispatch, .traffic = tokens});
  if (software_.sequence_parallel) among_parts("experts' all-gather", kAllGather, grid.expert_tp);
  pass.push_back({.expert_compute = seconds - during_combine, .load = load});
  if (software_.sequence_parallel) {
    among_parts("experts' reduce-scatter", kReduceScatter, grid.expert_tp);
  } else {
    among_parts("experts' all-reduce", kAllReduce, 1);
  }
  tokens.name = is_forward ? "expert combine" : "gradients from experts";
  tokens.is_combine = true;
  pass.push_back({.expert_compute = during_combine, .load = load, .traffic = tokens});
}

void MicroBatchCosts::add_tensor_traffic(Segments& pass, double seconds) const {
  const double elements = layers_.batch().tokens() * setup_.model.hidden;
  const auto add = [&](std::string_view name, collective::Operation operation, double size,
                       int among) {
    pass.push_back({.traffic = Traffic{name, Purpose::kTensor, ParallelAxis::kTensor, operation,
                                       elements * size},
                    .hidden_share = software_.overlap.tensor,
                    .hiding_compute = seconds / among});
  };
  if (!software_.sequence_parallel) return add("tensor all-reduce", kAllReduce, kActivationSize, 1);
  // The backward pass gathers the block's input again. That is left out, because it overlaps a
  // matmul that does not need it.
  add("tensor all-gather", kAllGather, gathered_size(setup_), 2);
  add("tensor reduce-scatter", kReduceScatter, kActivationSize, 2);
}

void MicroBatchCosts::add_embedding_and_output(Segments& pass, const LayerRange& range,
                                               PassKind kind) const {
  const bool is_forward = kind == PassKind::kForward;
  const double tokens = layers_.batch().tokens();
  const auto add = [&](const TwoWay& part, bool sums) {
    const Kernels kernels = part.in(kind);
    pass.push_back({.compute = kernels.seconds, .host = kernels.count * software_.launch});
    if (kind == PassKind::kWeightGradient || (!software_.sequence_parallel && !sums)) return;
    const bool gathers = software_.sequence_parallel && !sums;
    const auto reduction = software_.sequence_parallel ? kReduceScatter : kAllReduce;
    pass.push_back({.traffic = Traffic{"vocabulary", Purpose::kTensor, ParallelAxis::kTensor,
                                       gathers ? kAllGather : reduction,
                                       tokens * setup_.model.hidden * kActivationSize}});
  };
  // The vocabulary is split over the tensor-parallel group, so the embedding needs a reduction in
  // the forward pass, and the output layer needs one in the backward pass.
  if (range.has_embedding) add(layers_.embedding(), is_forward);
  for (int head = 0; range.has_output && head <= setup_.model.prediction_layers; ++head) {
    add(layers_.output(tokens), !is_forward);
  }
}

}  // namespace sennit::training
