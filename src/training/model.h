#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sennit::training {

/// Multi-head latent attention (MLA) makes its keys and values through a low rank, as in DeepSeek.
struct LatentAttention {
  int kv_rank = 0;
  int rope_dim = 0;  // The part of a head's width that all heads' keys share.

  bool operator==(const LatentAttention&) const = default;
};

/// Which of the earlier tokens a query attends to. If all are 0, it attends to every one.
struct Reach {
  int window = 0;       // The latest tokens.
  int chunk = 0;        // The tokens of its own block of this length.
  int stride = 0;       // Beyond the window, one token in this many.
  int compression = 0;  // Beside the window, one key that is made from every this many tokens.
  int top_keys = 0;     // The most keys, compressed or not, that an indexer picks.

  bool operator==(const Reach&) const = default;
};

/// A sigmoid gate on attention's output, with one value for each head or for each element.
enum class OutputGate : std::uint8_t { kNone, kHead, kElement };

/// What a layer projects for its keys and values: both, one tensor that serves as both, or neither,
/// because it reads an earlier layer's.
enum class KeysAndValues : std::uint8_t { kSeparate, kSame, kReused };

/// Softmax attention.
struct Attention {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;  // The width of one head's query or key.
  int value_dim = 0;
  Reach reach;
  int query_rank = 0;  // If it is 0, queries are projected directly.
  std::optional<LatentAttention> latent;
  int output_rank = 0;  // That of each group of heads. If it is 0, outputs are projected directly.
  int output_groups = 1;
  int index_heads = 0;  // If it is 0, a sparse layer takes the keys that an earlier one picked.
  int index_dim = 0;
  OutputGate gate = OutputGate::kNone;
  KeysAndValues keys_and_values = KeysAndValues::kSeparate;

  bool operator==(const Attention&) const = default;
};

/// A mixer that carries a state of fixed size along the sequence. Each head's state is a matrix of
/// `state` by `head_dim`.
struct Recurrence {
  enum class Kind : std::uint8_t { kLinear, kDelta, kMamba, kMamba2, kConvolution };

  Kind kind = Kind::kLinear;
  int heads = 0;
  int head_dim = 0;
  int groups = 0;  // The heads of queries and keys, which state-space models call C and B.
  int state = 0;   // The width of a query or key.
  int taps = 0;    // The length of the short convolution, if there is one.
  int rank = 0;    // That of Mamba's time step, or of the gates in Kimi's delta attention.

  bool operator==(const Recurrence&) const = default;
};

/// A layer may lack any of its parts. If it has both mixers, they run side by side.
struct Layer {
  std::optional<Attention> attention;
  std::optional<Recurrence> recurrence;
  int ffn = 0;  // The width of the dense MLP, or of all shared experts together.
  bool has_experts = false;

  bool operator==(const Layer&) const = default;
};

/// The routed experts of each layer that has any.
struct Experts {
  int count = 0;
  int top_k = 0;
  int ffn = 0;
  int top_groups = 0;  // The most groups of experts that a token may visit; 0 is any.
  int latent = 0;      // The width that tokens are projected to for the experts; 0 is none.

  bool operator==(const Experts&) const = default;
};

/// A decoder-only language model. Counts of parameters leave out norms, biases and the filters of
/// short convolutions.
struct Model {
  std::string name;
  int hidden = 0;
  int vocabulary = 0;
  bool gated = true;  // A gated MLP, such as SwiGLU, has three matrices and not two.
  bool tied = false;  // The output layer is the embedding.
  std::optional<Experts> experts;
  /// Multi-token prediction (MTP) layers follow the last layer, and each runs the output layer too.
  int prediction_layers = 0;
  int positions = 0;        // The rows of a learned embedding of positions.
  int streams = 1;          // Hyper-connections carry this many residual streams between layers.
  int layer_embedding = 0;  // The width of an embedding that each layer has for itself.

  // set_layers() fills these three.
  int layers = 0;
  std::vector<Layer> kinds;
  std::vector<int> layer_kinds;  // One more entry, after the last layer's, is for MTP.

  /// An MTP layer joins the model's last attention to its last MLP.
  void set_layers(std::span<const Layer> stack);

  /// Returns an index into `kinds`. Layers of one kind cost the same. Here and below, layers from
  /// `layers` on are the MTP layers.
  [[nodiscard]] int kind_of(int layer) const {
    return layer_kinds[layer < layers ? layer : layers];
  }
  [[nodiscard]] bool has_experts(int layer) const { return kinds[kind_of(layer)].has_experts; }
  /// Returns the greatest number that divides the heads of every layer.
  [[nodiscard]] int common_heads() const;

  [[nodiscard]] double embedding_parameters() const;
  /// Counts a layer's parameters, apart from its routed experts.
  [[nodiscard]] double dense_parameters(int layer) const;
  [[nodiscard]] double expert_parameters(int layer) const;
  /// Counts the parameters of a layer, less the experts that a token does not visit.
  [[nodiscard]] double active_parameters(int layer) const;

  /// These two count the whole model without its prediction layers, as model cards do.
  [[nodiscard]] double parameters() const;
  [[nodiscard]] double active_parameters() const;

  /// Counts the forward and backward FLOPs as PaLM's MFU does, with no recomputation and no credit
  /// for the causal mask. Each query is charged for the most keys that any query may see.
  [[nodiscard]] double flops_per_token(int sequence) const;

  bool operator==(const Model&) const = default;
};

inline constexpr int kMaxDimension = 1 << 22;
inline constexpr int kMaxLayers = 4096;

std::span<const Model> known_models();

}  // namespace sennit::training
