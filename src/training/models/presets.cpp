#include <algorithm>
#include <array>

#include "training/model.h"

namespace sennit::training {
namespace {

Attention grouped_query(int heads, int kv_heads = 8, int head_dim = 128) {
  return {heads, kv_heads, head_dim, head_dim};
}

Model uniform(Model model, int layers, const Attention& attention, int ffn) {
  model.set_layers(std::vector<Layer>(layers, {attention, {}, ffn, model.experts.has_value()}));
  return model;
}

Model mixture(std::string name, int hidden, int vocabulary, Experts experts) {
  return {.name = std::move(name), .hidden = hidden, .vocabulary = vocabulary, .experts = experts};
}

Model deepseek_like(Model model, int heads, int dense_layers, int prediction_layers) {
  Attention attention{heads, heads, 192, 128};
  attention.query_rank = 1536;
  attention.latent = LatentAttention{.kv_rank = 512, .rope_dim = 64};
  std::vector<Layer> stack(61, {attention, {}, 2048, true});
  std::fill_n(stack.begin(), dense_layers, Layer{attention, {}, 18432});
  model.prediction_layers = prediction_layers;
  model.set_layers(stack);
  return model;
}

Model gpt_oss_120b() {
  Model model = mixture("gpt-oss-120b", 2880, 201088, {128, 4, 2880});
  std::vector<Layer> stack(36, {grouped_query(64, 8, 64), {}, 0, true});
  for (std::size_t layer = 0; layer < stack.size(); layer += 2) {
    stack[layer].attention->reach.window = 128;
  }
  model.set_layers(stack);
  return model;
}

}  // namespace

std::span<const Model> known_models() {
  static const std::array models = {
      uniform({"llama3.1-8b", 4096, 128256}, 32, grouped_query(32), 14336),
      uniform({"llama3.1-70b", 8192, 128256}, 80, grouped_query(64), 28672),
      uniform({"llama3.1-405b", 16384, 128256}, 126, grouped_query(128), 53248),
      uniform(
          {.name = "gpt3-175b", .hidden = 12288, .vocabulary = 51200, .gated = false, .tied = true},
          96, grouped_query(96, 96), 49152),
      uniform({.name = "nemotron4-15b", .hidden = 6144, .vocabulary = 256000, .gated = false}, 32,
              grouped_query(48), 24576),
      uniform(mixture("mixtral-8x7b", 4096, 32000, {8, 2, 14336}), 32, grouped_query(32), 0),
      uniform(mixture("mixtral-8x22b", 6144, 32000, {8, 2, 16384}), 56, grouped_query(48), 0),
      uniform(mixture("qwen3-30b-a3b", 2048, 151936, {128, 8, 768}), 48, grouped_query(32, 4), 0),
      uniform(mixture("qwen3-235b-a22b", 4096, 151936, {128, 8, 1536}), 94, grouped_query(64, 4),
              0),
      deepseek_like(mixture("deepseek-v3", 7168, 129280, {256, 8, 2048, 4}), 128, 3, 1),
      deepseek_like(mixture("kimi-k2", 7168, 163840, {384, 8, 2048}), 64, 1, 0),
      gpt_oss_120b()};
  return models;
}

}  // namespace sennit::training
