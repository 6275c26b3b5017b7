#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sennit::training {

/// Multi-head latent attention (MLA), which works through low-rank projections, as in DeepSeek.
struct LatentAttention {
  int query_rank = 0;  // If it is 0, queries are projected directly.
  int kv_rank = 0;
  int rope_dim = 0;  // The part of a head's width that all heads' keys share.
  int value_dim = 0;
};

struct Experts {
  int count = 0;
  int top_k = 0;
  int ffn = 0;
  int shared_ffn = 0;             // The width of all shared experts together.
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
  int head_dim = 0;  // The width of one head's query or key.
  int ffn = 0;
  int vocabulary = 0;
  bool gated = true;  // A gated MLP, such as SwiGLU, has three matrices and not two.
  bool tied = false;  // The output layer is the embedding.
  std::optional<LatentAttention> latent;
  std::optional<Experts> experts;
  /// Multi-token prediction (MTP) layers follow the last layer, and each runs the output layer too.
  int prediction_layers = 0;

  [[nodiscard]] int value_dim() const { return latent ? latent->value_dim : head_dim; }
  [[nodiscard]] bool has_experts(int layer) const;

  [[nodiscard]] double attention_parameters() const;
  [[nodiscard]] double mlp_parameters(int width) const;
  [[nodiscard]] double embedding_parameters() const;
  /// Counts a layer's parameters, apart from its routed experts.
  [[nodiscard]] double dense_parameters(int layer) const;
  [[nodiscard]] double expert_parameters(int layer) const;
  /// Counts the parameters of a layer that one token uses.
  [[nodiscard]] double active_parameters(int layer) const;

  /// These two count the whole model without its prediction layers, as model cards do.
  [[nodiscard]] double parameters() const;
  [[nodiscard]] double active_parameters() const;

  /// Counts the forward and backward FLOPs as PaLM's MFU does, with no recomputation and no credit
  /// for the causal mask.
  [[nodiscard]] double flops_per_token(int sequence) const;
};

inline constexpr int kMaxDimension = 1 << 22;
inline constexpr int kMaxLayers = 4096;

std::span<const Model> known_models();

/// Returns the number of layers in each chunk. They are equal if the layers divide evenly.
/// Otherwise the last chunk, which has the output layer, gets fewer, and so does the first.
std::vector<int> split_layers(const Model& model, int chunks);

}  // namespace sennit::training
