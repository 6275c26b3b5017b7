#include <numeric>

#include "sim/sampling/series.h"
#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

double total_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

Result sampled(const std::vector<std::string>& settings, int threads = 1) {
  return run(scenario_with(settings).simulation, {.threads = threads, .keep_samples = true});
}

constexpr auto kIncast = R"(job=[{kind="incast",senders=15,size="1MB"}])";

TEST(Series, KeepsWhatFellWhereHoweverOftenItsBinsMerge) {
  Series series(1ns);
  series.add(Instant(0ns), Instant(1ns), 5);
  series.add(Instant(512ns), Instant(4096ns), 3584);
  ASSERT_EQ(series.bin(), 16ns);  // The first power of two that gives no more than 400 bins.
  const std::vector<double> sums = series.until(Instant(4096ns), 512ns);
  ASSERT_EQ(sums.size(), 8);
  EXPECT_DOUBLE_EQ(sums[0], 5);
  for (int bin = 1; bin < 8; ++bin) EXPECT_NEAR(sums[bin], 512, 1e-9);
}

TEST(Samples, HaveARowForEachOfManyCircuitSwitches) {
  const Result result =
      sampled({R"(fabric={kind="optical",gpus=32,switches=64,link_rate="1Gbps"})"});
  ASSERT_FALSE(result.samples.value().fabric.layers.empty());
  EXPECT_EQ(result.samples->fabric.layers[0].planes.size(), 64);
}

class SamplesOfEngine : public testing::TestWithParam<std::string> {};

TEST_P(SamplesOfEngine, ChangeNoOutcomeAndAddUpToThePayloadOfEachClass) {
  const std::vector<std::string> settings{
      GetParam(), R"(class=[{name="a"},{name="b"}])",
      R"(job=[{kind="permutation",size="100kB",class="a"},{kind="permutation",size="300kB",class="b"}])",
      R"(fault=[{kind="down",target="plane0/spine1",at="2us"}])"};
  const Result plain = simulate(settings);
  const Result result = sampled(settings);
  EXPECT_FALSE(plain.samples);
  EXPECT_EQ(result.digest, plain.digest);
  const Samples& samples = result.samples.value();
  EXPECT_NEAR(total_of(samples.payload[0]), 32 * 100e3, 100);
  EXPECT_NEAR(total_of(samples.payload[1]), 32 * 300e3, 100);
  EXPECT_LE(std::ssize(samples.payload[0]), Series::kMaxBins);
  EXPECT_EQ(samples.flow_times[1].back().share, 1);
  EXPECT_EQ(samples.flow_times[1].back().time, result.jobs[1].flow_times->max);
}

TEST_P(SamplesOfEngine, ShowOneFlowOnItsOwnLinksAlone) {
  const Result result = sampled({GetParam()});
  const FabricLoad& load = result.samples->fabric;
  ASSERT_EQ(load.tiers.size(), 3);
  EXPECT_EQ(load.tiers[1].name, "leaf");
  EXPECT_EQ(load.tiers[1].nodes, 8 * 8);
  const FabricLoad::Layer& from_gpus = load.layers.front();
  ASSERT_EQ(from_gpus.planes.size(), 8);
  double busy = 0;
  for (const std::vector<LinkHeat>& plane : from_gpus.planes) {
    busy += plane[0].most / 8;
    EXPECT_THAT(plane[0].hottest, testing::StartsWith("gpu0/"));
    EXPECT_EQ(plane[1].most, 0);
  }
  EXPECT_NEAR(busy, wire_micros(4_MB, 8) / micros(result.time), 0.01);
}

TEST_P(SamplesOfEngine, KeepTheSpansOfRanksThatNeverFinish) {
  const auto scenario =
      scenario_with({GetParam(), R"(fault=[{kind="down",target="gpu31/plane*",at="5us"}])"});
  const Result result =
      run(scenario.simulation, {.watch = [](int, workload::Rank) { return true; }});
  ASSERT_EQ(result.status, Status::kStalled);
  ASSERT_FALSE(result.jobs[0].spans.empty());
  EXPECT_TRUE(result.jobs[0].spans.front().is_unfinished);
}

INSTANTIATE_TEST_SUITE_P(Both, SamplesOfEngine, testing::Values("engine=packet", "engine=flow"));

TEST(Samples, AddUpToThePayloadOnCircuits) {
  const Result result =
      sampled({R"(fabric={kind="optical",gpus=16,switches=2,link_rate="100Gbps"})", kIncast});
  EXPECT_NEAR(total_of(result.samples->payload[0]), 15e6, 100);
}

TEST(Samples, FindTheQueueOfAnIncastAndThePausesBehindIt) {
  const Result result =
      sampled({"fabric.planes=1", "transport.kind=roce", "transport.cc=none", kIncast});
  const Samples& samples = *result.samples;
  ASSERT_FALSE(samples.queues.empty());
  const auto victim = std::ranges::find(samples.queues, "gpu0", &PortHistory::to);
  ASSERT_NE(victim, samples.queues.end());
  const auto peak = static_cast<double>(result.hottest_links.front().peak_queue);
  EXPECT_THAT(std::ranges::max(victim->values), between(peak / 2, peak));
  ASSERT_FALSE(samples.pauses.empty());
  EXPECT_THAT(samples.pauses.front().values, testing::Each(between(0, 1 + 1e-9)));
}

TEST(Samples, CountEveryTrimAndFoldEveryLinkOfALargeFabric) {
  const Result result = sampled({"fabric.gpus=2048", "fabric.radix=64", "engine=packet", kIncast});
  EXPECT_NEAR(total_of(result.samples->trims), static_cast<double>(result.network.trims), 1e-6);
  ASSERT_EQ(result.samples->fabric.layers.size(), 4);
  for (const FabricLoad::Layer& layer : result.samples->fabric.layers) {
    for (const std::vector<LinkHeat>& plane : layer.planes) {
      ASSERT_EQ(plane.size(), 128);
      for (const LinkHeat& cell : plane) EXPECT_EQ(cell.links, 2048 / 128);
    }
  }
}

}  // namespace
}  // namespace sennit::sim::test
