#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sennit::training {

/// Attention through low-rank projections, as DeepSeek's.
struct Latent {
  int query_rank = 0;  // 0: queries are projected directly.
  int kv_rank = 0;
  int rope_dim = 0;  // The part of a head's width that all heads' keys share.
  int value_dim = 0;
};

struct Experts {
  int count = 0;
  int top_k = 0;
  int ffn = 0;
  int shared_ffn = 0;             // Of all shared experts together.
  int top_groups = 0;             // The most groups of experts that a token may visit; 0 is any.
  std::vector<int> dense_layers;  // Ascending.
};

/// A decoder-only transformer. Counts of parameters leave out norms and biases.
struct Model {
  std::string name;
  int layers = 0;
  int hidden = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;  // Of a query or key.
  int ffn = 0;
  int vocabulary = 0;
  bool gated = true;  // Three matrices to an MLP, not two.
  bool tied = false;  // The output layer is the embedding.
  std::optional<Latent> latent;
  std::optional<Experts> experts;
  int prediction_layers = 0;  // Trained after the last layer, each with a pass through the output.

  [[nodiscard]] int value_dim() const { return latent ? latent->value_dim : head_dim; }
  [[nodiscard]] bool has_experts(int layer) const;

  [[nodiscard]] double attention_parameters() const;
  [[nodiscard]] double mlp_parameters(int width) const;
  [[nodiscard]] double embedding_parameters() const;
  /// Of a layer, apart from its routed experts.
  [[nodiscard]] double dense_parameters(int layer) const;
  [[nodiscard]] double expert_parameters(int layer) const;
  /// Those of a layer that one token meets.
  [[nodiscard]] double active_parameters(int layer) const;

  /// As makers quote them, without prediction layers.
  [[nodiscard]] double parameters() const;
  [[nodiscard]] double active_parameters() const;

  /// Forward and backward, as PaLM's MFU counts them: with no recomputation, and no credit for the
  /// causal mask.
  [[nodiscard]] double flops_per_token(int sequence) const;
};

/// The largest of any dimension, and of a count of layers.
inline constexpr int kLargestDimension = 1 << 22;
inline constexpr int kMaxLayers = 4096;

std::span<const Model> known_models();

/// The layers of each chunk: equal shares if they are whole. Otherwise the last chunk, which has
/// the output layer, gets fewer, and so does the first.
std::vector<int> split_layers(const Model& model, int chunks);

}  // namespace sennit::training
