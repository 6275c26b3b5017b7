// A job file of torchtitan 0.2.2 (torchtitan/config/job_config.py), the last release that reads
// TOML. tools/check_exports.py holds it to a checkout.

#include <algorithm>

#include <fmt/format.h>

#include "study/plan/framework.h"
#include "study/settings.h"

namespace sennit::study {
namespace {

using training::TrainingSetup;

struct TitanModel {
  std::string_view preset;  // Sennit's.
  std::string_view name;
  std::string_view flavor;
  bool has_pipeline = true;
  bool has_context = true;
};

constexpr std::array kTitanModels = {TitanModel{"llama3.1-8b", "llama3", "8B"},
                                     TitanModel{"llama3.1-70b", "llama3", "70B"},
                                     TitanModel{"llama3.1-405b", "llama3", "405B"},
                                     TitanModel{"qwen3-30b-a3b", "qwen3", "30B-A3B", false},
                                     TitanModel{"qwen3-235b-a22b", "qwen3", "235B-A22B", false},
                                     TitanModel{"deepseek-v3", "deepseek_v3", "671B", true, false},
                                     TitanModel{"gpt-oss-120b", "gpt_oss", "120b", false, false}};

/// Goes by the dimensions, since the model may come from a file.
const TitanModel* titan_model_of(const training::Model& model) {
  for (const training::Model& known : training::known_models()) {
    if (known.layers != model.layers || known.hidden != model.hidden ||
        known.parameters() != model.parameters()) {
      continue;
    }
    const auto* found = std::ranges::find(kTitanModels, known.name, &TitanModel::preset);
    if (found != kTitanModels.end()) return found;
  }
  return nullptr;
}

/// PyTorch's name for the schedule, or nothing if it has none.
std::string_view titan_schedule_of(const TrainingSetup& setup) {
  const std::string_view name = setup.schedule_name;
  return first_needed({{name == "1f1b", setup.interleave > 1 ? "Interleaved1F1B" : "1F1B"},
                       {name == "gpipe" && setup.interleave == 1, "GPipe"},
                       {name == "zb-v", "ZBVZeroBubble"},
                       {name == "dualpipe-v", "DualPipeV"}});
}

std::string_view titan_lacks_for_degrees(const TrainingSetup& setup) {
  const training::ParallelGrid& grid = setup.grid;
  const training::Software& software = setup.software;
  const TitanModel* model = titan_model_of(setup.model);
  const bool is_ring = software.context_exchange == training::ContextExchange::kRing;
  const bool splits_heads =
      std::ranges::any_of(setup.model.kinds, [&](const training::Layer& kind) {
        return kind.attention && kind.attention->kv_heads % grid.tp != 0;
      });
  return first_needed(
      {{setup.sequence % (grid.tp * grid.cp * 2) != 0,
        "sequences that are no multiple of 2 x tp x cp"},
       {splits_heads, "copies of key-value heads"},
       {grid.tp > 1 && !software.sequence_parallel,
        "tensor parallelism without sequence parallelism"},
       {grid.cp > 1 && !(is_ring && software.overlap.context),
        "context parallelism other than an overlapped ring"},
       {grid.cp > 1 && model != nullptr && !model->has_context,
        "context parallelism for this model"},
       {grid.pp > 1 && (setup.model.tied || (model != nullptr && !model->has_pipeline)),
        "a pipeline for this model"},
       {grid.expert_tp != grid.tp && (grid.expert_tp > 1 || grid.ep % grid.tp != 0),
        "an expert_tp other than tp, or 1 with an ep that is a multiple of tp"},
       {grid.ep > 1 && grid.expert_tp > 1 && software.dispatch == training::Dispatch::kDeepEp,
        "DeepEP with expert tensor parallelism"},
       {grid.ep > 1 && grid.pp == 1 && software.overlap.expert,
        "overlap.expert outside DualPipeV"}});
}

std::string_view titan_lacks(const TrainingSetup& setup, Settled step) {
  using enum training::Recompute;
  const training::ParallelGrid& grid = setup.grid;
  const training::Software& software = setup.software;
  const bool is_dual = grid.pp > 1 && setup.schedule_name == "dualpipe-v";
  switch (step) {
    case Settled::kNothing:
      return first_needed(
          {{setup.precision != training::Precision::kNative, "FP8 collectives (`precision`)"},
           {setup.diloco.has_value(), "DiLoCo, without torchft"},
           {setup.dtype == training::Dtype::kNvfp4, "NVFP4"},
           {setup.gradient_size != 4, "gradients in BF16 (`gradient_dtype`)"},
           {!software.overlap.data, "a way to turn overlap.data off"}});
    case Settled::kDegrees:
      return titan_lacks_for_degrees(setup);
    case Settled::kSharding:
      return first_needed(
          {{software.sharding != training::Sharding::kFull &&
                (software.sharding != training::Sharding::kNone || grid.dp != grid.ranks() ||
                 grid.ep > 1),
            "sharding of the optimizer alone, or no sharding beside other parallelism"},
           {software.sharding == training::Sharding::kFull && !setup.reshards && grid.pp == 1 &&
                setup.micro_batches() > 1,
            "parameters that stay gathered between micro-batches, outside a pipeline"},
           {grid.dp % grid.replicas != 0 ||
                grid.stage_size() / grid.replicas % (grid.ep * grid.expert_tp) != 0,
            "replicas that divide a context-parallel or an expert-parallel group"}});
    case Settled::kPipeline:
      return first_needed({{grid.pp > 1 && titan_schedule_of(setup).empty(),
                            "schedules other than 1F1B, GPipe of one chunk, ZB-V and DualPipeV"},
                           {setup.schedule_name == "1f1b" &&
                                (setup.interleave > 1 ? setup.micro_batches() % grid.pp != 0
                                                      : setup.micro_batches() < grid.pp),
                            "1F1B with micro-batches that do not fill the stages"},
                           {grid.ep > 1 && software.overlap.expert && !is_dual,
                            "overlap.expert outside DualPipeV"}});
    case Settled::kAll:
      break;
  }
  const auto by_operation = training::Modules().set(training::kNorms).set(training::kProjections);
  return first_needed({{setup.recompute != kNone && setup.recompute_layers < training::kMaxLayers,
                        "recomputation of a chunk's first layers only"},
                       {setup.recompute == kSelective && software.recompute_modules != by_operation,
                        "selective recomputation of other modules than norms and projections"},
                       {setup.recompute != kNone && is_dual && grid.ep > 1,
                        "recomputation under DualPipeV with experts"}});
}

std::string titan_modules(const TrainingSetup& setup) {
  std::string text = "[\n";
  int layer = 0;
  for (const int& layers : setup.chunk_layers) {
    std::vector<std::string> names;
    if (&layers == &setup.chunk_layers.front()) names.emplace_back("tok_embeddings");
    for (const int end = layer + layers; layer < end; ++layer) {
      names.push_back(fmt::format("layers.{}", layer));
    }
    if (&layers == &setup.chunk_layers.back()) names.insert(names.end(), {"norm", "output"});
    text += names.empty() ? "  [],\n" : fmt::format("  [\"{}\"],\n", fmt::join(names, "\", \""));
  }
  return text + ']';
}

std::string titan_parallelism(const TrainingSetup& setup) {
  const training::ParallelGrid& grid = setup.grid;
  const training::Software& software = setup.software;
  const int replicas = software.sharding == training::Sharding::kNone ? grid.dp : grid.replicas;
  std::string text = fmt::format(
      "\n[parallelism]\ndata_parallel_replicate_degree = {}\ndata_parallel_shard_degree = {}\n"
      "fsdp_reshard_after_forward = \"{}\"\ntensor_parallel_degree = {}\n"
      "enable_async_tensor_parallel = {}\ncontext_parallel_degree = {}\n",
      replicas, grid.dp / replicas, setup.reshards ? "always" : "never", grid.tp,
      grid.tp > 1 && software.overlap.tensor > 0, grid.cp);
  if (setup.model.experts) {
    text += fmt::format(
        "expert_parallel_degree = {}\nexpert_tensor_parallel_degree = {}\n"
        "expert_parallel_comm_backend = \"{}\"\n",
        grid.ep, grid.ep > 1 ? grid.expert_tp : 1,
        grid.ep > 1 && software.dispatch == training::Dispatch::kDeepEp ? "deepep" : "standard");
  }
  text += fmt::format("pipeline_parallel_degree = {}\n", grid.pp);
  if (grid.pp == 1) return text;
  return text + fmt::format(
                    "pipeline_parallel_schedule = \"{}\"\npipeline_parallel_microbatch_size = {}\n"
                    "module_fqns_per_model_part = {}\n",
                    titan_schedule_of(setup), setup.micro_batch, titan_modules(setup));
}

/// [model], and the tables of its converters.
std::string titan_model_tables(const TrainingSetup& setup, std::vector<std::string>& warnings) {
  std::string text = "[model]\n";
  if (const TitanModel* model = titan_model_of(setup.model)) {
    text += fmt::format("name = \"{}\"\nflavor = \"{}\"\n", model->name, model->flavor);
  } else {
    // Left out, these would default to a toy model, which would run.
    text += "name = \"\"\nflavor = \"\"\n";
    warnings.emplace_back(
        "torchtitan has no flavor that Sennit knows for this model, so fill in [model]");
  }
  if (setup.model.prediction_layers > 0) {
    warnings.emplace_back(
        "torchtitan trains no prediction layers, and the planned step includes them");
  }
  if (setup.dtype == training::Dtype::kBf16) return text;
  const std::string_view type = setup.dtype == training::Dtype::kFp8 ? "float8" : "mx";
  text += fmt::format("converters = [\"quantize.linear.{}\"", type);
  text += setup.model.experts
              ? fmt::format(
                    ", \"quantize.grouped_mm.{0}\"]\n\n[quantize.grouped_mm.{0}]\nfqns = "
                    "[\"experts\"]\n",
                    type)
              : "]\n";
  if (setup.dtype != training::Dtype::kFp8) return text;
  return text + fmt::format(
                    "\n[quantize.linear.float8]\nenable_fsdp_float8_all_gather = {}\n"
                    "filter_fqns = [\"output\", \"router.gate\"]\n",
                    setup.software.fp8_gather);
}

/// Values are numbers and fixed words, so none of the user's text reaches the file.
Export write_torchtitan(const TrainingSetup& setup, const Value& job) {
  Export written;
  if (to_text(*job.find("dtype")) == "fp16") {
    written.warnings.emplace_back("torchtitan has no FP16, so it trains in BF16, at the same cost");
  }
  const training::ParallelGrid& grid = setup.grid;
  written.text = titan_model_tables(setup, written.warnings);
  // A pipeline cuts the local batch into micro-batches. Without one, gradients accumulate.
  written.text += fmt::format(
      "\n[training]\nseq_len = {}\nglobal_batch_size = {}\nlocal_batch_size = {}\n", setup.sequence,
      setup.global_batch, grid.pp > 1 ? setup.global_batch / grid.dp : setup.micro_batch);
  written.text += titan_parallelism(setup);
  written.text += fmt::format("\n[activation_checkpoint]\nmode = \"{}\"\n",
                              training::kRecomputeNames[static_cast<std::size_t>(setup.recompute)]);
  if (setup.recompute == training::Recompute::kSelective) {
    written.text += "selective_ac_option = \"op\"\n";
  }
  // Asynchronous tensor parallelism and the casts to FP8 rely on the compiler.
  if ((grid.tp > 1 && setup.software.overlap.tensor > 0) || setup.dtype != training::Dtype::kBf16) {
    written.text += "\n[compile]\nenable = true\n";
  }
  return written;
}

}  // namespace

const Framework kTorchtitan{"torchtitan", "fp32", titan_lacks, write_torchtitan};

}  // namespace sennit::study
