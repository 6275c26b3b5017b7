#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "core/strings.h"
#include "scenario/read_crossing.h"
#include "scenario/read_deployment.h"
#include "scenario/read_model.h"
#include "scenario/readers.h"
#include "training/training_job.h"

namespace sennit::scenario {
namespace {

using training::Grid;
using training::TrainingSetup;

constexpr auto kOverlapKeys = words({"tensor", "context", "expert", "data"});
constexpr int kMaxChunks = 4096;

/// Beyond this many transfers, a job's layers are merged unless the user says otherwise.
constexpr double kMaxLayerMessages = 2e6;

template <class Named>
const Named& read_by_name(Section& job, std::string_view key, std::span<const Named> choices) {
  std::vector<std::string_view> names(choices.size());
  std::ranges::transform(choices, names.begin(), &Named::name);
  return choices[job.choice(key, names, names.front())];
}

void read_expert_grid(Section& job, TrainingSetup& setup) {
  Grid& grid = setup.grid;
  const std::optional<training::Experts>& experts = setup.model.experts;
  grid.ep = job.integer("ep", {1, fabric::kMaxGpus}, 1);
  if (!experts && grid.ep > 1) job.refuse("ep", "spreads experts, and the model has none; write 1");
  grid.expert_tp = grid.tp;
  if (!experts) {
    for (const std::string_view key : {"expert_tp", "expert_skew"}) {
      if (job.has(key)) job.refuse(key, "does not apply to a model with no experts; remove it");
    }
    return;
  }
  if (!job.is_auto("expert_tp")) grid.expert_tp = job.integer("expert_tp", {1, grid.tp});
  require_divisor(job, "expert_tp", grid.expert_tp, grid.tp, fmt::format("tp = {}", grid.tp));
  require_divisor(job, "ep", grid.ep, experts->count,
                  fmt::format("the model's {} experts", experts->count));
  const int holders = grid.stage_size() / grid.expert_tp;
  require_divisor(job, "ep", grid.ep, holders,
                  fmt::format("{}, which is a stage's {} GPUs over expert_tp = {}", holders,
                              grid.stage_size(), grid.expert_tp));
  // A rank gets every copy at most, and an expert every token.
  const double most = std::min(1.0 * grid.ep, 1.0 * experts->count / experts->top_k);
  setup.expert_skew = job.number("expert_skew", {1, most}, 1);
}

void read_grid(Section& job, int gpus, TrainingSetup& setup) {
  Grid& grid = setup.grid;
  grid.tp = job.integer("tp", {1, fabric::kMaxGpus}, 1);
  grid.cp = job.integer("cp", {1, fabric::kMaxGpus}, 1);
  grid.pp = job.integer("pp", {1, kMaxChunks}, 1);
  const std::int64_t replica = std::int64_t{grid.tp} * grid.cp * grid.pp;
  if (gpus % replica != 0) {
    const std::string_view culprit = gpus % grid.tp != 0 ? "tp" : grid.pp > 1 ? "pp" : "cp";
    job.refuse(culprit, fmt::format("makes tp x cp x pp = {} x {} x {} = {}, which does not divide "
                                    "the job's {}; change one of them, or the number of GPUs",
                                    grid.tp, grid.cp, grid.pp, replica, format_count(gpus, "GPU")));
  }
  grid.dp = static_cast<int>(gpus / replica);
  if (job.has("dp") && job.integer("dp", {1, fabric::kMaxGpus}) != grid.dp) {
    job.refuse("dp", fmt::format("must be {}, which is {} over tp x cp x pp; or leave it out",
                                 grid.dp, format_count(gpus, "GPU")));
  }
  check_heads(job, setup.model, grid.tp);
  read_expert_grid(job, setup);
}

void read_batch(Section& job, TrainingSetup& setup) {
  setup.sequence = job.integer("sequence", {1, kMaxTokens});
  setup.global_batch = job.integer("global_batch", {1, kMaxTokens});
  setup.micro_batch = job.integer("micro_batch", {1, kMaxTokens}, 1);
  setup.steps = job.integer("steps", {1, 100'000}, 1);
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
  setup.interleave = job.integer("interleave", {1, kMaxChunks / setup.grid.pp}, 1);
  if (setup.interleave > 1 && setup.grid.pp == 1) {
    job.warn("interleave", "changes nothing without a pipeline");
    setup.interleave = 1;
  }
  if (job.is_auto("stage_layers")) {
    if (setup.chunks() > layers) {
      job.refuse(setup.grid.pp > layers ? "pp" : "interleave",
                 fmt::format("makes pp x interleave = {} chunks of the model's {} layers; lower it",
                             setup.chunks(), layers));
    }
    setup.chunk_layers = split_layers(setup.model, setup.chunks());
    return;
  }
  for (const double count : job.numbers("stage_layers", {0, 1.0 * layers})) {
    if (count != std::floor(count))
      job.refuse("stage_layers", "counts layers; write whole numbers");
    setup.chunk_layers.push_back(static_cast<int>(count));
  }
  const int sum = std::accumulate(setup.chunk_layers.begin(), setup.chunk_layers.end(), 0);
  if (std::ssize(setup.chunk_layers) != setup.chunks() || sum != layers) {
    job.refuse("stage_layers",
               fmt::format("puts {} layers in {} chunks; list {} (pp x interleave) that sum to {}",
                           sum, setup.chunk_layers.size(), setup.chunks(), layers));
  }
}

void read_software(Section& job, const JobSetting& setting, TrainingSetup& setup) {
  training::Software& software = setup.software;
  software = read_by_name(job, "software", training::known_software());
  software.sequence_parallel = job.flag("sequence_parallel", software.sequence_parallel);
  const auto& shardings = training::kShardingNames;
  software.sharding = static_cast<training::Sharding>(
      job.choice("sharding", shardings, shardings[static_cast<std::size_t>(software.sharding)]));
  Section overlap = job.section("overlap", kOverlapKeys);
  // It is sequence parallelism's gathers and scatters that can be cut into the products.
  const double tensor = software.sequence_parallel ? software.overlap.tensor : 0;
  software.overlap = {
      overlap.number("tensor", {0, 1}, tensor), overlap.flag("context", software.overlap.context),
      overlap.flag("expert", software.overlap.expert), overlap.flag("data", software.overlap.data)};
  setup.gradient_size = job.choice("gradient_dtype", words({"bf16", "fp32"}), "bf16") == 0 ? 2 : 4;
  setup.buckets = job.integer("buckets", {1, kMaxChunks}, std::max(8, 16 / setup.grid.pp));
  read_steering(job, setting,
                software.sharding == training::Sharding::kNone
                    ? collective::Operation::kAllReduce
                    : collective::Operation::kReduceScatter,
                setup);
}

/// "auto" is the least that fits, and none if nothing does.
void read_recompute(Section& job, TrainingSetup& setup) {
  using enum training::Recompute;
  std::optional<training::Recompute> enough;
  for (const training::Recompute recompute : {kFull, kSelective, kNone}) {
    setup.recompute = recompute;
    if (fits(footprint_of(setup), setup.node)) enough = recompute;
  }
  const auto& names = training::kRecomputeNames;
  setup.recompute = job.is_auto("recompute")
                        ? enough.value_or(kNone)
                        : static_cast<training::Recompute>(job.choice("recompute", names));
  warn_unless_fits(
      job, footprint_of(setup), setup.node,
      enough ? fmt::format(R"(write recompute = "{}")", names[static_cast<std::size_t>(*enough)])
             : "no recomputation is enough, so raise tp, pp or cp, or shard more");
}

}  // namespace

WorkloadPointer read_training(Section& job, const JobSetting& setting) {
  TrainingSetup setup{{.model = read_model(job)}};
  setup.seed = setting.seed();
  read_grid(job, setting.ranks, setup);
  read_batch(job, setup);
  read_chunks(job, setup);
  read_gpu(job, setting.simulation, setup);
  read_software(job, setting, setup);
  require_bounded_time(job, setup.steps > 1 ? "steps" : "global_batch",
                       setup.model.flops_per_token(setup.sequence) * setup.sequence *
                           setup.global_batch * setup.steps / setting.ranks,
                       setup.node);
  read_recompute(job, setup);
  read_crossing(job, setting, setup.grid);

  const bool decides = job.is_auto("merge_layers");
  setup.merge_layers = !decides && job.flag("merge_layers", false);
  auto workload = make_job<training::TrainingJob>(job, setting, setup);
  if (!decides || workload->rough_messages() <= kMaxLayerMessages) return workload;
  setup.merge_layers = true;
  return make_job<training::TrainingJob>(job, setting, setup);
}

}  // namespace sennit::scenario
