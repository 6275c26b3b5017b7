#include "training/costs.h"

#include <utility>

namespace sennit::training {
namespace {

using enum collective::Operation;

// A backward pass over a forward one.
constexpr double kProductsBackward = 2;
constexpr double kFusedAttentionBackward = 2.5;  // It works the scores out again.
constexpr double kStreamsBackward = 1.5;         // Two reads and a write, for one of each.

/// Adam reads and writes three FP32 values, and writes the 16-bit weight.
constexpr double kAdamBytes = 26;

}  // namespace

std::vector<Slice> slices_of(const TrainingSetup& setup) {
  std::vector<Slice> slices;
  int begin = 0;
  for (const int layers : setup.chunk_layers) {
    slices.push_back({begin, begin + layers});
    begin += layers;
  }
  slices.front().has_embedding = true;
  slices.back().has_output = true;
  slices.back().end += setup.model.prediction_layers;
  return slices;
}

Parameters parameters_of(const TrainingSetup& setup, const Slice& slice) {
  const Model& model = setup.model;
  const Grid& grid = setup.grid;
  Parameters sum;
  if (slice.has_embedding) sum.dense += model.embedding_parameters();
  // A pipeline's last stage keeps a copy of a tied embedding.
  if (slice.has_output && (!model.tied || grid.pp > 1)) sum.dense += model.embedding_parameters();
  for (int layer = slice.begin; layer < slice.end; ++layer) {
    sum.dense += model.dense_parameters(layer);
    sum.expert += model.expert_parameters(layer);
  }
  return {sum.dense / grid.tp, sum.expert / grid.expert_tp / grid.ep};
}

Costs::Costs(const TrainingSetup& setup)
    : setup_(setup),
      kernels_(setup),
      batch_{.sequences = 1.0 * setup.micro_batch,
             .queries = 1.0 * setup.sequence / setup.grid.cp,
             .keys = 1.0 * setup.sequence} {}

std::vector<Segment> Costs::forward(const Slice& slice) const {
  Segments pass;
  for (int layer = slice.begin; layer < slice.end; ++layer) add_layer(pass, layer, true);
  add_ends(pass, slice, true);
  return pass;
}

std::vector<Segment> Costs::backward(const Slice& slice) const {
  Segments pass;
  add_ends(pass, slice, false);
  for (int layer = slice.end - 1; layer >= slice.begin; --layer) {
    if (setup_.recompute == Recompute::kFull) add_layer(pass, layer, true);
    if (setup_.recompute == Recompute::kSelective) {
      const LayerTimes times = kernels_.layer(layer, batch_);
      pass.push_back(
          {setup_.software.fused_attention ? times.norms : times.attention + times.scores});
    }
    add_layer(pass, layer, false);
  }
  return pass;
}

double Costs::optimizer(const Parameters& held) const {
  const Grid& grid = setup_.grid;
  const Sharding sharding = setup_.software.sharding;
  const double all = held.dense + held.expert;
  const double shard =
      held.dense / grid.size_of(Axis::kData) + held.expert / grid.size_of(Axis::kExpertData);
  const double updated = sharding == Sharding::kNone ? all : shard;
  const double cleared = sharding == Sharding::kFull ? shard : all;
  // Gradients are read for their norm and for the update, and then cleared.
  return kernels_.stream(updated * (kAdamBytes + 2 * setup_.gradient_size) +
                         cleared * setup_.gradient_size);
}

double Costs::boundary_bytes() const {
  return batch_.tokens() * setup_.model.hidden * kActivationSize;
}

void Costs::add_layer(Segments& pass, int layer, bool is_forward) const {
  const LayerTimes times = kernels_.layer(layer, batch_);
  const double products = is_forward ? 1 : kProductsBackward;
  const double streams = is_forward ? 1 : kStreamsBackward;
  const double fused = is_forward ? 1 : kFusedAttentionBackward;
  const double attention = times.attention * (setup_.software.fused_attention ? fused : products) +
                           times.scores * streams;
  const double projections = times.projections * products;
  const double mlp = times.mlp * products;
  const bool is_sparse = setup_.model.has_experts(layer);

  // Two halves of a batch can take turns, so that one's tokens travel while the other computes.
  // Otherwise only the shared experts can run beside the dispatch.
  Segment alone{projections + (times.norms + times.other) * streams};
  double beside_dispatch = mlp;
  const bool takes_turns = is_sparse && setup_.software.overlap.expert;
  if (takes_turns) beside_dispatch += std::exchange(alone.compute, 0);
  pass.push_back(alone);
  if (takes_turns && setup_.grid.cp == 1) {
    beside_dispatch += attention;
  } else {
    add_attention(pass, attention, is_forward);
  }
  add_tensor_traffic(pass, projections);

  if (is_sparse) {
    add_experts(pass, beside_dispatch, times.experts * products, is_forward);
  } else {
    pass.push_back({mlp});
  }
  if (!is_sparse || setup_.model.experts->shared_ffn > 0) add_tensor_traffic(pass, mlp);
}

void Costs::add_attention(Segments& pass, double seconds, bool is_forward) const {
  // Keys and values go round while the blocks at hand are attended to, and their gradients follow.
  const int cp = setup_.grid.cp;
  const double beside = setup_.software.overlap.context ? seconds * (cp - 1) / cp : 0;
  const double bytes = batch_.sequences * batch_.keys * kernels_.kv_width() * kActivationSize;
  const auto add = [&](std::string_view name, collective::Operation operation) {
    pass.push_back({.compute = is_forward ? beside : beside / 2,
                    .traffic = Traffic{name, Purpose::kContext, Axis::kContext, operation, bytes}});
  };
  add("keys and values", kAllGather);
  if (!is_forward) add("gradients of keys and values", kReduceScatter);
  pass.push_back({seconds - beside});
}

void Costs::add_experts(Segments& pass, double beside_dispatch, double seconds,
                        bool is_forward) const {
  const Experts& experts = *setup_.model.experts;
  const Grid& grid = setup_.grid;
  const double own = boundary_bytes() / grid.tp;
  // A token goes once to each group that it visits, and is copied there.
  const int copies =
      experts.top_groups > 0 ? std::min(experts.top_k, experts.top_groups) : experts.top_k;
  Traffic tokens{is_forward ? "expert dispatch" : "gradients to experts", Purpose::kExpert,
                 Axis::kExpert, kAllToAll, own * copies};
  // Without expert parallelism, tokens are gathered before they are copied.
  const double gathered = own * grid.expert_tp * (grid.ep > 1 ? experts.top_k : 1);
  const auto among_parts = [&](std::string_view name, collective::Operation operation) {
    pass.push_back(
        {.traffic = Traffic{name, Purpose::kTensor, Axis::kExpertTensor, operation, gathered}});
  };

  const double beside_return = setup_.software.overlap.expert ? seconds : 0;
  pass.push_back({.compute = beside_dispatch, .traffic = tokens});
  among_parts("experts' all-gather", kAllGather);
  pass.push_back({.expert_compute = seconds - beside_return});
  among_parts("experts' reduce-scatter", kReduceScatter);
  tokens.name = is_forward ? "expert combine" : "gradients from experts";
  tokens.returns = true;
  pass.push_back({.expert_compute = beside_return, .traffic = tokens});
}

void Costs::add_tensor_traffic(Segments& pass, double seconds) const {
  const auto add = [&](std::string_view name, collective::Operation operation, int among) {
    pass.push_back(
        {.traffic = Traffic{name, Purpose::kTensor, Axis::kTensor, operation, boundary_bytes()},
         .hidden_share = setup_.software.overlap.tensor,
         .cover = seconds / among});
  };
  if (!setup_.software.sequence_parallel) return add("tensor all-reduce", kAllReduce, 1);
  // Backward, the block's input is gathered again, but beside a product that does not need it.
  add("tensor all-gather", kAllGather, 2);
  add("tensor reduce-scatter", kReduceScatter, 2);
}

void Costs::add_ends(Segments& pass, const Slice& slice, bool is_forward) const {
  const double factor = is_forward ? 1 : kProductsBackward;
  const auto add = [&](double seconds, bool sums) {
    pass.push_back({seconds * factor});
    if (!setup_.software.sequence_parallel && !sums) return;
    const bool gathers = setup_.software.sequence_parallel && !sums;
    const auto reduction = setup_.software.sequence_parallel ? kReduceScatter : kAllReduce;
    pass.push_back({.traffic = Traffic{"vocabulary", Purpose::kTensor, Axis::kTensor,
                                       gathers ? kAllGather : reduction, boundary_bytes()}});
  };
  // The embedding sums its parts going forward, and the output layer going back.
  if (slice.has_embedding) add(kernels_.embedding(batch_.tokens()), is_forward);
  for (int head = 0; slice.has_output && head <= setup_.model.prediction_layers; ++head) {
    add(kernels_.output(batch_.tokens()), !is_forward);
  }
}

}  // namespace sennit::training
