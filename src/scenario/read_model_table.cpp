#include "scenario/read_model_table.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "scenario/readers.h"

namespace sennit::scenario {
namespace {

using training::kMaxDimension;

constexpr Key::Integer kDimension{1, kMaxDimension};
constexpr Key::Integer kDimensionOrNone{0, kMaxDimension, 0};

// The last three lists are in the order of their enums.
constexpr auto kMixerNames = words({"attention", "recurrence", "both", "none"});
constexpr auto kRecurrenceNames = words({"linear", "delta", "mamba", "mamba2", "convolution"});
constexpr auto kOutputGateNames = words({"none", "head", "element"});
constexpr auto kKeysAndValuesNames = words({"separate", "same", "reused"});

constexpr std::array kExpertKeys = {
    Key{"count", Key::Integer{2, kMaxDimension}, "The routed experts of a layer."},
    Key{"top_k", kDimension, "How many of them a token visits."},
    Key{"ffn", kDimension, "The inner width of one expert."}.by_default("the model's `ffn`"),
    Key{"shared_ffn", kDimensionOrNone, "The inner width of the shared experts together."},
    Key{"top_groups", kDimensionOrNone,
        "The most groups of experts that a token visits, or 0 for any."},
    Key{"dense_layers", Key::Integer{0, training::kMaxLayers - 1, 0},
        "How many of the first layers have no experts."},
    Key{"latent", kDimensionOrNone,
        "The width that tokens are projected to for the routed experts, or 0 for none."},
};

constexpr std::array kLatentKeys = {
    Key{"query_rank", kDimensionOrNone, "The rank of the queries' projection, or 0 for none."},
    Key{"kv_rank", kDimension, "The rank of the keys' and values' projection."},
    Key{"rope_dim", Key::Integer{0, kMaxDimension},
        "The part of `head_dim` that carries positions."},
    Key{"value_dim", kDimension, "The width of one head's values."},
};

constexpr std::array kIndexerKeys = {
    Key{"top_keys", kDimension, "The most keys that it picks for a query."},
    Key{"heads", Key::Integer{0, kMaxDimension},
        "Its heads, or 0 if the layer takes the keys that an earlier one picked."},
    Key{"head_dim", kDimension, "The width of one of them."},
};

constexpr std::array kRecurrenceKeys = {
    Key{"kind", Key::Choice{kRecurrenceNames},
        "Linear attention, the gated delta rule, a state-space layer, or a gated short "
        "convolution."},
    Key{"heads", kDimension, "The heads of values, or the channels of `mamba` and `convolution`."},
    Key{"head_dim", kDimension, "The width of one head's values."},
    Key{"groups", kDimension, "The heads of queries and keys, which are Mamba-2's groups."}
        .by_default("`heads`"),
    Key{"state", kDimension, "The width of a key, which is Mamba's state size."},
    Key{"taps", kDimensionOrNone, "The length of the short convolution, or 0 for none."},
    Key{"rank", kDimensionOrNone,
        "The rank of `mamba`'s time step, which it must state, or of `delta`'s gates if they have "
        "one."},
};

constexpr std::array kLayerKeys = {
    Key{"heads", kDimension, "The attention heads."},
    Key{"kv_heads", kDimension, "The key-value heads, for grouped-query attention."}.by_default(
        "`heads`"),
    Key{"head_dim", kDimension, "The width of one head."}.by_default("`hidden / heads`"),
    Key{"ffn", Key::Integer{0, kMaxDimension},
        "The inner width of the dense MLP, or 0 for none. A gated one must state it."}
        .by_default("`4 x hidden`"),
    Key{"latent", table_of(kLatentKeys), "Multi-head latent attention."},
    Key{"value_dim", kDimension, "The width of one head's values."}.by_default("`head_dim`"),
    Key{"window", kDimensionOrNone,
        "A query sees only this many of the latest tokens, or 0 for all."},
    Key{"chunk", kDimensionOrNone,
        "A query sees only its own block of this many tokens, or 0 for all."},
    Key{"stride", kDimensionOrNone, "Beyond the window, a query sees one token in this many."},
    Key{"compression", kDimensionOrNone,
        "Beside the window, a query sees one key made from every this many tokens."},
    Key{"indexer", table_of(kIndexerKeys), "Sparse attention, to the keys that an indexer picks."},
    Key{"query_rank", kDimensionOrNone, "The rank of the queries' projection, or 0 for none."},
    Key{"output_rank", kDimensionOrNone,
        "The rank of each group's output projection, or 0 for none."},
    Key{"output_groups", Key::Integer{1, kMaxDimension, 1},
        "The groups of heads for `output_rank`."},
    Key{"output_gate", Key::Choice{kOutputGateNames, "none"},
        "A gate on attention's output, with a value for each head or each element."},
    Key{"keys_and_values", Key::Choice{kKeysAndValuesNames, "separate"},
        "Whether they have a projection each, share one, or are an earlier layer's."},
    Key{"mixer", Key::Choice{kMixerNames}, "What mixes the layer's tokens."}.by_default(
        "`recurrence` if this table has one, and otherwise `attention`"),
    Key{"recurrence", table_of(kRecurrenceKeys), "A mixer that carries a state of fixed size."},
    Key{"routed", Key::Flag{}, "The layer has the model's `experts` in place of the dense MLP."}
        .by_default("true if there are any"),
};

constexpr auto kModelKeys = concat(
    std::array{
        Key{"layers", Key::Integer{1, training::kMaxLayers}, "The model's layers."},
        Key{"hidden", kDimension, "The width of the residual stream."},
        Key{"vocabulary", kDimension, "The number of tokens."},
        Key{"gated", Key::Flag{true}, "A gated MLP has three matrices."},
        Key{"tied", Key::Flag{false}, "The output layer is the embedding."},
        Key{"prediction_layers", Key::Integer{0, 64, 0},
            "Layers for multi-token prediction, which run on the last stage."},
        Key{"positions", kDimensionOrNone, "The rows of a learned embedding of positions."},
        Key{"streams", Key::Integer{1, 64, 1}, "The residual streams of hyper-connections."},
        Key{"layer_embedding", kDimensionOrNone,
            "The width of an embedding that each layer has for itself."},
        Key{"experts", table_of(kExpertKeys), "A mixture of experts in place of the MLP."},
        Key{"kinds", table_of(kLayerKeys),
            "The kinds of layer, if they differ. Each takes from the model the keys that it lacks."}
            .list(),
        Key{"pattern", Key::Integer{0, training::kMaxLayers - 1},
            "Each layer's place in `kinds`, from 0. A list shorter than the model repeats."}
            .list()
            .by_default("each kind in turn"),
    },
    kLayerKeys);

/// The keys of one kind of layer, over those of the model. Defaults are resolved into the kind's
/// own table, since they may differ from kind to kind.
class LayerReader {
 public:
  LayerReader(Section& kind, Section& model, const training::Model& outline)
      : kind_(kind), model_(model), outline_(outline) {}

  /// Leaves `ffn` at 0, since a routed kind is dense in the model's first layers.
  training::Layer layer() {
    const std::string_view mixer = kMixerNames[owner("mixer").choice(
        "mixer", kind_.has("recurrence") ? "recurrence" : "attention")];
    training::Layer layer;
    if (mixer == "attention" || mixer == "both") layer.attention = attention();
    if (mixer == "recurrence" || mixer == "both") layer.recurrence = recurrence();
    if (mixer == "none" && (outline_.streams > 1 || outline_.layer_embedding > 0)) {
      owner("mixer").refuse("mixer", "is not simulated with streams or layer_embedding");
    }
    layer.has_experts = outline_.experts && owner("routed").flag("routed", true);
    return layer;
  }

  int ffn() {
    if (outline_.gated && !owner("ffn").has("ffn")) {
      owner("ffn").refuse("ffn",
                          "is missing; add the inner width of the gated MLP, as ffn = 14336");
    }
    return owner("ffn").integer(
        "ffn", {.fallback = outline_.gated ? std::nullopt : std::optional(4 * outline_.hidden)});
  }

 private:
  [[nodiscard]] bool has(std::string_view key) const { return kind_.has(key) || model_.has(key); }
  Section& owner(std::string_view key) {
    return kind_.has(key) || !model_.has(key) ? kind_ : model_;
  }
  int integer(std::string_view key, Derived<int> derived = {}) {
    return owner(key).integer(key, derived);
  }
  /// Keeps a rare key out of the resolved scenario, unless it is stated.
  int integer_or_zero(std::string_view key) { return has(key) ? integer(key) : 0; }
  template <class Enum>
  Enum choice_or_first(std::string_view key) {
    return static_cast<Enum>(has(key) ? owner(key).choice(key) : 0);
  }

  training::Attention attention() {
    training::Attention attention{.heads = integer("heads")};
    if (!has("head_dim") && outline_.hidden % attention.heads != 0) {
      owner("heads").refuse(
          "heads", fmt::format("does not divide hidden = {}; add head_dim", outline_.hidden));
    }
    attention.head_dim = integer("head_dim", {.fallback = outline_.hidden / attention.heads});
    if (has("latent")) {
      read_latent(owner("latent").table("latent"), attention);
    } else {
      read_plain(attention);
    }
    attention.output_rank = integer_or_zero("output_rank");
    if (attention.output_rank > 0) attention.output_groups = integer("output_groups");
    attention.gate = choice_or_first<training::OutputGate>("output_gate");
    read_reach(attention);
    return attention;
  }

  static void read_latent(Section& latent, training::Attention& attention) {
    attention.kv_heads = attention.heads;
    attention.query_rank = latent.integer("query_rank");
    attention.latent = {latent.integer("kv_rank"),
                        latent.integer("rope_dim", {.max = attention.head_dim - 1})};
    attention.value_dim = latent.integer("value_dim");
  }

  void read_plain(training::Attention& attention) {
    attention.kv_heads = integer("kv_heads", {.fallback = attention.heads});
    if (attention.heads % attention.kv_heads != 0) {
      owner("kv_heads")
          .refuse("kv_heads", fmt::format("does not divide the {} heads", attention.heads));
    }
    attention.value_dim = has("value_dim") ? integer("value_dim") : attention.head_dim;
    attention.query_rank = integer_or_zero("query_rank");
    attention.keys_and_values = choice_or_first<training::KeysAndValues>("keys_and_values");
  }

  /// A key that cannot go with an earlier one is left unread, and so is refused.
  void read_reach(training::Attention& attention) {
    training::Reach& reach = attention.reach;
    reach.window = integer_or_zero("window");
    if (reach.window == 0) reach.chunk = integer_or_zero("chunk");
    if (reach.chunk > 0) return;
    reach.compression = integer_or_zero("compression");
    if (reach.compression == 0 && reach.window > 0) {
      reach.stride = integer_or_zero("stride");
      return;
    }
    if (!has("indexer")) return;
    Section& indexer = owner("indexer").table("indexer");
    reach.top_keys = indexer.integer("top_keys");
    attention.index_heads = indexer.integer("heads");
    if (attention.index_heads > 0) attention.index_dim = indexer.integer("head_dim");
    indexer.refuse_unread("to an indexer with no heads");
  }

  training::Recurrence recurrence() {
    using enum training::Recurrence::Kind;
    Section& section = owner("recurrence").table("recurrence");
    training::Recurrence mixer{static_cast<training::Recurrence::Kind>(section.choice("kind"))};
    mixer.heads = section.integer("heads");
    const bool has_heads = mixer.kind != kMamba && mixer.kind != kConvolution;
    mixer.head_dim = has_heads ? section.integer("head_dim") : 1;
    mixer.groups = has_heads ? section.integer("groups", {.fallback = mixer.heads}) : mixer.heads;
    if (mixer.heads % mixer.groups != 0) {
      section.refuse("groups", fmt::format("does not divide the {} heads", mixer.heads));
    }
    if (mixer.kind != kConvolution) mixer.state = section.integer("state");
    mixer.taps = section.integer("taps");
    if (mixer.kind == kDelta || mixer.kind == kMamba) mixer.rank = section.integer("rank");
    if (mixer.kind == kMamba && mixer.rank == 0) {
      section.refuse("rank", "is too small for mamba; write its time step's, such as hidden / 16");
    }
    section.refuse_unread("to this kind of recurrence");
    return mixer;
  }

  Section& kind_;
  Section& model_;
  const training::Model& outline_;
};

training::Experts read_experts(Section& section, Section& model, const training::Model& outline) {
  training::Experts experts{.count = section.integer("count")};
  experts.top_k = section.integer("top_k", {.max = experts.count});
  std::optional<int> ffn;
  if (model.has("ffn") || (!outline.gated && !section.has("ffn"))) {
    ffn = LayerReader(model, model, outline).ffn();
  }
  experts.ffn = section.integer("ffn", {.fallback = ffn == 0 ? std::nullopt : ffn});
  experts.top_groups = section.integer("top_groups", {.max = experts.count});
  if (section.has("latent")) experts.latent = section.integer("latent");
  return experts;
}

std::vector<int> read_layer_pattern(Section& section, int kinds, int layers) {
  std::vector<int> pattern(kinds);
  std::iota(pattern.begin(), pattern.end(), 0);
  if (section.has("pattern")) pattern = section.integers("pattern", {.max = kinds - 1});
  if (std::ssize(pattern) > layers) {
    section.refuse(section.has("pattern") ? "pattern" : "kinds",
                   fmt::format("is longer than the model's {} layers", layers));
  }
  for (int kind = 0; kind < kinds; ++kind) {
    if (std::ranges::count(pattern, kind) > 0) continue;
    section.refuse("pattern", fmt::format("leaves out kind {}; use it, or remove it", kind));
  }
  return pattern;
}

}  // namespace

Keys model_table_keys() { return kModelKeys; }

training::Model read_model_table(Section& section) {
  const int layers = section.integer("layers");
  training::Model model{.name = "model",
                        .hidden = section.integer("hidden"),
                        .vocabulary = section.integer("vocabulary"),
                        .gated = section.flag("gated"),
                        .tied = section.flag("tied"),
                        .prediction_layers = section.integer("prediction_layers")};
  if (section.has("positions")) model.positions = section.integer("positions");
  if (section.has("streams")) model.streams = section.integer("streams");
  if (section.has("layer_embedding")) model.layer_embedding = section.integer("layer_embedding");
  int shared_ffn = 0;
  int dense_layers = 0;
  if (section.has("experts")) {
    Section& experts = section.table("experts");
    model.experts = read_experts(experts, section, model);
    shared_ffn = experts.integer("shared_ffn");
    dense_layers = experts.integer("dense_layers", {.max = layers - 1});
  }

  std::vector<Section> kinds;
  if (section.has("kinds")) kinds = section.tables("kinds");
  std::vector<LayerReader> readers;
  readers.reserve(kinds.size());
  for (Section& kind : kinds) readers.emplace_back(kind, section, model);
  if (kinds.empty()) readers.emplace_back(section, section, model);
  std::vector<training::Layer> shapes(readers.size());
  std::ranges::transform(readers, shapes.begin(), &LayerReader::layer);

  const std::vector<int> pattern =
      read_layer_pattern(section, static_cast<int>(readers.size()), layers);
  std::vector<training::Layer> stack(layers);
  for (int index = 0; index < layers; ++index) {
    const int kind = pattern[index % pattern.size()];
    training::Layer& layer = stack[index] = shapes[kind];
    layer.has_experts = layer.has_experts && index >= dense_layers;
    layer.ffn = layer.has_experts ? shared_ffn : readers[kind].ffn();
  }
  if (model.experts && std::ranges::none_of(stack, &training::Layer::has_experts)) {
    section.refuse("experts", "is in no layer; remove it, or write routed = true in a kind");
  }
  model.set_layers(stack);
  for (const Section& kind : kinds) kind.refuse_unread("to this kind of layer");
  section.refuse_unread("to this model's layers");
  return model;
}

}  // namespace sennit::scenario
