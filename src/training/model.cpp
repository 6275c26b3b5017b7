#include "training/model.h"

#include <algorithm>
#include <array>

namespace sennit::training {
namespace {

Model llama_like(std::string name, int layers, int hidden, int heads, int ffn, int vocabulary) {
  return {std::move(name), layers, hidden, heads, 8, 128, ffn, vocabulary};
}

Model mixtral(std::string name, int layers, int hidden, int heads, int ffn, int vocabulary) {
  Model model = llama_like(std::move(name), layers, hidden, heads, ffn, vocabulary);
  model.experts = {.count = 8, .top_k = 2, .ffn = ffn};
  return model;
}

Model ungated(Model model) {
  model.gated = false;
  return model;
}

}  // namespace

bool Model::has_experts(int layer) const {
  return experts && !std::ranges::binary_search(experts->dense_layers, layer);
}

double Model::attention_parameters() const {
  const double width = hidden;
  const double queries = 1.0 * heads * head_dim;
  if (!latent) return 2 * width * (queries + 1.0 * kv_heads * head_dim);
  const auto [query_rank, kv_rank, rope_dim, value] = *latent;
  return (query_rank > 0 ? query_rank * (width + queries) : width * queries) +
         width * (kv_rank + rope_dim) + 1.0 * kv_rank * heads * (head_dim - rope_dim + value) +
         width * heads * value;
}

double Model::mlp_parameters(int width) const { return (gated ? 3.0 : 2.0) * hidden * width; }

double Model::embedding_parameters() const { return 1.0 * vocabulary * hidden; }

double Model::dense_parameters(int layer) const {
  if (!has_experts(layer)) return attention_parameters() + mlp_parameters(ffn);
  const double router = 1.0 * hidden * experts->count;
  return attention_parameters() + mlp_parameters(experts->shared_ffn) + router;
}

double Model::expert_parameters(int layer) const {
  return has_experts(layer) ? experts->count * mlp_parameters(experts->ffn) : 0;
}

double Model::active_parameters(int layer) const {
  return dense_parameters(layer) +
         (has_experts(layer) ? experts->top_k * mlp_parameters(experts->ffn) : 0);
}

double Model::parameters() const {
  double sum = embedding_parameters() * (tied ? 1 : 2);
  for (int layer = 0; layer < layers; ++layer) {
    sum += dense_parameters(layer) + expert_parameters(layer);
  }
  return sum;
}

double Model::active_parameters() const {
  double sum = embedding_parameters() * (tied ? 1 : 2);
  for (int layer = 0; layer < layers; ++layer) sum += active_parameters(layer);
  return sum;
}

double Model::flops_per_token(int sequence) const {
  double products = embedding_parameters() * (1 + prediction_layers);
  for (int layer = 0; layer < layers + prediction_layers; ++layer) {
    products += active_parameters(layer) + 1.0 * sequence * heads * (head_dim + value_dim());
  }
  return 6 * products;
}

std::span<const Model> known_models() {
  static const std::array models = {
      llama_like("llama3.1-8b", 32, 4096, 32, 14336, 128256),
      llama_like("llama3.1-70b", 80, 8192, 64, 28672, 128256),
      llama_like("llama3.1-405b", 126, 16384, 128, 53248, 128256),
      Model{.name = "gpt3-175b",
            .layers = 96,
            .hidden = 12288,
            .heads = 96,
            .kv_heads = 96,
            .head_dim = 128,
            .ffn = 49152,
            .vocabulary = 51200,
            .gated = false,
            .tied = true},
      ungated(llama_like("nemotron4-15b", 32, 6144, 48, 24576, 256000)),
      mixtral("mixtral-8x7b", 32, 4096, 32, 14336, 32000),
      mixtral("mixtral-8x22b", 56, 6144, 48, 16384, 32000),
      Model{.name = "qwen3-235b-a22b",
            .layers = 94,
            .hidden = 4096,
            .heads = 64,
            .kv_heads = 4,
            .head_dim = 128,
            .ffn = 12288,
            .vocabulary = 151936,
            .experts = Experts{.count = 128, .top_k = 8, .ffn = 1536}},
      Model{
          .name = "deepseek-v3",
          .layers = 61,
          .hidden = 7168,
          .heads = 128,
          .kv_heads = 128,
          .head_dim = 192,
          .ffn = 18432,
          .vocabulary = 129280,
          .latent =
              LatentAttention{.query_rank = 1536, .kv_rank = 512, .rope_dim = 64, .value_dim = 128},
          .experts = Experts{.count = 256,
                             .top_k = 8,
                             .ffn = 2048,
                             .shared_ffn = 2048,
                             .top_groups = 4,
                             .dense_layers = {0, 1, 2}},
          .prediction_layers = 1}};
  return models;
}

std::vector<int> split_layers(const Model& model, int chunks) {
  const bool is_even = model.layers % chunks == 0;
  std::vector<int> layers(chunks, is_even ? model.layers / chunks : 1);
  if (is_even) return layers;

  // Loads are measured in layers. The embedding costs little, so it only breaks ties.
  std::vector<double> loads(chunks, 1);
  loads.front() += 1e-3;
  loads.back() += model.prediction_layers + (1 + model.prediction_layers) *
                                                model.embedding_parameters() /
                                                model.active_parameters(model.layers - 1);
  for (int left = model.layers - chunks; left > 0; --left) {
    const auto lightest = std::ranges::min_element(loads);
    ++*lightest;
    ++layers[lightest - loads.begin()];
  }
  return layers;
}

}  // namespace sennit::training
