// Megatron-LM's arguments, as of its commit d98e8a64 (megatron/training/arguments.py and
// megatron/core/transformer/transformer_config.py). tools/check_exports.py holds them to a
// checkout.

#include <algorithm>

#include <fmt/format.h>

#include "study/plan/framework.h"
#include "study/settings.h"

namespace sennit::study {
namespace {

using training::Recompute;
using training::Sharding;
using training::TrainingSetup;

bool has_latent_attention(const training::Model& model) {
  return std::ranges::all_of(model.kinds, [](const training::Layer& kind) {
    return kind.attention && kind.attention->latent;
  });
}

std::string_view megatron_lacks(const TrainingSetup& setup, Settled step) {
  const training::ParallelGrid& grid = setup.grid;
  const training::Software& software = setup.software;
  const bool overlaps_experts = software.overlap.expert && grid.ep > 1;
  const bool is_ring = software.context_exchange == training::ContextExchange::kRing;
  const bool is_selective = setup.recompute == Recompute::kSelective;
  const bool is_full = software.sharding == Sharding::kFull;
  switch (step) {
    case Settled::kNothing:
      return first_needed(
          {{setup.precision != training::Precision::kNative, "FP8 collectives (`precision`)"},
           {setup.diloco.has_value(), "DiLoCo"},
           {std::ranges::any_of(setup.model.kinds,
                                [](const training::Layer& kind) { return !kind.attention; }),
            "a pipeline layout for layers without attention"}});
    case Settled::kDegrees:
      return first_needed(
          {{grid.cp > 1 && setup.sequence % (2 * grid.cp) != 0,
            "sequences that are no multiple of 2 x cp"},
           {software.sequence_parallel && setup.sequence % (grid.cp * grid.tp) != 0,
            "sequences that are no multiple of tp x cp"},
           {setup.model.experts && grid.tp > 1 && !software.sequence_parallel,
            "experts and tensor parallelism without sequence parallelism"},
           {overlaps_experts && setup.model.prediction_layers > 1,
            "overlap.expert with several prediction layers"},
           {grid.cp > 1 && !is_ring &&
                setup.model.kinds.front().attention->kv_heads % (grid.tp * grid.cp) != 0,
            "an all-to-all among more ranks than key-value heads"}});
    case Settled::kSharding:
      return first_needed({{is_full && (!setup.reshards || grid.pp > 1),
                            "full sharding in a pipeline, or without resharding"}});
    case Settled::kPipeline:
      return first_needed(
          {{grid.pp > 1 && setup.schedule_name != "1f1b", "schedules other than 1F1B"},
           {setup.interleave > 1 && setup.micro_batches() % grid.pp != 0,
            "interleaving of micro-batches that do not divide among the stages"},
           {overlaps_experts && grid.pp > 1 && setup.interleave == 1,
            "overlap.expert in a pipeline that is not interleaved"}});
    case Settled::kAll:
      break;
  }
  return first_needed(
      {{is_selective && setup.recompute_layers < training::kMaxLayers,
        "selective recomputation of some layers only"},
       {is_selective && software.recompute_modules[training::kProjections] &&
            !has_latent_attention(setup.model),
        "recomputation of the projections alone"},
       {overlaps_experts && (setup.recompute == Recompute::kFull ||
                             (is_selective && software.recompute_modules[training::kExperts])),
        "overlap.expert while the experts are recomputed"}});
}

/// Values are numbers and fixed words, so none of the user's text reaches a shell.
class MegatronArguments {
 public:
  void flag(std::string_view name, bool is_on = true) {
    if (is_on) lines_.push_back(fmt::format("--{}", name));
  }
  template <class T>
  void set(std::string_view name, const T& value) {
    lines_.push_back(fmt::format("--{} {}", name, value));
  }
  [[nodiscard]] std::string text() const { return fmt::format("{}\n", fmt::join(lines_, " \\\n")); }

 private:
  std::vector<std::string> lines_;
};

/// Whether the dimensions below say all that Sennit knows of the model.
bool is_plain_transformer(const training::Model& model) {
  const training::Attention& first = *model.kinds.front().attention;
  training::Attention plain{first.heads, first.kv_heads, first.head_dim, first.head_dim};
  if (first.latent) {
    plain.value_dim = first.value_dim;
    plain.query_rank = first.query_rank;
    plain.latent = first.latent;
  }
  const auto is_alike = [&](const training::Layer& kind) {
    return kind.attention == plain && !kind.recurrence && (kind.has_experts || kind.ffn > 0) &&
           std::ranges::count(model.kinds, kind.has_experts, &training::Layer::has_experts) == 1;
  };
  return std::ranges::all_of(model.kinds, is_alike) && model.streams == 1 &&
         model.layer_embedding == 0 && (!model.experts || model.experts->latent == 0);
}

void add_attention(const training::Attention& attention, MegatronArguments& arguments) {
  arguments.set("num-attention-heads", attention.heads);
  if (const auto& latent = attention.latent) {
    arguments.flag("multi-latent-attention");
    if (attention.query_rank > 0) arguments.set("q-lora-rank", attention.query_rank);
    arguments.set("kv-lora-rank", latent->kv_rank);
    arguments.set("qk-head-dim", attention.head_dim - latent->rope_dim);
    arguments.set("qk-pos-emb-head-dim", latent->rope_dim);
    arguments.set("v-head-dim", attention.value_dim);
    return;
  }
  arguments.set("kv-channels", attention.head_dim);
  if (attention.kv_heads == attention.heads) return;
  arguments.flag("group-query-attention");
  arguments.set("num-query-groups", attention.kv_heads);
}

void add_dimensions(const TrainingSetup& setup, MegatronArguments& arguments) {
  const training::Model& model = setup.model;
  arguments.set("hidden-size", model.hidden);
  add_attention(*model.kinds.front().attention, arguments);
  for (const training::Layer& kind : model.kinds) {
    if (kind.ffn == 0) continue;
    arguments.set(kind.has_experts ? "moe-shared-expert-intermediate-size" : "ffn-hidden-size",
                  kind.ffn);
  }
  arguments.flag("swiglu", model.gated);
  arguments.set("vocab-size", model.vocabulary);
  arguments.flag("untie-embeddings-and-output-weights", !model.tied);
  arguments.set("position-embedding-type", model.positions > 0 ? "learned_absolute" : "rope");
  arguments.set("max-position-embeddings", std::max(model.positions, setup.sequence));
  if (!model.experts) return;
  arguments.set("num-experts", model.experts->count);
  arguments.set("moe-router-topk", model.experts->top_k);
  arguments.set("moe-ffn-hidden-size", model.experts->ffn);
  std::vector<int> routed(model.layers);
  for (int layer = 0; layer < model.layers; ++layer)
    routed[layer] = model.has_experts(layer) ? 1 : 0;
  if (std::ranges::count(routed, 0) > 0) {
    arguments.set("moe-layer-freq", fmt::format("'[{}]'", fmt::join(routed, ",")));
  }
}

/// E is the embedding, t a layer, m a prediction layer and L the loss. A bar ends a chunk.
std::string layout_string(const TrainingSetup& setup) {
  std::vector<std::string> chunks;
  chunks.reserve(setup.chunk_layers.size());
  for (const int layers : setup.chunk_layers) {
    chunks.push_back(layers < 4 ? std::string(layers, 't') : fmt::format("t*{}", layers));
  }
  return fmt::format("'E{}{}L'", fmt::join(chunks, "|"),
                     std::string(setup.model.prediction_layers, 'm'));
}

void add_parallelism(const TrainingSetup& setup, MegatronArguments& arguments) {
  const training::ParallelGrid& grid = setup.grid;
  const training::Software& software = setup.software;
  arguments.set("tensor-model-parallel-size", grid.tp);
  arguments.flag("sequence-parallel", grid.tp > 1 && software.sequence_parallel);
  arguments.flag("tp-comm-overlap",
                 grid.tp > 1 && software.sequence_parallel && software.overlap.tensor > 0);
  arguments.set("context-parallel-size", grid.cp);
  if (grid.cp > 1) {
    const bool is_ring = software.context_exchange == training::ContextExchange::kRing;
    const std::string_view ring = software.overlap.context ? "p2p" : "all_gather";
    arguments.set("cp-comm-type", is_ring ? ring : "a2a");
  }
  arguments.set("pipeline-model-parallel-size", grid.pp);
  if (grid.pp > 1) arguments.set("pipeline-model-parallel-layout", layout_string(setup));
  if (!setup.model.experts) return;
  arguments.set("expert-model-parallel-size", grid.ep);
  arguments.set("expert-tensor-parallel-size", grid.expert_tp);
  arguments.flag("moe-grouped-gemm");
  const bool has_deepep = grid.ep > 1 && software.dispatch == training::Dispatch::kDeepEp;
  arguments.set("moe-token-dispatcher-type", has_deepep ? "flex" : "alltoall");
  if (has_deepep) arguments.set("moe-flex-dispatcher-backend", "deepep");
  const bool has_shared = std::ranges::any_of(setup.model.kinds, [](const training::Layer& kind) {
    return kind.has_experts && kind.ffn > 0;
  });
  arguments.flag("overlap-moe-expert-parallel-comm", grid.ep > 1 && software.overlap.expert);
  arguments.flag("moe-shared-expert-overlap",
                 grid.ep > 1 && !software.overlap.expert && has_shared);
}

void add_sharding(const TrainingSetup& setup, MegatronArguments& arguments) {
  const training::Software& software = setup.software;
  const bool shards = software.sharding != Sharding::kNone;
  arguments.flag("use-distributed-optimizer", shards);
  if (software.sharding == Sharding::kFull) {
    arguments.flag("use-megatron-fsdp");
    arguments.set("data-parallel-sharding-strategy", "optim_grads_params");
    arguments.set("ckpt-format", "fsdp_dtensor");
  }
  if (setup.grid.replicas > 1) {
    arguments.set("num-distributed-optimizer-instances", setup.grid.replicas);
  }
  arguments.flag("overlap-grad-reduce", software.overlap.data);
  arguments.flag("overlap-param-gather", software.overlap.data && shards);
  if (software.overlap.data && !setup.reshards) {
    // Megatron counts the buckets of each chunk.
    arguments.set("ddp-num-buckets", std::max(1, setup.buckets / setup.interleave));
  }
}

void add_types(const TrainingSetup& setup, bool is_fp16, MegatronArguments& arguments) {
  using enum training::Dtype;
  arguments.flag(is_fp16 ? "fp16" : "bf16");
  arguments.flag("grad-reduce-in-bf16", !is_fp16 && setup.gradient_size == 2);
  arguments.flag("accumulate-allreduce-grads-in-fp32", setup.gradient_size == 4);
  if (setup.dtype == kBf16) return;
  const bool gathers = setup.software.fp8_gather && setup.software.sharding != Sharding::kNone;
  if (setup.dtype == kNvfp4) {
    arguments.set("fp4-format", "e2m1");
    return arguments.flag("fp4-param-gather", gathers);
  }
  arguments.set("fp8-format", setup.dtype == kMxfp8 ? "e4m3" : "hybrid");
  arguments.set("fp8-recipe", setup.dtype == kMxfp8 ? "mxfp8" : "tensorwise");
  arguments.flag("fp8-param-gather", gathers);
}

void add_recomputation(const TrainingSetup& setup, MegatronArguments& arguments) {
  if (setup.recompute == Recompute::kNone) return;
  if (setup.recompute == Recompute::kFull) {
    const bool is_partial = setup.recompute_layers < training::kMaxLayers;
    arguments.set("recompute-granularity", "full");
    arguments.set("recompute-method", is_partial ? "block" : "uniform");
    return arguments.set("recompute-num-layers", is_partial ? setup.recompute_layers : 1);
  }
  const training::Modules& chosen = setup.software.recompute_modules;
  const bool has_experts = setup.model.experts.has_value();
  std::vector<std::string_view> modules;
  for (const auto& [is_chosen, name] :
       {Need{chosen[training::kNorms], "layernorm"},
        Need{chosen[training::kNorms] && has_experts && !chosen[training::kExperts], "moe_act"},
        Need{chosen[training::kAttention], "core_attn"},
        Need{chosen[training::kProjections], "mla_up_proj"}, Need{chosen[training::kMlp], "mlp"},
        Need{chosen[training::kExperts] && has_experts, "moe"}}) {
    if (is_chosen) modules.push_back(name);
  }
  if (modules.empty()) return;
  arguments.set("recompute-granularity", "selective");
  arguments.set("recompute-modules", fmt::format("{}", fmt::join(modules, " ")));
}

Export write_megatron(const TrainingSetup& setup, const Value& job) {
  Export written;
  MegatronArguments arguments;
  const training::Model& model = setup.model;
  arguments.set("num-layers", model.layers);
  if (model.prediction_layers > 0) arguments.set("mtp-num-layers", model.prediction_layers);
  if (is_plain_transformer(model)) {
    add_dimensions(setup, arguments);
  } else {
    written.warnings.emplace_back(
        "the model's layers are not all plain attention of one shape, so add its own arguments");
  }
  if (model.experts && model.experts->top_groups > 0) {
    written.warnings.push_back(fmt::format(
        "a token visits {0} groups of experts, so add --moe-router-group-topk {0} and the model's "
        "--moe-router-num-groups",
        model.experts->top_groups));
  }
  arguments.set("seq-length", setup.sequence);
  arguments.set("global-batch-size", setup.global_batch);
  arguments.set("micro-batch-size", setup.micro_batch);
  add_parallelism(setup, arguments);
  add_sharding(setup, arguments);
  add_types(setup, to_text(*job.find("dtype")) == "fp16", arguments);
  add_recomputation(setup, arguments);
  written.text = arguments.text();
  return written;
}

}  // namespace

const Framework kMegatron{"megatron", "", megatron_lacks, write_megatron};

}  // namespace sennit::study
