// Jobs on one GPU share its compute, its links within the node and its memory.

#include "sim/fixed_workload.h"
#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

using workload::Compute;
using Programs = std::vector<std::vector<FixedWorkload::Action>>;

constexpr std::string_view kTwoNodes = R"(
fabric = { gpus = 8, radix = 16, link_rate = "400Gbps" }
node = { gpus = 4, gpu = "h100", scale_up_rate = "100GB/s" }
job = [{ kind = "permutation", size = "1kB" }]
)";
constexpr std::string_view kTrains = R"(kind="training",sequence=512,global_batch=8,tp=2,pp=2,)"
                                     "model={layers=4,hidden=256,heads=4,ffn=1024,vocabulary=512}";

class SharedGpus : public testing::TestWithParam<std::string> {
 protected:
  /// Each of `jobs` is the inside of a job's table.
  static Result run_jobs(const std::vector<std::string>& jobs, std::vector<std::string> more = {},
                         int threads = 1) {
    std::string list;
    for (const std::string& job : jobs) list += '{' + job + "},";
    more.insert(more.end(), {"engine=" + GetParam(), "job=[" + list + ']'});
    return run(scenario_with(more, kTwoNodes).simulation, {.threads = threads});
  }

  /// Returns each job's microseconds.
  static std::vector<double> times_of(const std::vector<Programs>& jobs) {
    Simulation simulation = scenario_with({"engine=" + GetParam()}, kTwoNodes).simulation;
    simulation.jobs.resize(jobs.size(), Job(simulation.jobs.front()));
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      simulation.jobs[job].workload = std::make_shared<FixedWorkload>(jobs[job]);
    }
    std::vector<double> times;
    for (const JobResult& job : run(simulation).jobs) times.push_back(micros(job.time));
    return times;
  }

  static auto are_near(const std::vector<double>& times, double within = 1e-3) {
    return testing::Pointwise(testing::DoubleNear(within), times);
  }
};

TEST_P(SharedGpus, GiveEachJobWithWorkAnEqualShare) {
  EXPECT_THAT(times_of({{{Compute{100us}}}, {{Compute{200us}}}, {{Compute{400us}}}}),
              are_near({300, 500, 700}));
  // The first job has done 60 us when the second comes, and shares the other 40.
  EXPECT_THAT(times_of({{{Compute{100us}}}, {{workload::Timer{60us}, Compute{100us}}}}),
              are_near({140, 200}));
}

TEST_P(SharedGpus, SlowNoJobThatNeedsAnotherGpuOrAnotherPartOfIt) {
  EXPECT_THAT(times_of({{{Compute{100us}}}, {{}, {Compute{100us}}}}), are_near({100, 100}));
  EXPECT_THAT(times_of({{{Compute{100us}}}, {{Compute{100us, {.links = 1}}}}}),
              are_near({100, 100}));
}

TEST_P(SharedGpus, HoldUpAGroupForItsMostCrowdedMember) {
  const workload::LocalCollective first{{.size = 2}, 1, 1000us};
  const workload::LocalCollective second{{.size = 2}, 2, 1000us};
  const Programs pair{{first, second}, {first, second}};
  EXPECT_THAT(times_of({pair, {{}, {Compute{500us, {.links = 1}}}}}), are_near({2500, 1000}, 3));
}

TEST_P(SharedGpus, CarryNoMoreThanANodesLinksCan) {
  const std::string sum = R"(kind="collective",op="all-reduce",size="100MB",placement="0-2")";
  const double alone = micros(run_jobs({sum}).time);
  EXPECT_NEAR(micros(run_jobs({sum, sum, sum}).time) / alone, 3, 0.1);
  // 100 MB take a millisecond of the link, whether they leave a member or reach one.
  for (const char* ends : {"from=0,to=3", "from=3,to=0"}) {
    const std::string copy = fmt::format(R"(kind="flows",flows=[{{{},size="100MB"}}])", ends);
    EXPECT_NEAR(micros(run_jobs({sum, copy}).time) - alone, 1000, 40) << ends;
  }
}

TEST_P(SharedGpus, ComputeForOneTrainingJobAtATimeAndSayWhy) {
  const std::string trains(kTrains);
  const JobResult alone = run_jobs({trains}).jobs[0];
  const Result result = run_jobs({trains, trains, trains, trains});
  EXPECT_THAT(micros(result.time),
              between(4 * micros(alone.training->breakdown.parts[0]), 4 * micros(alone.time)));
  for (const JobResult& job : result.jobs) {
    EXPECT_EQ(job.ideal_time, alone.ideal_time);
    EXPECT_EQ(job.training->limited_by(), "other_jobs");
    EXPECT_EQ(job.training->breakdown.parts[0] / 1us, alone.training->breakdown.parts[0] / 1us);
    Duration sum{};
    for (const auto& [name, time] : job.training->breakdown.named()) sum += time;
    EXPECT_EQ(sum, job.training->step);
  }
}

TEST_P(SharedGpus, ThreadedRunsAgreeWhereJobsOverlapInPart) {
  const std::string trains(kTrains);
  const std::vector<std::string> jobs{trains, trains + R"(,placement="6,1,2,5",start="90us")"};
  const Result result = run_jobs(jobs);
  EXPECT_GT(result.jobs[0].training->breakdown.other_jobs, 0s);
  EXPECT_EQ(run_jobs(jobs, {}, 2).digest, result.digest);
}

TEST_P(SharedGpus, CostNothingToJobsThatTakeTurns) {
  const std::string trains(kTrains);
  const Result result = run_jobs({trains, trains + R"(,start="1s")"});
  EXPECT_NEAR(micros(result.jobs[0].time), micros(run_jobs({trains}).time), 1);
  EXPECT_EQ(result.jobs[1].training->breakdown.other_jobs, 0s);
}

TEST_P(SharedGpus, HoldEveryModelThatRunsAtOnce) {
  // The weights take 16 GB of each GPU.
  const std::string serves =
      R"(kind="inference",model="llama3.1-8b",tp=1,prompt=8,batch=1,output=2,)";
  const Result result =
      run_jobs({serves + R"(placement="0-1")", serves + R"(placement="1-2")",
                serves + R"(placement="3")", serves + R"(placement="0-1",start="1s")"},
               {"node.memory=24GB"});
  for (const int job : {0, 1}) {
    EXPECT_FALSE(result.jobs[job].fits_in_memory());
    EXPECT_NEAR(static_cast<double>(result.jobs[job].model()->total_memory), 32.1e9, 0.1e9);
    EXPECT_GT(result.jobs[job].inference->token.breakdown.other_jobs, 0s);
    EXPECT_EQ(result.jobs[job].inference->token.breakdown.exposed(), 0s);
  }
  for (const int job : {2, 3}) EXPECT_TRUE(result.jobs[job].fits_in_memory());
  EXPECT_THAT(result.warnings, testing::ElementsAre(HasSubstr("inference-0 will not fit"),
                                                    HasSubstr("inference-1 will not fit")));
}

INSTANTIATE_TEST_SUITE_P(Engines, SharedGpus, testing::Values("packet", "flow"));

}  // namespace
}  // namespace sennit::sim::test
