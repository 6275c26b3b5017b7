#include <csignal>

#include <gmock/gmock.h>

#include "study/dispatch.h"
#include "study/process_pool.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/scenarios.h"

namespace sennit::study {
namespace {

namespace fs = std::filesystem;
using test::contents_of;
using test::refusal_of;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

Words values_of(const std::string& varied) {
  const Grid grid(Words{varied}, false, {});
  Words values;
  for (const Grid::Choice& choice : grid.axes().front().choices) values.push_back(choice.written);
  return values;
}

TEST(Grid, ReadsListsArraysAndRanges) {
  EXPECT_THAT(values_of("a=1MB, 2MB"), ElementsAre("1MB", "2MB"));
  EXPECT_THAT(values_of(R"(a=["0-3,8", "0-7",])"), ElementsAre(R"("0-3,8")", R"("0-7")"));
  EXPECT_THAT(values_of("a=[[16,8],[32,16]]"), ElementsAre("[16,8]", "[32,16]"));
  EXPECT_THAT(values_of("a=[16,8],[32,16]"), ElementsAre("[16,8]", "[32,16]"));
  EXPECT_THAT(values_of("a=[],[{b='],',c=2}]"), ElementsAre("[]", "[{b='],',c=2}]"));
  EXPECT_THAT(values_of("a=3..5,9"), ElementsAre("3", "4", "5", "9"));
  EXPECT_THAT(values_of("a=../x.csv,it's,b"), ElementsAre("../x.csv", "it's", "b"));
}

TEST(Grid, MultipliesOrZips) {
  const Words varied{"a=1,2", "b=x,y"};
  const Grid product(varied, false, Words{"c=0"});
  ASSERT_EQ(product.size(), 4);
  EXPECT_THAT(product.settings(1), ElementsAre("c=0", "a=1", "b=y"));
  EXPECT_THAT(product.settings(2), ElementsAre("c=0", "a=2", "b=x"));
  const Grid zipped(varied, true, {});
  ASSERT_EQ(zipped.size(), 2);
  EXPECT_THAT(zipped.settings(1), ElementsAre("a=2", "b=y"));
}

TEST(Grid, RefusesWhatItCouldNotHonour) {
  const auto refusal = [](const Words& varied, bool zip = false, const Words& fixed = {}) {
    return refusal_of([&] { return Grid(varied, zip, fixed); });
  };
  EXPECT_THAT(refusal({"a"}), HasSubstr("KEY=VALUES"));
  EXPECT_THAT(refusal({"a=1,,2"}), HasSubstr("empty value"));
  EXPECT_THAT(refusal({"a=[]"}), HasSubstr("empty value"));
  EXPECT_THAT(refusal({"a=5..1"}), HasSubstr("count up"));
  EXPECT_THAT(refusal({"a=1,2", "b=1,2,3"}, true), HasSubstr("as many"));
  EXPECT_THAT(refusal({"a=1,2", "a=3"}), HasSubstr("would undo --vary a"));
  EXPECT_THAT(refusal({"a={},{}"}, false, {"a.b=1"}), HasSubstr("would undo --set a.b"));
  EXPECT_THAT(refusal({"a=1..1000", "b=1..1000"}), HasSubstr("1,000,000 points"));
}

TEST(ProcessPool, KeepsATasksDeathToItself) {
  ProcessPool pool;
  pool.start(0, [] { return std::string(200'000, 'x'); });  // More than a pipe holds.
  pool.start(1, [] { return std::to_string(raise(SIGKILL)); });
  pool.start(2, []() -> std::string { throw std::runtime_error("no luck"); });
  std::map<std::int64_t, ProcessPool::Finished> ends;
  while (ends.size() < 3) {
    for (const auto& finished : pool.collect(1s)) ends[finished.id] = finished;
  }
  EXPECT_EQ(ends[0].output.size(), 200'000);
  EXPECT_EQ(ends[0].failure, "");
  EXPECT_THAT(ends[1].failure, HasSubstr("killed"));
  EXPECT_EQ(ends[2].failure, "no luck");
}

class SweepTest : public testing::Test {
 protected:
  /// Returns how many points it ran.
  std::int64_t sweep_into(std::string_view out, const Words& varied, Shard shard = {},
                          const BatchOptions& options = {}) {
    SweepPlan plan(scenario, {varied, false, Words{"job.0.flows.0.size=20kB"}});
    last = plan.prepare();
    const SweepFolder kept(folder.path() / out, last);
    kept.load(last);
    const std::int64_t ran = lead_sweep(plan, last, kept, shard, nullptr, options);
    kept.publish(last);
    return ran;
  }
  [[nodiscard]] std::string table(std::string_view out) const {
    return contents_of(folder.path() / out / "results.csv");
  }

  test::ScratchFolder folder;
  fs::path scenario = folder.write("s.toml", test::kSmallFabric);
  Words six{"fabric.planes=1,2,4", "seed=1..2"};
  Sweep last;
};

TEST_F(SweepTest, APointIsTheRunWithItsSettings) {
  sweep_into("out", six);
  const sim::Result alone = sim::run(
      test::scenario_with({"job.0.flows.0.size=20kB", "fabric.planes=2", "seed=2"}).simulation);
  EXPECT_EQ(last.points[3]->figure("time_s"), to_seconds(alone.time));
  EXPECT_EQ(std::stoull(last.points[3]->digest, nullptr, 16), alone.digest);
  EXPECT_EQ(last.points[3]->figure("bill.switches"), 2 * (8 + 4));
}

TEST_F(SweepTest, TheTableIsTheSameOnAnyCoresAndInAnyShards) {
  sweep_into("whole", six);
  EXPECT_EQ(std::ranges::count(table("whole"), '\n'), 1 + 6);
  sweep_into("cores", six, {}, {.threads = 4});
  EXPECT_EQ(table("cores"), table("whole"));
  EXPECT_EQ(sweep_into("shards", six, {3, 4}), 1);
  EXPECT_EQ(std::ranges::count(table("shards"), '\n'), 1 + 1);
  for (const int shard : {1, 0, 2}) sweep_into("shards", six, {shard, 4});
  EXPECT_EQ(table("shards"), table("whole"));
}

TEST_F(SweepTest, ResumesWithoutRepeatingOrLosingWork) {
  const auto stop_after_two = [](double done, std::int64_t /*total*/) {
    if (done == 2) throw InputError("stopped");
  };
  EXPECT_THROW(sweep_into("out", six, {}, {.on_progress = stop_after_two}), InputError);
  EXPECT_EQ(sweep_into("out", six), 4);
  EXPECT_EQ(sweep_into("out", six), 0);
  sweep_into("whole", six);
  EXPECT_EQ(table("out"), table("whole"));

  folder.write("out/points/" + last.keys[0] + ".json", R"({"format": 1, "sta)");
  SweepFolder(folder.path() / "out", last).store(last.keys[1], {std::string(Point::kFailed)});
  EXPECT_EQ(sweep_into("out", six), 2);
  EXPECT_EQ(table("out"), table("whole"));
  EXPECT_EQ(sweep_into("out", {"fabric.planes=1,2,4", "seed=1..3"}), 3);
}

TEST_F(SweepTest, NeverTakesAPointOfOtherInputForItsOwn) {
  const Words varied{R"(job=[[{kind="matrix",file="m.csv"}]])"};
  const auto sweep_matrix = [&] {
    SweepPlan plan(scenario, {varied, false, {}});
    return std::pair(plan.prepare(), plan);
  };
  folder.write("m.csv", "0,1000\n0,0\n");
  auto [before, plan] = sweep_matrix();
  folder.write("s.toml", std::string(test::kSmallFabric) + "# A comment changes nothing.\n");
  EXPECT_EQ(sweep_matrix().first.keys, before.keys);
  folder.write("m.csv", "0,2000\n0,0\n");
  EXPECT_NE(sweep_matrix().first.keys, before.keys);
  EXPECT_EQ(plan.run(0, before.keys[0], before.engine.name, 1).status, Point::kFailed);
}

TEST_F(SweepTest, APointThatCannotRunIsARow) {
  sweep_into("out", {"fabric.planes=9,1", "time_limit=1us,1s"});
  EXPECT_THAT(table("out"), HasSubstr("\n0,9,1us,bad-input,"));
  EXPECT_THAT(table("out"), HasSubstr("--vary fabric.planes: fabric.planes = 9 is out of range"));
  EXPECT_THAT(table("out"), HasSubstr("\n2,1,1us,time-limit,packet,"));
  EXPECT_THAT(table("out"), HasSubstr("\n3,1,1s,complete,packet,"));
  EXPECT_THAT(refusal_of([&] { sweep_into("none", {"fabric.plans=1,2"}); }), HasSubstr("planes"));
  EXPECT_FALSE(exists(folder.path() / "none"));
}

TEST_F(SweepTest, SaysWhichPointsAreNotToBeRankedAndWhichFiguresAreEstimates) {
  const Words varied{"engine=flow", "fault=[],[{kind='down',target='plane0'}]",
                     "job.0.sla.deadline=1ns,1s"};
  sweep_into("out", varied);
  EXPECT_EQ(sweep_into("out", varied), 0);
  EXPECT_THAT(last.ruled_out(0), ElementsAre("missed-sla"));
  EXPECT_THAT(last.ruled_out(1), testing::IsEmpty());
  EXPECT_THAT(last.ruled_out(3), ElementsAre("fault"));
  EXPECT_THAT(table("out"), HasSubstr(",missed-sla fault,jobs.0.flows.min_s "));
  EXPECT_EQ(last.points[1]->figure("network.drops"), std::nullopt);
  EXPECT_THAT(last.points[3]->estimates(), testing::Contains("network.drops"));

  sweep_into("same", {"fault=[[{kind='down',target='plane0'}]]", "seed=1,2"});
  EXPECT_THAT(last.ruled_out(0), testing::IsEmpty());
}

TEST_F(SweepTest, UsersTextStaysText) {
  sweep_into("out", {R"x(job.0.name=["=SUM(A1)", "a,\"b"])x"});
  EXPECT_THAT(table("out"), HasSubstr("\n0,'=SUM(A1),complete"));
  EXPECT_THAT(table("out"), HasSubstr("\n1,\"a,\"\"b\",complete"));
}

TEST_F(SweepTest, LeavesAloneAFolderThatItCannotRead) {
  folder.write("results.csv", "mine");
  EXPECT_THAT(refusal_of([&] { sweep_into(".", six); }), HasSubstr("would be lost"));
  folder.write("sweep.json", R"({"format": 2})");
  EXPECT_THAT(refusal_of([&] { sweep_into(".", six); }), HasSubstr("upgrade"));
  EXPECT_EQ(table("."), "mine");
}

TEST(StoredPoint, OfFormatOneStaysReadable) {
  const std::optional<Point> point = decode_point(
      R"({"format": 1, "status": "complete", "message": "", "engine": "flow", "digest": "0a",
          "warnings": ["w"], "figures": [["time_s", 0.1], ["faults.0.avoided_after_s"]]})");
  ASSERT_TRUE(point);
  EXPECT_EQ(point->figure("time_s"), 0.1);
  EXPECT_EQ(point->figure("faults.0.avoided_after_s"), std::nullopt);
  EXPECT_EQ(decode_point(encode(*point)), point);
}

}  // namespace
}  // namespace sennit::study
