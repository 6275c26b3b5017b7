#pragma once

#include <optional>
#include <vector>

#include "training/model.h"

namespace sennit::training {

/// One weight matrix, as one tensor-parallel rank multiplies by it.
struct Product {
  double inner = 0;
  double columns = 0;
  /// The matrix is not split, so under sequence parallelism it takes only the rank's own tokens.
  bool is_on_local_tokens = false;
};

/// One rank's part of softmax attention.
struct AttentionShape {
  double heads = 0;
  double kv_heads = 0;
  double head_dim = 0;
  double value_dim = 0;
  Reach reach;

  /// Returns the elements of one token's keys and values, as the kernel reads them.
  [[nodiscard]] double kv_width() const { return kv_heads * (head_dim + value_dim); }
  /// Returns the mean number of keys that a query of a causal sequence attends to. For full
  /// attention that is half the sequence.
  [[nodiscard]] double mean_keys(double sequence) const;
  /// Returns the most keys that any query of the sequence attends to, which decoding reads.
  [[nodiscard]] double most_keys(double sequence) const;
};

/// One rank's part of what mixes a layer's tokens, in the forward pass. It includes all that the
/// layer does outside its MLPs, apart from its norms and residual sums.
struct MixerShape {
  std::vector<Product> projections;
  /// A mixer without this is linear attention, a state-space layer or a convolution.
  std::optional<AttentionShape> attention;
  /// The FLOPs of a sparse layer's indexer, and of a recurrent layer's scan and convolution.
  double other_flops_per_token = 0;
  /// The memory traffic of all kernels but the projections and attention itself, such as RoPE.
  double elementwise_bytes_per_token = 0;
  int kernels = 0;  // How many such kernels there are.
  /// What is kept for the backward pass, beyond the mixer's input.
  double saved_elements_per_token = 0;

  /// Context parallelism exchanges keys and values for each token, and a recurrent state for each
  /// sequence.
  double context_elements_per_token = 0;
  double state_elements = 0;

  /// In inference, a sequence of this length holds `cache_elements`. Decoding its next token moves
  /// `decode_elements` and takes `decode_flops`, in place of attention and the other FLOPs.
  double cache_elements = 0;
  double decode_elements = 0;
  double decode_flops = 0;
};

struct MlpShape {
  double width = 0;  // The whole inner width, before any tensor parallelism.
  bool gated = true;
};

/// The routed experts, before any parallelism. Their router is a product of `hidden` by `count`.
struct ExpertsShape {
  int count = 0;
  int top_k = 0;
  MlpShape mlp;
  double token_width = 0;            // As tokens are dispatched, and as the experts take them.
  std::vector<Product> projections;  // To that width and back, if it is not `hidden`.
};

struct LayerShape {
  std::optional<MixerShape> mixer;
  std::optional<MlpShape> mlp;  // The dense MLP, or the shared experts.
  std::optional<ExpertsShape> experts;

  /// Counts the residual blocks, each with a norm before it and a sum after it.
  [[nodiscard]] int blocks() const { return (mixer ? 1 : 0) + (mlp || experts ? 1 : 0); }
};

/// Describes a layer's work on sequences of `sequence` tokens, for one of `tp` ranks. Layers with
/// the same Model::kind_of() have the same shape.
LayerShape layer_shape(const Model& model, int layer, int tp, double sequence);

}  // namespace sennit::training
