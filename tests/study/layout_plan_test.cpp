#include "study/plan/layout_plan.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "scenario/json.h"
#include "sim/run.h"
#include "study/plan/layout_space.h"
#include "support/errors.h"
#include "support/scenarios.h"

namespace sennit::study {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Two nodes of four GPUs, whose memory is too small for many layouts.
constexpr std::string_view kOpenJob = R"(
engine = "flow"
fabric = { gpus = 8, radix = 4, link_rate = "100Gbps" }
node = { gpu = "h100", gpus = 4, memory = "9GB" }

[[job]]
kind = "training"
model = { layers = 8, hidden = 2048, heads = 16, kv_heads = 4, ffn = 8192, vocabulary = 32000 }
sequence = 4096
global_batch = 8
)";

const std::string kWithExperts = "job.0.model.experts={count=4,top_k=2,ffn=2048}";
const std::string kInTwoSites = R"(sites={count=2,distance="100km",port_rate="100Gbps"})";

scenario::Document open_job(const std::vector<std::string>& settings = {},
                            std::string_view more = "") {
  return scenario::Document::parse({"test.toml", fmt::format("{}{}", kOpenJob, more)}, ".",
                                   settings);
}

LayoutPlan layouts_for(const std::vector<std::string>& settings,
                       const LayoutQuestion& question = {.runs = 8}) {
  return plan_layout(open_job(settings), question, {});
}

sim::TrainingResult training_of(const scenario::Document& document) {
  return *sim::run(scenario::read_scenario(document).simulation).jobs[0].training;
}

/// Simulates every `stride`-th layout of the space, and checks each bound above it on the way.
std::vector<double> steps_of_space(const scenario::Document& document, int stride = 1) {
  LayoutSpace space(document, 0, open_keys(document.root, layout_search_keys(0), {}), nullptr);
  std::vector<double> steps;
  int leaves = 0;
  for (std::vector<LayoutSpace::Node> left(1); !left.empty();) {
    const LayoutSpace::Node node = left.back();
    left.pop_back();
    if (node.settled != Settled::kAll) {
      std::ranges::copy(space.children(node, [] { return true; }), std::back_inserter(left));
    } else if (leaves++ % stride == 0) {
      std::vector<Edit> edits = space.edits_for(node.layout);
      for (Edit& edit : edits) edit.key.insert(0, "job.0.");
      const sim::TrainingResult result = training_of(edited(document, edits));
      const std::string name = fmt::format("{}; {}; {}", node.layout.degrees(),
                                           node.layout.pipeline(), node.layout.shards());
      // The memory of an order that adapts to the sites is known only once it has been planned.
      EXPECT_TRUE(result.model.fits() || node.layout.schedule == "delay-aware") << name;
      EXPECT_LE(node.step.bound, to_seconds(result.step) * (1 + 1e-9)) << name;
      steps.push_back(to_seconds(result.step));
    }
  }
  return steps;
}

TEST(LayoutPlan, NoBoundExceedsItsSimulatedStep) {
  const std::vector<std::vector<std::string>> cases = {
      {},
      {kWithExperts, "job.0.expert_skew=natural"},
      {kWithExperts, "job.0.overlap.expert=true", "job.0.software=megatron", "job.0.steps=2"},
      {"job.0.model.tied=true", "job.0.sequence_parallel=false", "job.0.placement=0,4,1,5,2,3",
       "job.0.global_batch=12"},
      {kInTwoSites, "job.0.software=torchtitan", "job.0.cp=1", "job.0.tp=2", "job.0.sequence=128",
       "job.0.model.hidden=256", "job.0.model.ffn=256", "job.0.model.vocabulary=256"}};
  for (const std::vector<std::string>& settings : cases) {
    SCOPED_TRACE(fmt::format("{}", fmt::join(settings, " ")));
    EXPECT_GE(steps_of_space(open_job(settings), 101).size(), 3);
  }
}

TEST(LayoutPlan, PruningNeverLosesTheBestLayout) {
  const std::vector<std::vector<std::string>> cases = {
      {"job.0.cp=1", "job.0.micro_batch=1", "job.0.sharding=optimizer"},
      {kWithExperts, "job.0.cp=1", "job.0.tp=1", "job.0.micro_batch=1", "job.0.interleave=1"}};
  for (const std::vector<std::string>& settings : cases) {
    const std::vector<double> all = steps_of_space(open_job(settings));
    const LayoutPlan plan = layouts_for(settings, {.top = 1, .runs = 96});
    EXPECT_TRUE(plan.is_proven());
    EXPECT_EQ(plan.layouts.at(0).step_s, std::ranges::min(all));
    EXPECT_LT(plan.runs, std::ssize(all));
  }
}

TEST(LayoutPlan, NoLayoutWrittenByHandBeatsThePlan) {
  const LayoutPlan plan = layouts_for({}, {.top = 1, .runs = 24});
  int fitting = 0;
  for (const int tp : {1, 2, 4}) {
    for (const int pp : {1, 2}) {
      for (const std::string_view sharding : {"optimizer", "full"}) {
        const sim::TrainingResult result =
            training_of(open_job({fmt::format("job.0.tp={}", tp), fmt::format("job.0.pp={}", pp),
                                  fmt::format("job.0.sharding={}", sharding)}));
        if (!result.model.fits()) continue;
        ++fitting;
        EXPECT_LE(plan.layouts.at(0).step_s, to_seconds(result.step));
      }
    }
  }
  EXPECT_GT(fitting, 4);
}

TEST(LayoutPlan, EachListedScenarioRunsAsPlannedOnAnyNumberOfCores) {
  const LayoutPlan plan = layouts_for({kWithExperts, "job.0.measured_step=1s"});
  const LayoutPlan again = plan_layout(open_job({kWithExperts}), {.runs = 8}, {.threads = 3});
  ASSERT_GE(plan.layouts.size(), 3);
  ASSERT_EQ(plan.layouts.size(), again.layouts.size());
  EXPECT_TRUE(std::ranges::is_sorted(plan.layouts, {}, &TimedLayout::step_s));
  for (std::size_t index = 0; index < plan.layouts.size(); ++index) {
    const std::string text = scenario::print_json(plan.layouts[index].trial.scenario);
    EXPECT_EQ(text, scenario::print_json(again.layouts[index].trial.scenario));
    const sim::TrainingResult result =
        training_of(scenario::Document::parse({"s.json", text}, "."));
    EXPECT_EQ(to_seconds(result.step), plan.layouts[index].step_s);
    EXPECT_TRUE(result.model.fits());
  }
}

TEST(LayoutPlan, AStatedKeyStaysUntilItIsFreed) {
  const scenario::Document document = open_job({}, "tp = 8\nrecompute = \"full\"\n");
  const auto plan = [&](std::vector<std::string> freed) {
    return plan_layout(document, {.freed = std::move(freed), .runs = 4}, {});
  };
  for (const TimedLayout& timed : plan({}).layouts) EXPECT_EQ(timed.layout.grid.tp, 8);
  const LayoutPlan freed = plan({"tp"});
  EXPECT_LT(freed.layouts.at(0).layout.grid.tp, 8);  // Eight would span the two nodes.
  EXPECT_EQ(freed.layouts.at(0).layout.recompute, training::Recompute::kFull);
  EXPECT_GT(freed.stated.value().step_s, freed.layouts.at(0).step_s);
  EXPECT_THAT(test::refusal_of([&] { plan({"tp,shedule"}); }),
              HasSubstr("did you mean \"schedule\""));
}

TEST(LayoutPlan, AWholeLayoutIsTheOneToBeatButFlagsStillFixKeys) {
  const auto best = [](const std::vector<std::string>& settings, std::vector<std::string> freed) {
    const LayoutQuestion question{.freed = std::move(freed), .runs = 4};
    return plan_layout(open_job(settings, "tp = 8\ncp = 1\npp = 1\n"), question, {})
        .layouts.at(0)
        .layout.grid.tp;
  };
  EXPECT_LT(best({}, {}), 8);
  EXPECT_EQ(best({}, {"none"}), 8);
  EXPECT_EQ(best({"job.0.tp=8"}, {}), 8);
  EXPECT_EQ(best({"job.0.tp=8"}, {"all"}), 8);
}

TEST(LayoutPlan, SaysWhyThereIsNoLayout) {
  EXPECT_THAT(
      layouts_for({"node.memory=3100MB"}).why_none,
      testing::AllOf(HasSubstr("No layout fits in memory"), HasSubstr("of a GPU's 3.1 GB")));
  EXPECT_THAT(layouts_for({"job.0.tp=3"}).why_none, HasSubstr("does not divide the job's 8 GPUs"));
  EXPECT_THAT(layouts_for({"job.0.schedule=zb-v", "job.0.pp=1"}).why_none,
              HasSubstr("needs a pipeline"));
  EXPECT_THAT(layouts_for({"job.0.sla.deadline=1ms"}).why_none, HasSubstr("misses its SLA"));
  EXPECT_THAT(test::refusal_of([] { layouts_for({R"(job=[{kind="permutation",size="1MB"}])"}); }),
              HasSubstr("no job has kind = \"training\""));
  EXPECT_THAT(test::refusal_of([] { layouts_for({"job.0.size=1MB"}); }), HasSubstr("job.0.size"));
}

TEST(LayoutPlan, StoppingGivesTheBestSoFar) {
  const PlanOptions options{.go_on = [](const PlanProgress& now) { return now.runs < 3; }};
  const LayoutPlan plan = plan_layout(open_job(), {}, options);
  EXPECT_TRUE(plan.is_interrupted);
  EXPECT_EQ(plan.runs, 3);
  EXPECT_FALSE(plan.layouts.empty());
  EXPECT_LT(plan.untried_bound_s, kUnknownTime);
}

std::string export_for(std::string framework, std::vector<std::string> settings) {
  settings.insert(settings.end(), {"job.0.tp=2", "job.0.cp=1", "job.0.pp=2", "job.0.micro_batch=1",
                                   "node.memory=80GB"});
  const LayoutPlan plan =
      layouts_for(settings, {.top = 1, .framework = std::move(framework), .runs = 1});
  return plan.layouts.empty() ? fmt::format("{} {}", plan.why_none, fmt::join(plan.kept_out, "; "))
                              : plan.layouts.front().exported.value().text;
}

TEST(LayoutExport, MegatronGetsTheLayoutAsArguments) {
  const std::string text = export_for(
      "megatron", {kWithExperts, "job.0.ep=2", "job.0.expert_tp=1", "job.0.stage_layers=[1,4,3,0]",
                   "job.0.recompute=full", "job.0.recompute_layers=2", "job.0.name=$(boom)"});
  for (const std::string_view line :
       {"--tensor-model-parallel-size 2 \\\n", "--pipeline-model-parallel-layout 'Et|t*4|ttt|L'",
        "--expert-model-parallel-size 2", "--expert-tensor-parallel-size 1", "--num-query-groups 4",
        "--recompute-method block \\\n--recompute-num-layers 2\n", "--global-batch-size 8"}) {
    EXPECT_THAT(text, HasSubstr(std::string(line)));
  }
  EXPECT_THAT(text, Not(HasSubstr("boom")));
}

TEST(LayoutExport, TorchtitanGetsEachChunksModules) {
  const std::string text =
      export_for("torchtitan", {"job.0.schedule=zb-v", "job.0.stage_layers=[1,3,4,0]"});
  for (const std::string_view line :
       {"local_batch_size = 4\n", "data_parallel_shard_degree = 2\n", "\"ZBVZeroBubble\"",
        R"(["tok_embeddings", "layers.0"],)", R"(["layers.1", "layers.2", "layers.3"],)",
        R"(["norm", "output"],)", "mode = \"none\""}) {
    EXPECT_THAT(text, HasSubstr(std::string(line)));
  }
}

TEST(LayoutExport, WhatAFrameworkLacksIsNamed) {
  EXPECT_THAT(export_for("megatron", {"job.0.schedule=zb-v"}),
              HasSubstr("schedules other than 1F1B"));
  EXPECT_THAT(export_for("torchtitan", {"job.0.sharding=optimizer"}),
              HasSubstr("the optimizer alone"));
  EXPECT_THAT(test::refusal_of([] { export_for("torchtitan", {"job.0.gradient_dtype=bf16"}); }),
              HasSubstr("gradients in BF16"));
}

}  // namespace
}  // namespace sennit::study
