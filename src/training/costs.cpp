#include "training/costs.h"

#include <utility>

namespace sennit::training {
namespace {

using enum collective::Operation;

// These are the ratios of a kernel's backward time to its forward time.
constexpr double kMatmulBackward = 2;
constexpr double kFusedAttentionBackward = 2.5;  // FlashAttention recomputes the scores.
constexpr double kMemoryBoundBackward = 1.5;     // Two reads and a write replace one of each.

/// Adam reads and writes three FP32 values, and writes the 16-bit weight.
constexpr double kAdamBytes = 26;

}  // namespace

std::vector<LayerRange> layer_ranges_of(const TrainingSetup& setup) {
  std::vector<LayerRange> ranges;
  int begin = 0;
  for (const int layers : setup.chunk_layers) {
    ranges.push_back({begin, begin + layers});
    begin += layers;
  }
  ranges.front().has_embedding = true;
  ranges.back().has_output = true;
  ranges.back().end += setup.model.prediction_layers;
  return ranges;
}

Parameters parameters_of(const TrainingSetup& setup, const LayerRange& range) {
  const Model& model = setup.model;
  const ParallelGrid& grid = setup.grid;
  Parameters sum;
  if (range.has_embedding) sum.dense += model.embedding_parameters();
  // A pipeline's last stage keeps a copy of a tied embedding.
  if (range.has_output && (!model.tied || grid.pp > 1)) sum.dense += model.embedding_parameters();
  for (int layer = range.begin; layer < range.end; ++layer) {
    sum.dense += model.dense_parameters(layer);
    sum.expert += model.expert_parameters(layer);
  }
  return {sum.dense / grid.tp, sum.expert / grid.expert_tp / grid.ep};
}

MicroBatchCosts::MicroBatchCosts(const TrainingSetup& setup)
    : setup_(setup),
      kernels_(setup),
      batch_{.sequences = 1.0 * setup.micro_batch,
             .queries = 1.0 * setup.sequence / setup.grid.cp,
             .keys = 1.0 * setup.sequence} {}

std::vector<PassSegment> MicroBatchCosts::forward(const LayerRange& range) const {
  Segments pass;
  for (int layer = range.begin; layer < range.end; ++layer) add_layer(pass, layer, true);
  add_embedding_and_output(pass, range, true);
  return pass;
}

std::vector<PassSegment> MicroBatchCosts::backward(const LayerRange& range) const {
  Segments pass;
  add_embedding_and_output(pass, range, false);
  for (int layer = range.end - 1; layer >= range.begin; --layer) {
    add_recomputation(pass, layer);
    add_layer(pass, layer, false);
  }
  return pass;
}

double MicroBatchCosts::recomputation(const LayerRange& range) const {
  Segments pass;
  for (int layer = range.begin; layer < range.end; ++layer) add_recomputation(pass, layer);
  double seconds = 0;
  for (const PassSegment& segment : pass) seconds += segment.compute + segment.expert_compute;
  return seconds;
}

double MicroBatchCosts::optimizer(const Parameters& held) const {
  const ParallelGrid& grid = setup_.grid;
  const Sharding sharding = setup_.software.sharding;
  const double all = held.dense + held.expert;
  const double shard = held.dense / grid.size_of(ParallelAxis::kData) +
                       held.expert / grid.size_of(ParallelAxis::kExpertData);
  const double updated = sharding == Sharding::kNone ? all : shard;
  const double cleared = sharding == Sharding::kFull ? shard : all;
  // Gradients are read for their norm and for the update, and then cleared.
  return kernels_.memory_bound(updated * (kAdamBytes + 2 * setup_.gradient_size) +
                               cleared * setup_.gradient_size);
}

double MicroBatchCosts::boundary_bytes() const {
  return batch_.tokens() * setup_.model.hidden * kActivationSize;
}

void MicroBatchCosts::add_layer(Segments& pass, int layer, bool is_forward) const {
  const LayerTimes times = kernels_.layer(layer, batch_);
  const double matmul_factor = is_forward ? 1 : kMatmulBackward;
  const double memory_factor = is_forward ? 1 : kMemoryBoundBackward;
  const double fused = is_forward ? 1 : kFusedAttentionBackward;
  const double attention =
      times.attention * (setup_.software.fused_attention ? fused : matmul_factor) +
      times.scores * memory_factor;
  const double projections = times.projections * matmul_factor;
  const double mlp = times.mlp * matmul_factor;
  const LayerShape shape = layer_shape(setup_.model, layer, setup_.grid.tp, batch_.keys);
  const bool is_sparse = shape.experts.has_value();

  // With expert overlap, two halves of a batch alternate, so that one half's tokens travel while
  // the other half computes. Otherwise only the shared experts can overlap the dispatch.
  PassSegment alone{projections + (times.norms + times.other) * memory_factor};
  double during_dispatch = mlp;
  const bool alternates_halves = is_sparse && setup_.software.overlap.expert && setup_.grid.ep > 1;
  if (alternates_halves) during_dispatch += std::exchange(alone.compute, 0);
  pass.push_back(alone);
  if (alternates_halves && setup_.grid.cp == 1) {
    during_dispatch += attention;
  } else if (shape.mixer) {
    add_attention(pass, *shape.mixer, attention, is_forward);
  }
  if (shape.mixer) add_tensor_traffic(pass, projections);

  if (is_sparse) {
    add_experts(pass, during_dispatch, times.experts * matmul_factor, is_forward);
  } else {
    pass.push_back({mlp});
  }
  if (shape.mlp) add_tensor_traffic(pass, mlp);
}

void MicroBatchCosts::add_recomputation(Segments& pass, int layer) const {
  if (setup_.recompute == Recompute::kFull) add_layer(pass, layer, true);
  if (setup_.recompute != Recompute::kSelective) return;
  const LayerTimes times = kernels_.layer(layer, batch_);
  pass.push_back({setup_.software.fused_attention ? times.norms : times.attention + times.scores});
}

void MicroBatchCosts::add_attention(Segments& pass, const MixerShape& mixer, double seconds,
                                    bool is_forward) const {
  // As in ring attention, keys and values travel while attention runs on the blocks that have
  // arrived. In the backward pass their gradients travel too.
  const int cp = setup_.grid.cp;
  const double overlapped = setup_.software.overlap.context ? seconds * (cp - 1) / cp : 0;
  const double bytes = batch_.sequences * kActivationSize *
                       (batch_.keys * mixer.context_elements_per_token + cp * mixer.state_elements);
  const auto add = [&](std::string_view name, collective::Operation operation) {
    pass.push_back(
        {.compute = is_forward ? overlapped : overlapped / 2,
         .traffic = Traffic{name, Purpose::kContext, ParallelAxis::kContext, operation, bytes}});
  };
  add("keys and values", kAllGather);
  if (!is_forward) add("gradients of keys and values", kReduceScatter);
  pass.push_back({seconds - overlapped});
}

void MicroBatchCosts::add_experts(Segments& pass, double during_dispatch, double seconds,
                                  bool is_forward) const {
  const Experts& experts = *setup_.model.experts;
  const ParallelGrid& grid = setup_.grid;
  const double width = experts.latent > 0 ? experts.latent : setup_.model.hidden;
  const double own = batch_.tokens() * width * kActivationSize / grid.tp;
  // With node-limited routing, a token is sent once to each group of experts that it visits, and is
  // copied there.
  const int copies =
      experts.top_groups > 0 ? std::min(experts.top_k, experts.top_groups) : experts.top_k;
  Traffic tokens{is_forward ? "expert dispatch" : "gradients to experts", Purpose::kExpert,
                 ParallelAxis::kExpert, kAllToAll, own * copies};
  // Without expert parallelism, tokens are gathered before they are copied.
  const double gathered = own * grid.expert_tp * (grid.ep > 1 ? experts.top_k : 1);
  const auto among_parts = [&](std::string_view name, collective::Operation operation) {
    pass.push_back({.traffic = Traffic{name, Purpose::kTensor, ParallelAxis::kExpertTensor,
                                       operation, gathered}});
  };

  const double during_combine = setup_.software.overlap.expert ? seconds : 0;
  pass.push_back({.compute = during_dispatch, .traffic = tokens});
  among_parts("experts' all-gather", kAllGather);
  pass.push_back({.expert_compute = seconds - during_combine});
  among_parts("experts' reduce-scatter", kReduceScatter);
  tokens.name = is_forward ? "expert combine" : "gradients from experts";
  tokens.is_combine = true;
  pass.push_back({.expert_compute = during_combine, .traffic = tokens});
}

void MicroBatchCosts::add_tensor_traffic(Segments& pass, double seconds) const {
  const auto add = [&](std::string_view name, collective::Operation operation, int among) {
    pass.push_back({.traffic = Traffic{name, Purpose::kTensor, ParallelAxis::kTensor, operation,
                                       boundary_bytes()},
                    .hidden_share = setup_.software.overlap.tensor,
                    .hiding_compute = seconds / among});
  };
  if (!setup_.software.sequence_parallel) return add("tensor all-reduce", kAllReduce, 1);
  // The backward pass gathers the block's input again. That is left out, because it overlaps a
  // matmul that does not need it.
  add("tensor all-gather", kAllGather, 2);
  add("tensor reduce-scatter", kReduceScatter, 2);
}

void MicroBatchCosts::add_embedding_and_output(Segments& pass, const LayerRange& range,
                                               bool is_forward) const {
  const double factor = is_forward ? 1 : kMatmulBackward;
  const auto add = [&](double seconds, bool sums) {
    pass.push_back({seconds * factor});
    if (!setup_.software.sequence_parallel && !sums) return;
    const bool gathers = setup_.software.sequence_parallel && !sums;
    const auto reduction = setup_.software.sequence_parallel ? kReduceScatter : kAllReduce;
    pass.push_back({.traffic = Traffic{"vocabulary", Purpose::kTensor, ParallelAxis::kTensor,
                                       gathers ? kAllGather : reduction, boundary_bytes()}});
  };
  // The vocabulary is split over the tensor-parallel group, so the embedding needs a reduction in
  // the forward pass, and the output layer needs one in the backward pass.
  if (range.has_embedding) add(kernels_.embedding(batch_.tokens()), is_forward);
  for (int head = 0; range.has_output && head <= setup_.model.prediction_layers; ++head) {
    add(kernels_.output(batch_.tokens()), !is_forward);
  }
}

}  // namespace sennit::training
