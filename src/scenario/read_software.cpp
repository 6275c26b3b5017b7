#include "scenario/read_software.h"

#include "core/strings.h"
#include "scenario/figures.h"
#include "scenario/presets.h"
#include "scenario/readers.h"

namespace sennit::scenario {
namespace {

using training::RunKind;
using training::Software;

constexpr std::string_view kByStack = "that of `stack`";

// Each is in the order of its enum.
constexpr auto kDispatches = words({"all-to-all", "deepep"});
constexpr auto kContextExchanges = words({"ring", "all-to-all"});

constexpr std::array kOverlapKeys = {
    Key{"tensor", Key::Number{0, 1},
        "The share of tensor-parallel time inside a node that hides behind its products."}
        .by_default("the stack's, or 0 without sequence parallelism"),
    Key{"context", Key::Flag{}, "Keys and values travel round their ring beside attention."}
        .by_default("the stack's, or false without a ring"),
    Key{"expert", Key::Flag{},
        "Two halves of a batch take turns, so that dispatch runs beside attention and combine "
        "beside the experts. Otherwise only shared experts run beside the dispatch."}
        .by_default("the stack's"),
    Key{"data", Key::Flag{}, "Buckets travel beside compute."}.by_default("the stack's"),
};

constexpr Key range_key(RunKind kind, std::string_view help) {
  return Key{training::kRunKindNames[static_cast<std::size_t>(kind)], Key::Number{0.01, 100}, help}
      .list()
      .by_default(kByStack);
}

constexpr std::array kErrorKeys = {
    range_key(RunKind::kDense, "For a model with no experts."),
    range_key(RunKind::kExperts, "For a mixture of experts."),
    range_key(RunKind::kTensorBetweenNodes,
              "For a layout whose tensor-parallel groups span nodes."),
    range_key(RunKind::kUnknown,
              "The least range for a job that names no stack, or a GPU with no measured steps."),
    range_key(RunKind::kCalibrated,
              "What `sennit calibrate` expects of an unknown stack, before it sees the runs."),
};

template <class Enum>
void read_enum(Section& section, std::string_view key, std::span<const std::string_view> names,
               Enum& value) {
  value = static_cast<Enum>(section.choice(key, names[static_cast<std::size_t>(value)]));
}

/// A result states every range, so one that a preset gives keeps that preset's basis.
void read_errors(Section& section, Software& software) {
  Software unknown = software;
  unknown.widen_ranges();
  for (std::size_t kind = 0; kind < software.errors.size(); ++kind) {
    const std::string_view key = training::kRunKindNames[kind];
    training::ErrorRange& range = software.errors[kind];
    if (!section.has(key)) {
      section.resolve(key, {Value::Array{{range.low}, {range.high}}});
      continue;
    }
    const std::vector<double> ends = section.numbers(key);
    if (ends.size() != 2 || ends[0] > ends[1]) {
      section.refuse(key, "is no range; write its low end and its high end, as [0.9, 1.15]");
    }
    if (ends == std::vector{range.low, range.high}) continue;
    range = unknown.errors[kind];
    if (ends == std::vector{range.low, range.high}) continue;
    range = {ends[0], ends[1], training::ErrorRange::Basis::kStated};
  }
}

/// `software` gives the defaults.
Software read_stack(Section& section, Software software) {
  software.name = lower_case(section.text("name", software.name));
  read_enum(section, "attention_kernel", kAttentionKernels, software.attention_kernel);
  software.fused_accumulation = section.flag("fused_accumulation", software.fused_accumulation);
  software.fp8_gather = section.flag("fp8_gather", software.fp8_gather);
  read_software_choices(section, software);
  software.recompute_modules = read_recompute_modules(section, software.recompute_modules);
  read_software_figures(section, software);
  read_errors(section.table("error"), software);
  return software;
}

}  // namespace

std::span<const std::string_view> stack_names() {
  static const std::vector<std::string_view> names = preset_names("software");
  return names;
}

std::array<Key, 6> software_choice_keys(std::string_view default_source) {
  return {
      Key{"sequence_parallel", Key::Flag{},
          "Tensor-parallel ranks split the norms and residuals by sequence."}
          .by_default(default_source),
      Key{"sharding", Key::Choice{kShardings},
          "`optimizer` is ZeRO-1, and `full` is ZeRO-3 or FSDP."}
          .by_default(default_source),
      Key{"overlap", table_of(kOverlapKeys), "Which communication runs beside compute."},
      Key{"dispatch", Key::Choice{kDispatches},
          "A token is sent once for each of its experts, or with `deepep` once for each node that "
          "holds any."}
          .by_default(default_source),
      Key{"context_exchange", Key::Choice{kContextExchanges},
          "Under context parallelism keys and values pass round a ring, or all-to-alls trade "
          "tokens "
          "for heads, as in Ulysses."}
          .by_default(default_source),
      Key{"recompute_modules", Key::Choice{training::kModuleNames},
          "What `recompute = \"selective\"` runs again. `norms` includes activation functions."}
          .or_list()
          .by_default(default_source),
  };
}

Keys software_keys() {
  static const std::vector<Key> keys = [] {
    std::vector<Key> all = {
        Key{"stack", Key::Choice{stack_names(), kDefaultStack},
            "A training stack, which gives the other keys their defaults. `sennit preset NAME` "
            "prints it."},
        Key{"name", Key::Text{}, "What a job's `software` calls it."}.by_default(kByStack),
        Key{"attention_kernel", Key::Choice{kAttentionKernels},
            "`unfused` passes scores through memory. `portable` is fused but written for an older "
            "GPU, as FlashAttention 2 is."}
            .by_default(kByStack),
        Key{"fused_accumulation", Key::Flag{},
            "The product that makes a weight's gradient also adds it to earlier micro-batches'."}
            .by_default(kByStack),
        Key{"fp8_gather", Key::Flag{},
            "Parameters and the inputs of products are gathered in the job's `dtype`."}
            .by_default(kByStack)};
    std::ranges::copy(software_choice_keys(kByStack), std::back_inserter(all));
    std::ranges::copy(software_figure_keys(), std::back_inserter(all));
    all.push_back(
        {"error", table_of(kErrorKeys),
         "Where 80% of measured steps fell, as `[low, high]` multiples of the prediction."});
    return all;
  }();
  return keys;
}

void read_software_choices(Section& section, Software& software) {
  software.sequence_parallel = section.flag("sequence_parallel", software.sequence_parallel);
  read_enum(section, "sharding", kShardings, software.sharding);
  read_enum(section, "dispatch", kDispatches, software.dispatch);
  read_enum(section, "context_exchange", kContextExchanges, software.context_exchange);
  const bool has_ring = software.context_exchange == training::ContextExchange::kRing;
  Section& overlap = section.table("overlap");
  // Only the all-gathers and reduce-scatters of sequence parallelism can overlap the matmuls.
  const double tensor = software.sequence_parallel ? software.overlap.tensor : 0;
  software.overlap = {overlap.number("tensor", {.fallback = tensor}),
                      overlap.flag("context", has_ring && software.overlap.context),
                      overlap.flag("expert", software.overlap.expert),
                      overlap.flag("data", software.overlap.data)};
  if (software.overlap.context && !has_ring) {
    overlap.refuse("context",
                   R"(needs context_exchange = "ring", since attention waits for an all-to-all; )"
                   "write false");
  }
}

training::Modules read_recompute_modules(Section& section, training::Modules usual) {
  std::vector<std::size_t> chosen;
  for (std::size_t module = 0; module < usual.size(); ++module) {
    if (usual[module]) chosen.push_back(module);
  }
  training::Modules modules;
  for (const std::size_t module : section.choices("recompute_modules", chosen)) modules.set(module);
  return modules;
}

Software preset_software(std::string_view stack) {
  const Value document = parse_preset("software", stack);
  const Registry no_components;
  Value resolved;
  Findings findings;
  Section section(*document.find("software"), "software", software_keys(), no_components, resolved,
                  findings);
  // A preset that names itself starts from nothing.
  const std::string_view base = stack_names()[section.choice("stack")];
  Software software = read_stack(section, base == stack ? Software{} : preset_software(base));
  software.preset = stack;
  for (training::ErrorRange& range : software.errors) range.basis = {};
  return software;
}

Software unknown_software() {
  Software software = preset_software(kDefaultStack);
  software.widen_ranges();
  return software;
}

std::optional<Software> read_software_table(Section& root) {
  if (!root.has("software")) return std::nullopt;
  if (!root.has_table("software")) {
    root.refuse("software", "names a stack only in a training job; move it into the [[job]]");
  }
  Section& section = root.table("software");
  // A table that takes a preset's name starts from that preset.
  const std::string name = section.has("name") ? lower_case(section.text("name")) : "";
  const auto namesake = std::ranges::find(stack_names(), name);
  const std::string_view usual = namesake != stack_names().end() ? *namesake : kDefaultStack;
  Software software = preset_software(stack_names()[section.choice("stack", usual)]);
  // Nothing says that the default stack is the user's.
  if (!section.has("stack") && namesake == stack_names().end()) software.widen_ranges();
  return read_stack(section, std::move(software));
}

}  // namespace sennit::scenario
