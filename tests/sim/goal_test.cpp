#include "sim/simulate.h"
#include "support/errors.h"

namespace sennit::sim::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;

scenario::Scenario goal_scenario(std::string_view text, std::string setting = "seed=1") {
  const ScratchFolder folder;
  return scenario_with({trace_job(folder.write("schedule.txt", text)), std::move(setting)});
}

double goal_micros(std::string_view text, std::string setting = "seed=1") {
  return micros(run(goal_scenario(text, std::move(setting)).simulation).jobs[0].time);
}

std::string goal_refusal(std::string_view text, std::string setting = "seed=1") {
  return sennit::test::refusal_of([&] { goal_scenario(text, setting); });
}

std::string two_ranks(std::string_view first, std::string_view second = "") {
  return fmt::format("num_ranks 2\nrank 0 {{\n{}\n}}\nrank 1 {{\n{}\n}}", first, second);
}

TEST(Goal, RunsOneCalcAtATimeOnEachCpu) {
  const std::string schedule = two_ranks("calc 3000\ncalc 4000\ncalc 6000 cpu 1");
  EXPECT_DOUBLE_EQ(goal_micros(schedule), 7);
  EXPECT_DOUBLE_EQ(goal_micros(schedule, "job.0.compute_scale=0.5"), 3.5);
}

TEST(Goal, RequiresAnEndAndIrequiresAStart) {
  const std::string calcs = "a: calc 1000\nb: calc 5000\nc: calc 2000 cpu 1\nb requires a\n";
  EXPECT_DOUBLE_EQ(goal_micros(two_ranks(calcs + "c requires b")), 8);
  EXPECT_DOUBLE_EQ(goal_micros(two_ranks(calcs + "c irequires b")), 6);
  EXPECT_DOUBLE_EQ(goal_micros(two_ranks("c requires j\nj: calc 0\nj requires b\n" + calcs)), 8);
}

TEST(Goal, ALateMessageCanGiveALuckierOrderButNotBeatTheIdeal) {
  // If `long` is ready before the 20 us timer ends, it holds up `short` and the 1 ms that follow.
  const std::string schedule = two_ranks(
      "r: recv 60000b from 1\nlong: calc 1000000\nlong requires r\n"
      "timer: calc 20000 cpu 1\nshort: calc 1000\nshort requires timer\n"
      "rest: calc 1000000 cpu 1\nrest requires short",
      "send 60000b to 0");
  const JobResult prompt = run(goal_scenario(schedule).simulation).jobs[0];
  const JobResult late =
      run(goal_scenario(schedule, R"(fault=[{kind="slow",target="gpu1",rate="1Gbps"}])").simulation)
          .jobs[0];
  EXPECT_GT(micros(prompt.time), 2000);
  EXPECT_LT(micros(late.time), 1200);
  EXPECT_THAT(micros(late.ideal_time), between(1021, micros(late.time)));
}

TEST(Goal, TheIdealCountsTheTurnsOnACpuThatHoldInEveryOrder) {
  const auto ideal_micros = [](const std::string& first) {
    return micros(run(goal_scenario(two_ranks(first)).simulation).jobs[0].ideal_time);
  };
  const std::string calcs = "a: calc 3000\nb: calc 4000\nc: calc 5000 cpu 1\n";
  const std::string b_is_later = "t: calc 1000 cpu 2\nb requires t\n";
  EXPECT_DOUBLE_EQ(ideal_micros(calcs + "c requires b"), 12);
  EXPECT_DOUBLE_EQ(ideal_micros(calcs + b_is_later + "c requires a\nc requires b"), 12);
  EXPECT_DOUBLE_EQ(ideal_micros(calcs + b_is_later + "d: calc 0 cpu 3\nd requires a"), 7);
}

TEST(Goal, TakesCommentsCrlfAndTightBraces) {
  EXPECT_DOUBLE_EQ(goal_micros("/* a\r\nb */ num_ranks 1 // one\r\nrank 0{\r\nl1:calc 9000}"), 9);
}

TEST(Goal, ALargeSendWaitsForItsReceive) {
  const std::string schedule =
      two_ranks("send 10000000b to 1", "a: calc 1000000\nb: recv 10000000b from 0\nb requires a");
  const double transfer = wire_micros(10_MB, 8);
  EXPECT_THAT(goal_micros(schedule), between(1000 + transfer, 1020 + transfer));
  EXPECT_DOUBLE_EQ(goal_micros(schedule, "job.0.eager_limit=1GB"), 1000);
}

TEST(Goal, SendsThatWaitForEachOtherGoAtOnceUnlessTheLimitWasAskedFor) {
  const std::string schedule =
      two_ranks("s: send 70000b to 1\nr: recv 70000b from 1\nr requires s",
                "s: send 70000b to 0\nr: recv 70000b from 0\nr requires s");
  EXPECT_THAT(goal_scenario(schedule).findings.warnings, ElementsAre(HasSubstr("none waits")));
  EXPECT_LT(goal_micros(schedule), 20);
  EXPECT_THAT(goal_refusal(schedule, "job.0.eager_limit=1kB"), HasSubstr("raise eager_limit"));
}

TEST(Goal, MatchesByTagAndNotByOrder) {
  EXPECT_THAT(goal_micros(two_ranks("send 1b to 1 tag 7\nc: calc 100000\ns: send 1b to 1 tag 8\n"
                                    "s requires c",
                                    "r: recv 1b from 0 tag 8\nc: calc 50000\nc requires r\n"
                                    "recv 1b from 0 tag 7")),
              between(150, 155));
}

TEST(Goal, AWildcardTakesTheFirstMessageThatNoOtherReceiveNeeds) {
  const auto schedule = [](std::string_view source) {
    return fmt::format(
        "num_ranks 3\nrank 0 {{\na: recv 1b from -1 tag -1\nb: calc 100000\nb requires a\n"
        "c: recv 1b from {} tag 5\nc requires b\n}}\n"
        "rank 1 {{\na: calc 60000\nb: send 1b to 0 tag 5\nb requires a\n}}\n"
        "rank 2 {{\nsend 1b to 0 tag 5\n}}",
        source);
  };
  EXPECT_THAT(goal_micros(schedule("-1")), between(100, 105));
  EXPECT_THAT(goal_micros(schedule("2")), between(160, 165));
}

TEST(Goal, WildcardsOfEachKindShareMessagesThatCameEarly) {
  const std::string schedule =
      two_ranks("send 1b to 1 tag 1\nsend 1b to 1 tag 2\nsend 1b to 1 tag 3\nsend 1b to 1 tag 4",
                "w: calc 100000\na: recv 1b from -1 tag 2\nb: recv 1b from 0 tag -1\n"
                "c: recv 1b from -1 tag -1\nd: recv 1b from 0 tag 1\n"
                "a requires w\nb requires a\nc requires b\nd requires c");
  EXPECT_THAT(goal_micros(schedule), between(99, 105));
}

TEST(Goal, ARankMaySendToItself) {
  EXPECT_DOUBLE_EQ(goal_micros(two_ranks(
                       "send 900000b to 0\nr: recv 900000b from 0\nc: calc 2000\nc requires r")),
                   2);
}

TEST(Goal, NamesEveryLinkOfACycle) {
  EXPECT_THAT(goal_refusal(two_ranks("r: recv 1b from 1\ns: send 1b to 1\ns requires r",
                                     "r: recv 1b from 0\ns: send 1b to 0\ns requires r")),
              AllOf(HasSubstr(":3: rank 0, line 3 (\"r\") waits for itself in a cycle"),
                    HasSubstr("waits for a message from rank 1, line 9 (\"s\")"),
                    HasSubstr("rank 0, line 4 (\"s\") depends on rank 0, line 3")));
  EXPECT_THAT(goal_refusal(two_ranks("", "a: calc 1\na irequires a")),
              HasSubstr("rank 1, line 6 (\"a\") waits for itself"));
}

TEST(Goal, NamesTheUnmatchedMessageAndNotWhatWaitsBehindIt) {
  EXPECT_THAT(goal_refusal(two_ranks("recv 1b from 1",
                                     "s: send 1b to 0\nr: recv 1b from 0 tag 4\ns requires r")),
              HasSubstr("rank 1, line 7 (\"r\") is an unmatched receive from rank 0 with tag 4"));
  EXPECT_THAT(goal_refusal(two_ranks("send 1b to 1\nsend 99999b to 1", "recv 1b from 0")),
              AllOf(HasSubstr("line 4 (\"send\") is an unmatched send"), HasSubstr("too few")));
}

TEST(Goal, RefusesMistakesByLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {two_ranks("l1: put 4b to 1"), ":3: \"put\" is no operation"},
      {two_ranks("send 4 to 1"), ":3: a send is written like"},
      {two_ranks("send 4b to 2"), ":3: the peer is \"2\""},
      {two_ranks("calc 1.5"), ":3: the time in nanoseconds"},
      {two_ranks("calc 1 calc 2"), ":3: \"calc\" is out of place"},
      {two_ranks("calc 900000000000000000"), "10 days"},
      {two_ranks("calc 800000000000000\ncalc 800000000000000"), "ends after 10 days"},
      {two_ranks("a: calc 1\na: calc 2"), ":4: the label \"a\" is taken by line 3"},
      {two_ranks("a: calc 1", "b: calc 1\nb requires a"), ":7: rank 1 has no operation"},
      {two_ranks("/* calc 1"), ":3: this comment never ends"},
      {two_ranks(""), "has nothing for any rank to do"},
      {"num_ranks 2\nrank 0 {\ncalc 1\n", ":2: the block of rank 0 has no \"}\""},
      {"num_ranks 2\nrank 0 {\n}\nrank 0 {\n}", ":4: rank 0 has a block at line 2"},
      {"num_ranks 2000000000", "the job has only 32 GPUs"},
      {"rank 0 {\n}", "opens with a line like"}};
  for (const auto& [text, message] : cases) EXPECT_THAT(goal_refusal(text), HasSubstr(message));
  EXPECT_THAT(goal_refusal(two_ranks("calc 1"), "job.0.dimensions=[2]"), HasSubstr("a GOAL trace"));
}

TEST(Goal, WarnsOnceOfWhatItDoesNotApply) {
  EXPECT_THAT(
      goal_scenario("num_ranks 2\nrank 0 {\ncalc 1 gpu_id 3\ncalc 1 gpu_id 4\n}").findings.warnings,
      ElementsAre(HasSubstr(":3: \"gpu_id\""), HasSubstr("no block for rank 1")));
}

TEST(Goal, RunsOtherPeoplesSchedules) {
  const std::filesystem::path folder = sennit::test::outside_data("goal");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "outside data is absent";
  EXPECT_EQ(simulate({trace_job(folder / "loggopsim_binary_tree_32.goal")}).jobs[0].completed_flows,
            31);
  EXPECT_THAT(micros(simulate({trace_job(folder / "llamp_non_blocking.goal")}).jobs[0].time),
              between(7, 10));
}

}  // namespace
}  // namespace sennit::sim::test
