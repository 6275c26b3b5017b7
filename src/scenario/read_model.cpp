#include "scenario/read_model.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/strings.h"
#include "scenario/json.h"
#include "scenario/readers.h"
#include "training/config_file.h"

namespace sennit::scenario {
namespace {

using training::kMaxDimension;
using training::Model;

constexpr Key::Integer kDimension{1, kMaxDimension};
constexpr Key::Integer kDimensionOrNone{0, kMaxDimension, 0};

constexpr std::array kExpertKeys = {
    Key{"count", Key::Integer{2, kMaxDimension}, "The routed experts of a layer."},
    Key{"top_k", kDimension, "How many of them a token visits."},
    Key{"ffn", kDimension, "The inner width of one expert."}.by_default("the model's `ffn`"),
    Key{"shared_ffn", kDimensionOrNone, "The inner width of the shared experts together."},
    Key{"top_groups", kDimensionOrNone,
        "The most groups of experts that a token visits, or 0 for any."},
    Key{"dense_layers", Key::Integer{0, training::kMaxLayers - 1, 0},
        "How many of the first layers have no experts."},
};

constexpr std::array kLatentKeys = {
    Key{"query_rank", kDimensionOrNone, "The rank of the queries' projection, or 0 for none."},
    Key{"kv_rank", kDimension, "The rank of the keys' and values' projection."},
    Key{"rope_dim", Key::Integer{0, kMaxDimension},
        "The part of `head_dim` that carries positions."},
    Key{"value_dim", kDimension, "The width of one head's values."},
};

constexpr std::array kModelKeys = {
    Key{"layers", Key::Integer{1, training::kMaxLayers}, "The transformer's layers."},
    Key{"hidden", kDimension, "The width of the residual stream."},
    Key{"heads", kDimension, "The attention heads."},
    Key{"kv_heads", kDimension, "The key-value heads, for grouped-query attention."}.by_default(
        "`heads`"),
    Key{"head_dim", kDimension, "The width of one head."}.by_default("`hidden / heads`"),
    Key{"ffn", kDimension, "The inner width of the MLP. A gated one must state it."}.by_default(
        "`4 x hidden`"),
    Key{"vocabulary", kDimension, "The number of tokens."},
    Key{"gated", Key::Flag{true}, "A gated MLP has three matrices."},
    Key{"tied", Key::Flag{false}, "The output layer is the embedding."},
    Key{"prediction_layers", Key::Integer{0, 64, 0},
        "Layers for multi-token prediction, which run on the last stage."},
    Key{"experts", table_of(kExpertKeys), "A mixture of experts in place of the MLP."},
    Key{"latent", table_of(kLatentKeys), "Multi-head latent attention."},
};

constexpr double kMaxParameters = 1e14;

Model read_dimensions(Section& section) {
  std::vector<training::Layer> stack(section.integer("layers"));
  Model model{.name = "model", .hidden = section.integer("hidden")};
  training::Attention attention{.heads = section.integer("heads")};
  attention.kv_heads = attention.heads;
  if (!section.has("latent")) {
    attention.kv_heads = section.integer("kv_heads", {.fallback = attention.heads});
  }
  if (attention.heads % attention.kv_heads != 0) {
    section.refuse("kv_heads", fmt::format("does not divide the {} heads", attention.heads));
  }
  if (!section.has("head_dim") && model.hidden % attention.heads != 0) {
    section.refuse("heads", fmt::format("does not divide hidden = {}; add head_dim", model.hidden));
  }
  attention.head_dim = section.integer("head_dim", {.fallback = model.hidden / attention.heads});
  attention.value_dim = attention.head_dim;
  model.gated = section.flag("gated");
  const int ffn = section.integer(
      "ffn", {.fallback = model.gated ? std::nullopt : std::optional(4 * model.hidden)});
  model.vocabulary = section.integer("vocabulary");
  model.tied = section.flag("tied");
  model.prediction_layers = section.integer("prediction_layers");
  for (training::Layer& layer : stack) layer.ffn = ffn;
  if (section.has("experts")) {
    Section& experts = section.table("experts");
    const int count = experts.integer("count");
    model.experts = {count, experts.integer("top_k", {.max = count}),
                     experts.integer("ffn", {.fallback = ffn})};
    const training::Layer sparse{.ffn = experts.integer("shared_ffn"), .has_experts = true};
    model.experts->top_groups = experts.integer("top_groups", {.max = count});
    const int dense = experts.integer("dense_layers", {.max = static_cast<int>(stack.size()) - 1});
    std::fill(stack.begin() + dense, stack.end(), sparse);
  }
  if (section.has("latent")) {
    Section& latent = section.table("latent");
    attention.query_rank = latent.integer("query_rank");
    attention.latent = {latent.integer("kv_rank"),
                        latent.integer("rope_dim", {.max = attention.head_dim - 1})};
    attention.value_dim = latent.integer("value_dim");
  }
  for (training::Layer& layer : stack) layer.attention = attention;
  model.set_layers(stack);
  section.refuse_unread("to latent attention");
  return model;
}

Model read_named_model(Section& job) {
  const auto known = training::known_models();
  if (!job.has("model")) {
    job.refuse("model", fmt::format(R"(is missing; add model = "{}", or the path of a config.json)",
                                    known.front().name));
  }
  const std::string name = lower_case(job.text("model"));
  if (const auto found = std::ranges::find(known, name, &Model::name); found != known.end()) {
    return *found;
  }
  std::error_code unreadable;
  const bool is_path = name.find('/') != name.npos && exists(job.location_of("model"), unreadable);
  if (!is_path && !name.ends_with(".json")) {
    job.refuse("model", fmt::format("is neither a .json file nor a built-in model; {}",
                                    suggest(name, names_of(known, &Model::name))));
  }
  return training::read_config(parse_json(job.file("model")), job.findings().warnings);
}

}  // namespace

Key model_key() {
  return Key{"model", table_of(kModelKeys),
             "The name of a built-in model, the path of a Hugging Face `config.json`, or a table "
             "of dimensions."}
      .or_text();
}

Model read_model(Section& job) {
  Model model =
      job.has_table("model") ? read_dimensions(job.table("model")) : read_named_model(job);
  if (model.parameters() > kMaxParameters) {
    job.refuse("model", fmt::format("has {:.3g} parameters, and the limit is {:g}; check its sizes",
                                    model.parameters(), kMaxParameters));
  }
  return model;
}

}  // namespace sennit::scenario
