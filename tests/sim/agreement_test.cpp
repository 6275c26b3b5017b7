// The flow engine beside its referee.

#include <cstring>
#include <numeric>

#include <fmt/format.h>

#include "sim/simulate.h"

namespace sennit::sim::test::agreement {
namespace {

using Settings = std::vector<std::string>;

Result on(const char* engine, Settings settings) {
  settings.push_back(std::string("engine=") + engine);
  return simulate(settings);
}

double flows_over_packets(const Settings& settings) {
  return micros(on("flow", settings).time) / micros(on("packet", settings).time);
}

std::string clos(int gpus, int radix, int planes = 1, int oversubscription = 1) {
  return fmt::format(
      R"(fabric={{gpus={},radix={},planes={},oversubscription={},link_rate="{}Gbps"}})", gpus,
      radix, planes, oversubscription, 100 / planes);
}

std::string permutation(const char* size) {
  return fmt::format(R"(job=[{{kind="permutation",size="{}"}}])", size);
}

/// One or two jobs on scattered nodes, which between them send about `bytes`.
Settings random_jobs(std::uint64_t seed, Bytes bytes) {
  Random random(seed);
  const int node = random.chance(0.3) ? 2 : 1;
  const int planes = random.chance(0.5) ? 2 : 1;
  Settings settings{fmt::format("seed={}", seed), clos(16, 8, planes, random.chance(0.3) ? 3 : 1)};
  if (node > 1) settings.emplace_back(R"(node={gpu="h100",gpus=2})");
  std::vector<std::string> jobs(random.chance(0.3) ? 2 : 1);
  for (std::string& job : jobs) {
    std::vector<int> gpus(16);
    std::iota(gpus.begin(), gpus.end(), 0);
    random.shuffle(std::span(gpus));
    gpus.resize(11 + random.below(6));
    const Bytes each = bytes / std::ssize(jobs) / std::ssize(gpus);
    const std::array kinds{
        fmt::format(R"(kind="permutation",size="{}B")", each),
        fmt::format(R"(kind="incast",size="{}B")", each / 4),
        fmt::format(R"(kind="collective",op="all-to-all",size="{}B")", each),
        fmt::format(R"(kind="collective",op="all-gather",algorithm="ring",size="{}B")", each),
        fmt::format(R"(kind="collective",op="all-reduce",algorithm="halving-doubling",size="{}B")",
                    each / 2)};
    job = fmt::format(R"({{{},placement="{}"}})", kinds.at(random.below(kinds.size())),
                      fmt::join(gpus, ","));
  }
  settings.push_back(fmt::format("job=[{}]", fmt::join(jobs, ",")));
  return settings;
}

struct FaultCase {
  const char* name;
  const char* fault;
};

constexpr std::array kFaults{
    FaultCase{"None", ""},
    FaultCase{"SlowPort", R"({kind="slow",target="gpu3/plane0",rate="12Gbps"})"},
    FaultCase{"SlowUplink", R"({kind="slow",target="plane0/leaf0/up0",rate="25Gbps"})"},
    FaultCase{"Loss", R"({kind="loss",target="plane0/leaf0/up0",probability=0.0002})"},
    FaultCase{"DeadUplink", R"({kind="down",target="plane0/leaf0/up0",at="100us"})"},
    FaultCase{"RepairedSpine", R"({kind="down",target="plane0/spine0",at="50us",until="300us"})"},
    FaultCase{
        "Flap",
        R"({kind="flap",target="plane0/leaf1/up1",period="400us",down_for="100us",until="800us"})"}};

class EnginesUnder : public testing::TestWithParam<FaultCase> {};

TEST_P(EnginesUnder, AgreeAndKeepTheInvariants) {
  constexpr Bytes kBytes = 120_MB;
  for (std::uint64_t draw = 0; draw < 4; ++draw) {
    const bool is_roce = draw % 2 == 1;
    const std::uint64_t seed = hash_of(draw, std::strlen(GetParam().fault)) % 1000;
    const auto settings_for = [&](Bytes bytes) {
      Settings settings = random_jobs(seed, bytes);
      settings.push_back(fmt::format("fault=[{}]", GetParam().fault));
      if (is_roce) settings.emplace_back("transport.kind=roce");
      // Whether a brief outage costs RoCE a timeout is luck, so the stake is kept small.
      if (is_roce && std::strstr(GetParam().fault, "until") != nullptr)
        settings.emplace_back("transport.timeout=400us");
      return settings;
    };
    SCOPED_TRACE(fmt::to_string(fmt::join(settings_for(kBytes), " ")));
    const Result packets = on("packet", settings_for(kBytes));
    const Result flows = on("flow", settings_for(kBytes));
    for (const Result* result : {&packets, &flows}) {
      ASSERT_EQ(result->status, Status::kComplete);
      for (const JobResult& job : result->jobs) {
        EXPECT_EQ(job.completed_flows, job.flows);
        EXPECT_GE(micros(job.time), micros(job.ideal_time));
      }
    }
    const double most = is_roce ? 1.35 : 1.2;
    EXPECT_THAT(micros(flows.time) / micros(packets.time), between(1 / most, most));
    EXPECT_EQ(flows.network.inter_site_bytes, packets.network.inter_site_bytes);
    EXPECT_GE(on("flow", settings_for(2 * kBytes)).time, flows.time);
  }
}

INSTANTIATE_TEST_SUITE_P(Faults, EnginesUnder, testing::ValuesIn(kFaults),
                         [](const auto& each) { return each.param.name; });

TEST(Agreement, ASlowPortPacesEveryPlaneIntoItsGpuAtAnySize) {
  const Settings settings{clos(8, 8, 4),
                          R"(fault=[{kind="slow",target="gpu3/plane0",rate="2.5Gbps"}])"};
  for (const Bytes size : {Bytes{3'300_MB}, Bytes{330'000_MB}}) {
    Settings sized = settings;
    sized.push_back(
        fmt::format(R"(job=[{{kind="flows",flows=[{{from=0,to=3,size="{}B"}}]}}])", size));
    // A quarter of the bytes pass at a fortieth of 100G.
    EXPECT_NEAR(micros(on("flow", sized).time) / wire_micros(size / 4, 0.025), 1, 0.05);
  }
}

TEST(Agreement, ASlowPortOfTheSenderCostsOnlyItsOwnRate) {
  const Result result =
      on("flow", {clos(8, 8, 4), R"(fault=[{kind="slow",target="gpu3/plane0",rate="5Gbps"}])",
                  R"(job=[{kind="flows",flows=[{from=3,to=0,size="1GB"}]}])"});
  EXPECT_NEAR(micros(result.time) / wire_micros(1000_MB, 0.8), 1, 0.05);
}

TEST(Agreement, ASlowUplinkGetsItsShareOfAFirstWindow) {
  // Half a bandwidth-delay product, of which a quarter meets a link at a twentieth of the rate.
  const Settings settings{clos(16, 8), "fabric.link_delay=10us",
                          R"(fault=[{kind="slow",target="plane0/leaf0/up0",rate="5Gbps"}])",
                          R"(job=[{kind="flows",flows=[{from=0,to=4,size="500kB"}]}])"};
  EXPECT_GT(micros(on("flow", settings).time), wire_micros(120_kB, 0.05));
  EXPECT_NEAR(flows_over_packets(settings), 1, 0.2);
}

Settings leaves_that_lost(const char* first, const char* second) {
  return {
      clos(32, 8),
      R"(job=[{kind="flows",flows=[{from=0,to=4,size="8MB"},{from=1,to=5,size="8MB"},{from=2,to=6,size="8MB"}]}])",
      fmt::format(
          R"(fault=[{{kind="down",target="plane0/leaf0/{}"}},{{kind="down",target="plane0/leaf1/{}"}}])",
          first, second)};
}

TEST(Agreement, NewConnectionsPayToFindADeadUplink) {
  std::vector<std::string> flows;
  flows.reserve(8);
  for (int gpu = 0; gpu < 8; ++gpu) {
    flows.push_back(fmt::format(R"({{from={0},to={1},size="2MB"}},{{from={1},to={0},size="2MB"}})",
                                gpu, gpu + 32));
  }
  Settings settings{R"(fabric={gpus=128,radix=16,link_rate="400Gbps"})",
                    fmt::format(R"(job=[{{kind="flows",flows=[{}]}}])", fmt::join(flows, ","))};
  const double healthy = micros(on("flow", settings).time);
  settings.emplace_back(R"(fault=[{kind="down",target="plane0/leaf0/up0"}])");
  // Seven uplinks of eight would cost only a seventh more.
  for (const char* engine : {"flow", "packet"}) {
    EXPECT_GT(micros(on(engine, settings).time), healthy * 8 / 7 * 1.1) << engine;
  }
}

TEST(Agreement, TwoLeavesHaveOnlyTheSpinesThatBothCanReach) {
  EXPECT_EQ(on("flow", leaves_that_lost("up0-1", "up2-3")).status, Status::kStalled);
  EXPECT_NEAR(micros(on("flow", leaves_that_lost("up0-1", "up1-2")).time) / wire_micros(24_MB, 1),
              1.05, 0.05);
  EXPECT_NEAR(micros(on("flow", leaves_that_lost("up0-1", "up0-1")).time) / wire_micros(24_MB, 2),
              1.05, 0.05);
}

TEST(Agreement, AConnectionWithFewPathsCollidesAsItsPacketsDo) {
  const double sprayed = micros(on("flow", {clos(32, 8), permutation("4MB")}).time);
  EXPECT_GT(micros(on("flow", {clos(32, 8), permutation("4MB"), "transport.paths=1"}).time),
            1.9 * sprayed);
  for (const char* paths : {"transport.paths=1", "transport.paths=2"}) {
    EXPECT_NEAR(flows_over_packets({clos(32, 8), permutation("4MB"), paths}), 1, 0.15) << paths;
  }
}

TEST(Agreement, DcqcnCostsAnAllToAllLittleAndCollidingFlowsMuch) {
  const auto over_pfc_alone = [](const std::string& job) {
    return micros(on("flow", {clos(32, 8), "transport.kind=roce", job}).time) /
           micros(on("flow", {clos(32, 8), "transport.kind=roce", "transport.cc=none", job}).time);
  };
  EXPECT_LT(over_pfc_alone(R"(job=[{kind="collective",op="all-to-all",size="8MB"}])"), 1.1);
  EXPECT_GT(over_pfc_alone(permutation("100MB")), 1.3);
}

TEST(Agreement, AShallowBorderBufferLeavesALongLinkIdle) {
  for (const char* transport : {"transport.kind=mrc", "transport.kind=roce"}) {
    const auto with_buffer = [&](const char* buffer) -> Settings {
      return {clos(8, 8), transport,
              fmt::format(R"(sites={{distance="40km",ports=1,port_rate="100Gbps",buffer="{}"}})",
                          buffer),
              R"(job=[{kind="flows",flows=[{from=0,to=4,size="40MB"},{from=1,to=5,size="40MB"},
                                           {from=2,to=6,size="40MB"},{from=3,to=7,size="40MB"}]}])"};
    };
    EXPECT_NEAR(flows_over_packets(with_buffer("500kB")), 1, 0.15) << transport;
    EXPECT_GT(micros(on("flow", with_buffer("500kB")).time), 1.1 * wire_micros(160_MB, 1))
        << transport;
  }
}

TEST(Agreement, ABurstThatIsTrimmedOnItsWayToTheBorderIsResentInOneRound) {
  // 32 NICs send at once into a trunk as fast as eight.
  const Settings settings{
      clos(64, 64), R"(node={gpu="h100"})",
      R"(sites={distance="100km",ports=1,port_rate="100Gbps"})",
      R"(job=[{kind="collective",op="all-reduce",algorithm="hierarchical",size="8MB"}])"};
  const Result packets = on("packet", settings);
  EXPECT_GT(packets.network.trims, 500);
  EXPECT_THAT(micros(packets.time), between(2000, 3500));  // A round trip is 1 ms.
  EXPECT_NEAR(micros(on("flow", settings).time) / micros(packets.time), 1, 0.1);
}

TEST(Agreement, ATrimmedBurstDoesNotCloseALongWindow) {
  // Bursts at 100G meet a spine at 10G, which could carry all 3 MB in a quarter of a round trip.
  const Settings settings{
      clos(16, 8, 1, 3), R"(sites={distance="1000km",ports=1})",
      R"(fault=[{kind="slow",target="site0/plane0/spine0",rate="10Gbps"}])",
      R"(job=[{kind="flows",flows=[{from=0,to=8,size="1MB"},{from=0,to=8,size="2MB",start="25ms"}]}])"};
  const Result packets = on("packet", settings);
  EXPECT_GT(packets.network.trims, 50);
  // Each takes a round trip of 10 ms, and at worst another and a half for its resends.
  EXPECT_LT(micros(packets.time), 25'000 + 26'000);
}

TEST(Agreement, QueuePairsThatShareAWindowPaceAllTheirResends) {
  // At this distance a connection has five queue pairs.
  const Settings settings{clos(24, 8), "fabric.link_rate=200Gbps",
                          R"(sites={count=3,distance="1000km",ports=1})",
                          R"(job=[{kind="incast",size="300kB"}])"};
  const Result packets = on("packet", settings);
  EXPECT_GT(packets.network.trims, 500);
  // Most packets are trimmed once. If their resends were too, trims would outnumber them.
  EXPECT_LT(packets.network.trims, 23 * 300_kB / 4096);
}

TEST(Agreement, AClassThatIsStarvedOnlyWaits) {
  // Two strict flows fill a leaf's two uplinks for 0.7 ms, in front of an incast.
  const Settings settings{
      clos(24, 8, 1, 3), R"(class=[{name="a",strict=true},{name="b"}])",
      R"(job=[{kind="flows",class="a",flows=[{from=0,to=6,size="8MB"},{from=1,to=7,size="8MB"}]},
              {kind="flows",class="b",flows=[{from=2,to=12,size="1MB",start="20us"},
                                             {from=3,to=12,size="1MB",start="20us"}]}])"};
  EXPECT_NEAR(micros(on("flow", settings).time) / (wire_micros(8_MB, 1) + wire_micros(2_MB, 1)), 1,
              0.1);
}

TEST(Agreement, AShortMessageIsNoLastingRival) {
  const Settings settings{
      clos(8, 16), "transport.kind=roce",
      R"(job=[{kind="flows",flows=[{from=1,to=0,size="8MB"},{from=2,to=0,size="1kB"},
                                   {from=3,to=0,size="1kB"},{from=4,to=0,size="1kB"}]}])"};
  EXPECT_NEAR(micros(on("flow", settings).time) / wire_micros(8_MB, 1), 1, 0.03);
}

TEST(Agreement, ALossBehindAQueueWastesTheWholeQueue) {
  const Settings clean{clos(16, 8), "transport.kind=roce", "transport.cc=none",
                       R"(job=[{kind="incast",size="8MB",placement="0,4-11"}])"};
  Settings lossy = clean;
  lossy.emplace_back(R"(fault=[{kind="loss",target="plane0/leaf1-2/up0-3",probability=0.001}])");
  EXPECT_GT(micros(on("flow", lossy).time), 1.25 * micros(on("flow", clean).time));
  EXPECT_THAT(flows_over_packets(lossy), between(1 / 1.35, 1.35));
}

TEST(Agreement, AFaultStrikesAFlowThatLagsBehindItsFairShare) {
  const Settings settings{clos(32, 8), "transport.kind=roce", permutation("40MB")};
  Settings perfect = settings;
  perfect.emplace_back("transport.cc=none");
  const double lagging = micros(on("flow", settings).time);
  const double at = (micros(on("flow", perfect).time) + lagging) / 2;
  Settings hurt = settings;
  hurt.push_back(
      fmt::format(R"(fault=[{{kind="down",target="plane0",at="{:.0f}us",until="{:.0f}us"}}])", at,
                  at + 50'000));
  EXPECT_GT(micros(on("flow", hurt).time), at + 50'000);
}

TEST(Agreement, AQueueBreaksALatencySlaHoweverLongItsIncast) {
  const auto behind = [](const char* size) -> Settings {
    return {
        clos(16, 64), "transport.kind=roce",
        fmt::format(
            R"(job=[{{kind="requests",placement="0,14-15",servers=1,size="4kB",per_second=100000,duration="2ms",sla={{latency="20us"}}}},
                                {{kind="incast",placement="0-8",size="{}"}}])",
            size)};
  };
  const Result packets = on("packet", behind("8MB"));
  EXPECT_FALSE(packets.jobs[0].meets_sla());
  for (const char* size : {"8MB", "14GB"}) {
    const Result flows = on("flow", behind(size));
    EXPECT_FALSE(flows.jobs[0].meets_sla()) << size;
    EXPECT_NEAR(micros(flows.jobs[0].flow_times->p99) / micros(packets.jobs[0].flow_times->p99), 1,
                0.3)
        << size;
  }
}

TEST(Agreement, HeavyLossIsAvoidedOrRefused) {
  const auto losing = [](const char* target) {
    return fmt::format(R"(fault=[{{kind="loss",target="{}",probability=0.3}}])", target);
  };
  EXPECT_NEAR(flows_over_packets({clos(16, 8), permutation("8MB"), losing("plane0/leaf0/up0")}), 1,
              0.2);
  EXPECT_THAT(refusal_of({clos(16, 8), permutation("8MB"), losing("gpu3"), "engine=flow"}),
              HasSubstr("a loss of over 2% on gpu3 that senders cannot avoid"));
  EXPECT_EQ(scenario_with({clos(16, 8), permutation("800GB"), losing("gpu3"), "engine=auto"})
                .simulation.engine,
            Engine::kPacket);
}

TEST(Agreement, TheChoiceOfEngineCountsMessagesAndMemory) {
  const auto engine_for = [](int gpus, const std::string& job) {
    return scenario_with({clos(gpus, 128), job, "engine=auto"}).simulation.engine;
  };
  const std::string all_to_all =
      R"(job=[{kind="collective",op="all-to-all",algorithm="direct",size="64kB"}])";
  EXPECT_EQ(engine_for(256, all_to_all), Engine::kPacket);
  EXPECT_EQ(engine_for(2048, all_to_all), Engine::kFlow);
  EXPECT_EQ(engine_for(16, R"(job=[{kind="requests",size="8B",per_second=1e8,duration="1s"}])"),
            Engine::kFlow);
  EXPECT_EQ(engine_for(1 << 19, permutation("4kB")), Engine::kFlow);
}

TEST(Agreement, ARequestWaitsBehindOtherShortMessages) {
  for (const char* transport : {"transport.kind=mrc", "transport.kind=roce"}) {
    // Each of the second job's messages is a third of a bandwidth-delay product, at 90% load.
    const Settings settings{R"(fabric={gpus=16,radix=8,link_rate="400Gbps"})", transport, R"(job=[
        {kind="requests",placement="0,13-15",servers=1,size="4kB",per_second=200000,duration="2ms"},
        {kind="requests",placement="0-12",servers=1,size="128kB",per_second=350000,duration="2ms"}])"};
    const auto p99_on = [&](const char* engine) {
      return micros(on(engine, settings).jobs[0].flow_times.value().p99);
    };
    EXPECT_THAT(p99_on("flow") / p99_on("packet"), between(0.6, 1.4)) << transport;
  }
}

}  // namespace
}  // namespace sennit::sim::test::agreement
