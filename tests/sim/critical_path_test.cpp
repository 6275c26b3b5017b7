#include "collective/algorithms.h"
#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

using workload::Label;
using workload::Operation;

/// Each rank does its operations one after another.
class Script final : public workload::Workload {
 public:
  explicit Script(std::vector<std::vector<Operation>> ranks) : ranks_(std::move(ranks)) {}

  [[nodiscard]] std::unique_ptr<workload::Program> program(workload::Rank rank) const override {
    return rank < std::ssize(ranks_) ? std::make_unique<InTurn>(ranks_[rank]) : nullptr;
  }

 private:
  class InTurn final : public workload::Program {
   public:
    explicit InTurn(std::span<const Operation> operations) : left_(operations) {}

    std::optional<Operation> poll() override {
      if (left_.empty() || std::exchange(is_busy_, true)) return std::nullopt;
      return std::exchange(left_, left_.subspan(1)).front();
    }
    void finish(std::uint64_t /*id*/) override { is_busy_ = false; }

   private:
    std::span<const Operation> left_;
    bool is_busy_ = false;
  };

  std::vector<std::vector<Operation>> ranks_;
};

JobResult follow(const char* engine, const std::vector<std::vector<Operation>>& ranks) {
  Simulation simulation = scenario_with({engine, "job.0.start=1ms"}).simulation;
  simulation.jobs[0].workload = std::make_shared<Script>(ranks);
  return run(simulation, {.watch = [](int /*job*/, workload::Rank rank) { return rank == 1; }})
      .jobs[0];
}

TEST(CriticalPath, FollowsMessagesAndTheLastToJoinWithNoGap) {
  const Label slow{"slow"};
  const Label quick{"quick"};
  const Label message{"message"};
  const Label meeting{"meeting"};
  const Label sum{"sum"};
  const Operation local{0, workload::LocalCollective{{1, 1, 2}, 7, 50us}, &meeting};
  const Operation all_reduce{0,
                             workload::Collective{{collective::Operation::kAllReduce,
                                                   sennit::test::algorithm("ring"), 3, 30_kB},
                                                  {0, 1, 3},
                                                  8},
                             &sum};
  for (const char* engine : {"engine=packet", "engine=flow"}) {
    const JobResult job = follow(
        engine,
        {{{0, workload::Compute{300us}, &slow},
          {0, workload::Send{1, 1_MB, 5}, &message},
          all_reduce},
         {{0, workload::Compute{10us}, &quick}, {0, workload::Receive{0, 5}}, local, all_reduce},
         {{0, workload::Compute{20us}, &quick}, local, all_reduce}});
    std::vector<std::string> names;
    Duration reached = 1ms;
    for (const Span& span : job.critical_path) {
      names.push_back(span.label->name);
      EXPECT_EQ(std::exchange(reached, span.end), span.start);
    }
    EXPECT_THAT(names, testing::ElementsAre("slow", "message", "meeting", "sum")) << engine;
    EXPECT_EQ(reached, 1ms + *job.time);
    EXPECT_NEAR(micros(job.critical_path[2].end - job.critical_path[2].start), 50, 1.001);
    ASSERT_EQ(job.spans.size(), 4);
    EXPECT_EQ(job.spans[1].start, 1010us);
    EXPECT_EQ(job.spans[1].end, job.critical_path[1].end);
  }
}

TEST(CriticalPath, MayBeLongerThanTheStackIsDeep) {
  const std::vector<Operation> chain(200'000, {0, workload::Compute{1ns}});
  EXPECT_EQ(follow("engine=flow", {chain}).critical_path.size(), chain.size());
}

TEST(CriticalPath, ATimeLimitSaysWhoStillComputes) {
  for (const char* engine : {"engine=packet", "engine=flow"}) {
    Simulation simulation = scenario_with({engine, "time_limit=1ms"}).simulation;
    simulation.jobs[0].workload = std::make_shared<Script>(
        std::vector<std::vector<Operation>>{{}, {{0, workload::Compute{1s}}}});
    EXPECT_THAT(run(simulation).waiting,
                testing::ElementsAre(HasSubstr("gpu1 is still computing")));
  }
}

TEST(CriticalPath, AMeetingThatOneNeverJoinsNamesIt) {
  for (const char* engine : {"engine=packet", "engine=flow"}) {
    Simulation simulation = scenario_with({engine}).simulation;
    simulation.jobs[0].workload = std::make_shared<Script>(std::vector<std::vector<Operation>>{
        {{0, workload::LocalCollective{{0, 1, 2}, 7, 1us}}}, {}});
    EXPECT_THAT(run(simulation).waiting,
                testing::ElementsAre(HasSubstr("gpu0 waits for word that it is ready from gpu1")));
  }
}

}  // namespace
}  // namespace sennit::sim::test
