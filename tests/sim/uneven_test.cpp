// Collectives and steps on partly filled nodes and sites, and with ranks in any order.

#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

constexpr std::string_view kH100Racks = R"(
engine = "flow"
fabric = { gpus = 64, radix = 64, link_rate = "400Gbps" }
node = { gpu = "h100" }
job = [{ kind = "collective", size = "1GB" }]
)";

Result on_h100s(const std::vector<std::string>& settings) {
  return run(scenario_with(settings, kH100Racks).simulation, {});
}

TEST(Uneven, APartlyFilledNodeCostsOnlyTheNicsThatItLacks) {
  for (const std::string op :
       {"all-reduce", "all-gather", "reduce-scatter", "broadcast", "reduce"}) {
    for (const std::string algorithm : {"auto", "ring", "hierarchical"}) {
      SCOPED_TRACE(fmt::format("{} {}", algorithm, op));
      const auto time_on = [&](const std::string& gpus) {
        return micros(
            on_h100s({"job.0.op=" + op, "job.0.algorithm=" + algorithm, "job.0.placement=" + gpus})
                .time);
      };
      EXPECT_THAT(time_on("0-62") / time_on("0-63"), between(0.95, 8.0 / 7));
      // All but its own slices must enter the last node through two NICs of 50 GB/s.
      const double least = 1e6 * (56.0 / 58) / 100;
      EXPECT_THAT(time_on("0-57"), between(least, (op == "all-reduce" ? 2.4 : 1.35) * least));
    }
  }
}

TEST(Uneven, TheOrderOfRanksDoesNotCostTheHierarchy) {
  std::string round_robin = "0";
  for (int rank = 1; rank < 64; ++rank) round_robin += fmt::format(",{}", rank % 8 * 8 + rank / 8);
  for (const std::string algorithm : {"ring", "tree", "hierarchical"}) {
    EXPECT_EQ(on_h100s({"job.0.algorithm=" + algorithm, "job.0.placement=" + round_robin}).time,
              on_h100s({"job.0.algorithm=" + algorithm}).time)
        << algorithm;
  }
}

TEST(Uneven, EachByteCrossesOnceToEachOtherSiteOnBothEngines) {
  // The sites have 16, 9 and 2 GPUs, in nodes of 2 to 4, and their ranks are mixed.
  const std::string placement = "job.0.placement=5-7,16-18,33,0-4,20-23,8-15,34,24-25";
  // Three sites each get the array or send it. An all-reduce does both to two thirds of it.
  for (const auto& [op, arrays] : {std::pair{"all-reduce", 4},
                                   {"all-gather", 2},
                                   {"reduce-scatter", 2},
                                   {"broadcast", 2},
                                   {"reduce", 2}}) {
    const auto on = [&](std::string_view engine) {
      return on_h100s({"fabric.gpus=48", "node.gpus=4", R"(sites={count=3,distance="1km"})",
                       placement, "job.0.size=2.7MB", "job.0.algorithm=hierarchical",
                       fmt::format("job.0.op={}", op), fmt::format("engine={}", engine)});
    };
    const Result flows = on("flow");
    const Result packets = on("packet");
    ASSERT_EQ(packets.status, Status::kComplete) << op;
    EXPECT_NEAR(static_cast<double>(flows.network.inter_site_bytes), arrays * 2.7e6, 1e3) << op;
    EXPECT_EQ(packets.network.inter_site_bytes, flows.network.inter_site_bytes) << op;
    EXPECT_GE(flows.time, flows.jobs[0].ideal_time) << op;
    EXPECT_GE(packets.time, packets.jobs[0].ideal_time) << op;
  }
}

TEST(Uneven, AnArrayTooShortToGoRoundStillCompletes) {
  for (const std::string op :
       {"all-reduce", "all-gather", "reduce-scatter", "broadcast", "reduce"}) {
    for (const std::string engine : {"flow", "packet"}) {
      const Result result =
          on_h100s({"sites.distance=1km", "job.0.placement=0-55", "job.0.algorithm=hierarchical",
                    "job.0.size=4B", "job.0.op=" + op, "engine=" + engine});
      EXPECT_EQ(result.status, Status::kComplete) << op << " on " << engine;
    }
  }
}

TEST(Uneven, ANodeLessInOneSiteChangesNeitherTheCrossingNorTheTime) {
  const auto on = [](const std::string& gpus) {
    return on_h100s(
        {"fabric.gpus=128", "sites.distance=100km", "job.0.size=64MB", "job.0.placement=" + gpus});
  };
  const Result uneven = on("0-119");
  EXPECT_EQ(uneven.network.inter_site_bytes, 128_MB);
  EXPECT_THAT(micros(uneven.time) / micros(on("0-127").time), between(0.95, 1.05));
}

TEST(Uneven, ABroadcastOrAReduceTakesOneRoundTripBetweenSites) {
  for (const std::string op : {"broadcast", "reduce"}) {
    const Result result =
        on_h100s({R"(sites={distance="1000km",ports=4})", "job.0.size=256MB", "job.0.op=" + op});
    EXPECT_EQ(result.network.inter_site_bytes, 256_MB) << op;
    EXPECT_THAT(micros(result.time), between(10'000, 12'500)) << op;
  }
}

TEST(Uneven, ACutBetweenUnequalSitesIsAStall) {
  const Result result =
      on_h100s({"sites.distance=10km", "job.0.placement=0-55", "job.0.algorithm=hierarchical",
                R"(fault=[{kind="down",target="site0/site1"}])"});
  EXPECT_EQ(result.status, Status::kStalled);
  EXPECT_FALSE(result.waiting.empty());
}

TEST(Uneven, AStepOnAPartlyFilledRackTakesAsLongAsOnWholeOnes) {
  const auto step_on = [](int gpus) {
    return micros(
        on_h100s({"fabric.gpus=216", "node.gpu=gb200",
                  fmt::format(R"(job=[{{kind="training",model="llama3.1-70b",sequence=4096,)"
                              R"(sharding="full",global_batch={},placement="0-{}"}}])",
                              gpus, gpus - 1)})
            .time);
  };
  EXPECT_THAT(step_on(160) / step_on(144), between(0.95, 1.05));
}

TEST(Uneven, SitesOfUnequalSizeHoldWholeReplicas) {
  const Result result =
      on_h100s({"sites.distance=100km",
                R"(job=[{kind="training",model="llama3.1-8b",sequence=4096,tp=4,pp=2,)"
                R"(across_sites="data",global_batch=56,placement="0-55"}])"});
  // Each of 8.03 billion parameters crosses each way once, as a gradient or updated, in two bytes.
  EXPECT_NEAR(static_cast<double>(result.network.inter_site_bytes), 2 * 2 * 8.03e9, 0.1e9);
  EXPECT_GE(result.time, result.jobs[0].ideal_time);
}

}  // namespace
}  // namespace sennit::sim::test
