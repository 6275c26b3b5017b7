#include "scenario/read_model.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "core/strings.h"
#include "scenario/json.h"
#include "scenario/readers.h"
#include "training/config_file.h"

namespace sennit::scenario {
namespace {

using training::kLargestDimension;
using training::Model;

constexpr auto kModelKeys =
    words({"layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "vocabulary", "gated",
           "tied", "prediction_layers", "experts", "latent"});
constexpr auto kExpertKeys =
    words({"count", "top_k", "ffn", "shared_ffn", "top_groups", "dense_layers"});
constexpr auto kLatentKeys = words({"query_rank", "kv_rank", "rope_dim", "value_dim"});
constexpr Bounds<int> kDimension{1, kLargestDimension};
constexpr Bounds<int> kDimensionOrNone{0, kLargestDimension};
constexpr double kMaxParameters = 1e14;

training::Experts read_experts(Section section, const Model& model) {
  training::Experts experts{.count = section.integer("count", {2, kLargestDimension})};
  experts.top_k = section.integer("top_k", {1, experts.count});
  experts.ffn = section.integer("ffn", kDimension, model.ffn);
  experts.shared_ffn = section.integer("shared_ffn", kDimensionOrNone, 0);
  experts.top_groups = section.integer("top_groups", {0, experts.count}, 0);
  experts.dense_layers.resize(section.integer("dense_layers", {0, model.layers - 1}, 0));
  std::iota(experts.dense_layers.begin(), experts.dense_layers.end(), 0);
  return experts;
}

Model read_dimensions(Section section) {
  Model model{.name = "model",
              .layers = section.integer("layers", {1, training::kMaxLayers}),
              .hidden = section.integer("hidden", kDimension),
              .heads = section.integer("heads", kDimension)};
  model.kv_heads = model.heads;
  if (!section.has("latent")) model.kv_heads = section.integer("kv_heads", kDimension, model.heads);
  if (model.heads % model.kv_heads != 0) {
    section.refuse("kv_heads", fmt::format("does not divide the {} heads", model.heads));
  }
  if (!section.has("head_dim") && model.hidden % model.heads != 0) {
    section.refuse("heads", fmt::format("does not divide hidden = {}; add head_dim", model.hidden));
  }
  model.head_dim = section.integer("head_dim", kDimension, model.hidden / model.heads);
  model.gated = section.flag("gated", true);
  model.ffn = section.integer("ffn", kDimension,
                              model.gated ? std::nullopt : std::optional(4 * model.hidden));
  model.vocabulary = section.integer("vocabulary", kDimension);
  model.tied = section.flag("tied", false);
  model.prediction_layers = section.integer("prediction_layers", {0, 64}, 0);
  if (section.has("experts")) {
    model.experts = read_experts(section.section("experts", kExpertKeys), model);
  }
  if (section.has("latent")) {
    Section latent = section.section("latent", kLatentKeys);
    model.latent = {latent.integer("query_rank", kDimensionOrNone, 0),
                    latent.integer("kv_rank", kDimension),
                    latent.integer("rope_dim", {0, model.head_dim - 1}),
                    latent.integer("value_dim", kDimension)};
  }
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
    std::vector<std::string_view> names(known.size());
    std::ranges::transform(known, names.begin(), &Model::name);
    job.refuse("model", fmt::format("is neither a .json file nor a built-in model; {}",
                                    suggest(name, names)));
  }
  return training::read_config(parse_json(job.file("model")), job.findings().warnings);
}

}  // namespace

Model read_model(Section& job) {
  Model model = job.has_table("model") ? read_dimensions(job.section("model", kModelKeys))
                                       : read_named_model(job);
  if (model.parameters() > kMaxParameters) {
    job.refuse("model", fmt::format("has {:.3g} parameters, and the limit is {:g}; check its sizes",
                                    model.parameters(), kMaxParameters));
  }
  return model;
}

}  // namespace sennit::scenario
