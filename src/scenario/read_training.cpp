#include "scenario/read_training.h"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "core/strings.h"
#include "scenario/read_crossing.h"
#include "scenario/read_deployment.h"
#include "scenario/read_diloco.h"
#include "scenario/read_model.h"
#include "scenario/read_schedule.h"
#include "scenario/read_software.h"
#include "scenario/readers.h"
#include "training/training_job.h"

namespace sennit::scenario {
namespace {

using training::ParallelGrid;
using training::TrainingSetup;

/// Beyond this many transfers, a job's layers are merged unless the user says otherwise.
constexpr double kMaxLayerMessages = 2e6;

constexpr auto kGradientTypes = words({"bf16", "fp32"});
constexpr Key::Integer kDegree{1, fabric::kMaxGpus, 1};

Keys training_keys() {
  static const auto keys = concat(
      concat(deployment_keys(), software_choice_keys("that of `software`")),
      std::array{
          Key{"sequence", Key::Integer{1, kMaxTokens}, "The tokens of one sequence."},
          Key{"global_batch", Key::Integer{1, kMaxTokens}, "The sequences of one step."},
          Key{"micro_batch", Key::Integer{1, kMaxTokens, 1}, "The sequences of one pass."},
          Key{"steps", Key::Integer{1, 100'000, 1},
              "The first step is like any other, so more are needed only around faults or other "
              "jobs."}
              .by_default("1, or under `diloco` the fewest that show a local step and an exchange"),
          Key{"tp", kDegree, "Tensor parallelism."},
          Key{"cp", kDegree, "Context parallelism."},
          Key{"pp", Key::Integer{1, kMaxChunks, 1}, "Pipeline parallelism."},
          Key{"dp", Key::Integer{1, fabric::kMaxGpus},
              "Data parallelism, which is checked if it is given."}
              .by_default("the GPUs over `tp x cp x pp`"),
          Key{"ep", kDegree, "Experts are spread over this many of a stage's GPUs."},
          Key{"expert_tp", Key::Integer{1, fabric::kMaxGpus}, "Each expert is cut this many ways."}
              .or_word("auto")
              .by_default("`tp`"),
          Key{"expert_skew", Key::Number{1, fabric::kMaxGpus, 1},
              "The load of the busiest GPU of experts, over the mean. The others fall off by "
              "Zipf's law, in an order that changes by layer. Layers take a list's values in turn. "
              "`natural` is what a router gives if nothing forces its balance."}
              .or_list()
              .or_word("natural"),
          Key{"schedule", Key::Component{training::ScheduleType::kKind, "1f1b"},
              "The order of each pipeline stage's passes: one of these, or the path of a schedule "
              "in PyTorch's CSV."}
              .or_text(),
          Key{"interleave", Key::Integer{1, kMaxChunks, 1},
              "The chunks of the model on each stage."}
              .by_default("1, or what the schedule needs"),
          Key{"stage_layers", Key::Integer{0, training::kMaxLayers},
              "The layers of each of the `pp x interleave` chunks, in the model's order."}
              .or_list()
              .or_word("auto")
              .by_default(
                  "equal shares if they are whole, and otherwise fewer to the last and the first"),
          kAcrossSitesKey,
          diloco_key(),
          Key{"software", Key::Choice{stack_names()},
              "The training stack, which gives the kernels' speed and other keys' defaults: one of "
              "these, or the `name` of `[software]`."}
              .or_text()
              .or_word("auto")
              .by_default("`[software]`, or else `nemo` with the range of an unknown stack"),
          Key{"shard_replicas", kDegree,
              "Hybrid sharding (HSDP): the data-parallel ranks form this many groups, each with a "
              "whole copy of what is sharded."},
          Key{"reshard", Key::Flag{},
              "Under full sharding, every pass gathers its parameters a bucket ahead, and frees "
              "them. Otherwise they are gathered once a step."}
              .by_default("true without a pipeline"),
          Key{"recompute", Key::Choice{training::kRecomputeNames},
              "The backward pass first repeats nothing, the `recompute_modules`, or whole layers."}
              .or_word("auto")
              .by_default("the least that fits in memory"),
          Key{"recompute_layers", Key::Integer{1, training::kMaxLayers},
              "Only this many layers of each chunk are recomputed."}
              .by_default("all"),
          Key{"measured_step", Key::Time{1us},
              "What a step of the real run took. The result sets it beside the prediction, and "
              "`sennit calibrate` fits to it."}
              .by_default("none"),
          Key{"gradient_dtype", Key::Choice{kGradientTypes, "bf16"},
              "The type of gradients, in memory and on the wire."},
          Key{"buckets", Key::Integer{1, kMaxChunks},
              "The most that a GPU's parameters are cut into. Each chunk is at least one, and each "
              "holds whole layers."}
              .by_default("8, or 16 without a pipeline"),
          Key{"merge_layers", Key::Flag{},
              "A pass sends each kind of its layers' traffic as one collective, which is cheaper "
              "to simulate."}
              .or_word("auto")
              .by_default("true beyond 2 million transfers"),
      });
  return keys;
}

void read_expert_grid(Section& job, TrainingSetup& setup) {
  ParallelGrid& grid = setup.grid;
  const std::optional<training::Experts>& experts = setup.model.experts;
  grid.ep = job.integer("ep");
  if (!experts && grid.ep > 1) job.refuse("ep", "spreads experts, and the model has none; write 1");
  grid.expert_tp = grid.tp;
  if (!experts) {
    for (const std::string_view key : {"expert_tp", "expert_skew"}) {
      if (job.has(key)) job.refuse(key, "does not apply to a model with no experts; remove it");
    }
    return;
  }
  if (!job.is_auto("expert_tp")) grid.expert_tp = job.integer("expert_tp", {.max = grid.tp});
  require_divisor(job, "expert_tp", grid.expert_tp, grid.tp, fmt::format("tp = {}", grid.tp));
  require_divisor(job, "ep", grid.ep, experts->count,
                  fmt::format("the model's {} experts", experts->count));
  const int holders = grid.stage_size() / grid.expert_tp;
  require_divisor(job, "ep", grid.ep, holders,
                  fmt::format("{}, which is a stage's {} GPUs over expert_tp = {}", holders,
                              grid.stage_size(), grid.expert_tp));
  // At most, one rank gets every routed copy, and one expert gets every token.
  const double max_skew = std::min(1.0 * grid.ep, 1.0 * experts->count / experts->top_k);
  setup.expert_skew.clear();
  if (job.says_word("expert_skew", false)) return;
  setup.expert_skew = job.numbers("expert_skew", {.max = max_skew});
}

void read_grid(Section& job, int gpus, TrainingSetup& setup) {
  ParallelGrid& grid = setup.grid;
  grid.tp = job.integer("tp");
  grid.cp = job.integer("cp");
  grid.pp = job.integer("pp");
  const std::int64_t replica = std::int64_t{grid.tp} * grid.cp * grid.pp;
  if (gpus % replica != 0) {
    const std::string_view culprit = gpus % grid.tp != 0 ? "tp" : grid.pp > 1 ? "pp" : "cp";
    job.refuse(culprit, fmt::format("makes tp x cp x pp = {} x {} x {} = {}, which does not divide "
                                    "the job's {}; change one of them, or the number of GPUs",
                                    grid.tp, grid.cp, grid.pp, replica, format_count(gpus, "GPU")));
  }
  grid.dp = static_cast<int>(gpus / replica);
  if (job.has("dp") && job.integer("dp") != grid.dp) {
    job.refuse("dp", fmt::format("must be {}, which is {} over tp x cp x pp; or leave it out",
                                 grid.dp, format_count(gpus, "GPU")));
  }
  check_heads(job, setup.model, grid.tp);
  read_expert_grid(job, setup);
}

void read_batch(Section& job, TrainingSetup& setup) {
  setup.sequence = job.integer("sequence");
  setup.global_batch = job.integer("global_batch");
  setup.micro_batch = job.integer("micro_batch");
  const int min_steps = setup.diloco ? setup.diloco->min_steps() : 1;
  setup.steps = job.integer("steps", {.fallback = min_steps});
  if (setup.steps < min_steps) {
    job.refuse(
        "steps",
        fmt::format("is too few to show DiLoCo's first exchange; write {} or more, or leave it out",
                    min_steps));
  }
  require_divisor(job, "cp", setup.grid.cp, setup.sequence,
                  fmt::format("the sequence of {} tokens", setup.sequence));
  if (const std::int64_t round = std::int64_t{setup.micro_batch} * setup.grid.dp;
      setup.global_batch % round != 0) {
    job.refuse("global_batch",
               fmt::format("does not divide among {} data-parallel replicas in micro-batches of "
                           "{}; write a multiple of {}, such as {}",
                           setup.grid.dp, setup.micro_batch, round,
                           ceil_div<std::int64_t>(setup.global_batch, round) * round));
  }
}

void read_chunks(Section& job, TrainingSetup& setup) {
  const int layers = setup.model.layers;
  if (job.is_auto("stage_layers")) {
    if (setup.chunks() > layers + 2) {
      job.refuse(setup.grid.pp > layers + 2 ? "pp" : "interleave",
                 fmt::format("makes pp x interleave = {} chunks of the model's {} layers, its "
                             "embedding and its output layer; lower it",
                             setup.chunks(), layers));
    }
    setup.chunk_layers = split_layers(setup.model, setup.sequence, setup.chunks());
    return;
  }
  setup.chunk_layers = job.integers("stage_layers", {.max = layers});
  const int sum = std::accumulate(setup.chunk_layers.begin(), setup.chunk_layers.end(), 0);
  if (std::ssize(setup.chunk_layers) != setup.chunks() || sum != layers) {
    job.refuse("stage_layers",
               fmt::format("puts {} layers in {} chunks; list {} (pp x interleave) that sum to {}",
                           sum, setup.chunk_layers.size(), setup.chunks(), layers));
  }
}

training::Software read_stack_of_job(Section& job, const JobContext& context) {
  const std::optional<training::Software>& own = context.software;
  if (job.is_auto("software")) return own ? *own : unknown_software();
  std::vector names(stack_names().begin(), stack_names().end());
  if (own && std::ranges::count(names, own->name) == 0) names.emplace_back(own->name);
  const std::string_view name = names[job.choice_among("software", names)];
  if (own && own->name == name) return *own;
  if (own) {
    job.warn("software",
             fmt::format("is not {}, so [software] does not apply to this job", own->name));
  }
  return preset_software(name);
}

void read_sharding(Section& job, TrainingSetup& setup) {
  using enum training::Sharding;
  const training::Sharding sharding = setup.software.sharding;
  if (sharding == kFull) {
    setup.reshards = job.flag("reshard", setup.grid.pp == 1);
  } else if (job.has("reshard")) {
    job.refuse("reshard", R"(applies only to sharding = "full"; remove it)");
  }
  const int ranks = setup.grid.size_of(training::ParallelAxis::kData);
  setup.grid.replicas = job.integer("shard_replicas");
  if (sharding == kNone && setup.grid.replicas > 1) {
    job.refuse("shard_replicas", R"(needs sharding = "optimizer" or "full"; write 1)");
  }
  require_divisor(
      job, "shard_replicas", setup.grid.replicas, ranks,
      fmt::format("the {} data-parallel ranks{}", ranks, setup.diloco ? " of a site" : ""));
}

/// An all-to-all gives each context-parallel rank some of the tensor-parallel rank's heads.
void check_context_exchange(Section& job, const TrainingSetup& setup) {
  if (setup.software.context_exchange != training::ContextExchange::kAllToAll) return;
  for (const training::Layer& kind : setup.model.kinds) {
    if (!kind.attention) continue;
    const int heads = kind.attention->heads / setup.grid.tp;
    require_divisor(
        job, "cp", setup.grid.cp, heads,
        fmt::format("the {} heads of a tensor-parallel rank, which an all-to-all shares out",
                    heads));
  }
}

/// A stated efficiency takes the place of the stack's speed, and must have kernels to apply to.
void check_efficiency(Section& job, const JobContext& context, const TrainingSetup& setup) {
  const bool has_scans = std::ranges::any_of(
      setup.model.kinds, [](const training::Layer& kind) { return kind.recurrence.has_value(); });
  if (setup.efficiency.attention && !has_scans &&
      setup.software.attention_kernel == training::AttentionKernel::kUnfused) {
    job.table("efficiency")
        .refuse("attention", fmt::format("is for fused kernels, which {} lacks; remove it, and set "
                                         "software.attention_speed",
                                         setup.software.name));
  }
  if (setup.efficiency != training::Efficiency{} && context.software) {
    job.warn("efficiency",
             "takes the place of the speeds in [software]; remove it to use a fitted stack");
  }
}

void read_software(Section& job, const JobContext& context, TrainingSetup& setup) {
  training::Software& software = setup.software;
  software = read_stack_of_job(job, context);
  read_software_choices(job, software);
  read_sharding(job, setup);
  check_context_exchange(job, setup);
  setup.gradient_size = kGradientTypes[job.choice("gradient_dtype")] == "bf16" ? 2 : 4;
  setup.buckets = job.integer("buckets", {.fallback = std::max(8, 16 / setup.grid.pp)});
  read_algorithm_and_precision(job, context,
                               software.sharding == training::Sharding::kNone
                                   ? collective::Operation::kAllReduce
                                   : collective::Operation::kReduceScatter,
                               setup);
  if (setup.diloco && setup.precision == workload::Precision::kFp8BetweenSites) {
    job.refuse("precision",
               "does not apply, since DiLoCo keeps gradients in their sites; set diloco.precision");
  }
}

/// Reads what `recompute` may run again. A result repeats the stack's modules, so only others are
/// refused where they have no use.
void read_recomputed_parts(Section& job, std::optional<training::Recompute> stated,
                           TrainingSetup& setup) {
  using enum training::Recompute;
  training::Modules& modules = setup.software.recompute_modules;
  if (stated.value_or(kSelective) == kSelective) {
    modules = read_recompute_modules(job, modules);
  } else if (job.has("recompute_modules") && read_recompute_modules(job, modules) != modules) {
    job.refuse("recompute_modules", R"(applies only to recompute = "selective"; remove it)");
  }
  if (!job.has("recompute_layers")) return;
  if (stated == kNone) {
    job.refuse("recompute_layers", R"(does not apply to recompute = "none"; remove it)");
  }
  setup.recompute_layers = job.integer("recompute_layers");
}

/// "auto" picks the least recomputation that fits in memory, or none if nothing fits.
void read_recompute(Section& job, const JobContext& context, TrainingSetup& setup) {
  using enum training::Recompute;
  std::optional<training::Recompute> stated;
  if (!job.is_auto("recompute")) stated = static_cast<training::Recompute>(job.choice("recompute"));
  read_recomputed_parts(job, stated, setup);
  const ScheduleAdapter adapter(job, context, setup);
  const auto take = [&](training::Recompute recompute) {
    setup.recompute = recompute;
    adapter.adapt(setup);
  };
  std::optional<training::Recompute> enough;
  for (const training::Recompute recompute : {kNone, kSelective, kFull}) {
    take(recompute);
    if (!fits(memory_usage_of(setup), setup.node)) continue;
    enough = recompute;
    break;
  }
  const auto& names = training::kRecomputeNames;
  const training::Recompute chosen = stated.value_or(enough.value_or(kNone));
  if (chosen != setup.recompute) take(chosen);
  if (setup.recompute == kNone && job.has("recompute_layers")) {
    job.warn("recompute_layers", "changes nothing, since nothing is recomputed");
  }
  warn_unless_fits(
      job, memory_usage_of(setup), setup.node,
      enough ? fmt::format(R"(write recompute = "{}")", names[static_cast<std::size_t>(*enough)])
             : "no recomputation is enough, so raise tp, pp or cp, or shard more");
}

std::shared_ptr<const training::TrainingJob> make_training_job(Section& job,
                                                               const JobContext& context,
                                                               TrainingSetup setup) {
  const bool decides = job.is_auto("merge_layers");
  setup.merge_layers = !decides && job.flag("merge_layers");
  auto workload = make_job<training::TrainingJob>(job, context, setup);
  if (!decides || workload->rough_messages() <= kMaxLayerMessages) return workload;
  setup.merge_layers = true;
  return make_job<training::TrainingJob>(job, context, setup);
}

WorkloadPointer read_training(Section& job, const JobContext& context) {
  TrainingSetup setup = read_training_setup(job, context);
  const auto make = [&](TrainingSetup tried) {
    return make_training_job(job, context, std::move(tried));
  };
  read_crossing(job, context, setup, make);
  if (setup.schedule->adapts(setup.shape(), true)) read_recompute(job, context, setup);
  return make(setup);
}

}  // namespace

int nodes_of_expert_group(const JobContext& context, const ParallelGrid& grid) {
  const auto node_of = [&](int rank) {
    return context.placement.gpu_of(rank) / context.simulation.scale_up.gpus;
  };
  std::size_t most = 1;
  for (int first = 0; grid.ep > 1 && first < grid.ranks(); first += grid.ep * grid.expert_tp) {
    std::set<fabric::NodeId> nodes;
    for (int member = 0; member < grid.ep; ++member) {
      nodes.insert(node_of(first + member * grid.expert_tp));
    }
    most = std::max(most, nodes.size());
  }
  return static_cast<int>(most);
}

TrainingSetup read_training_setup(Section& job, const JobContext& context) {
  TrainingSetup setup{{.model = read_model(job)}};
  setup.seed = context.seed();
  read_grid(job, context.ranks, setup);
  setup.expert_nodes = nodes_of_expert_group(context, setup.grid);
  read_diloco(job, context, setup);
  read_batch(job, setup);
  read_schedule(job, setup);
  read_chunks(job, setup);
  read_software(job, context, setup);
  read_gpu(job, context.simulation, setup);
  check_efficiency(job, context, setup);
  require_bounded_time(job, setup.steps > 1 ? "steps" : "global_batch",
                       setup.model.flops_per_token(setup.sequence) * setup.sequence *
                           setup.global_batch * setup.steps / context.ranks,
                       setup.node);
  if (job.has("measured_step")) setup.measured_step = job.duration("measured_step");
  // Trials of the two crossings need the recomputation. A schedule that adapts to the crossing has
  // no trials, and its memory, which decides the recomputation, follows from its order.
  if (!setup.schedule->adapts(setup.shape(), true)) read_recompute(job, context, setup);
  return setup;
}

}  // namespace sennit::scenario

SENNIT_BUILT_IN(training_job) {
  using namespace sennit::scenario;
  static const JobType kind{"training", "Steps of training.", training_keys(), read_training};
  registry.add(kind);
}
