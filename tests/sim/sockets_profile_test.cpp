#include "core/random.h"
#include "sim/simulate.h"

namespace sennit::sim::test {
namespace {

std::string random_mishap(Random& random) {
  const std::string where =
      fmt::format(R"(target="plane{}/leaf{}/up{}",at="{}us")", random.below(2), random.below(2),
                  random.below(4), random.below(40));
  switch (random.below(4)) {
    case 0:
      return fmt::format(R"({{kind="down",{}}})", where);
    case 1:
      return fmt::format(R"({{kind="flap",{},period="{}us",until="40ms"}})", where,
                         10 + random.below(5000));
    case 2:
      return fmt::format(R"({{kind="loss",{},probability={}}})", where, 0.3 * random.uniform());
    default:
      return fmt::format(R"({{kind="slow",{},rate="{}Mbps"}})", where, 10 + random.below(1000));
  }
}

TEST(SocketsProfile, DeliversEveryPacketOnceUnderSeededFaults) {
  std::int64_t retransmits = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const std::array faults{random_mishap(random), random_mishap(random), random_mishap(random)};
    const Result result =
        simulate({fmt::format("seed={}", seed), "transport.profile=sockets", "fabric.planes=2",
                  R"(job.0.flows=[{from=0,to=4,size="400KiB"},{from=5,to=31,size="400KiB"}])",
                  fmt::format("fault=[{},{},{}]", faults[0], faults[1], faults[2])});
    EXPECT_EQ(result.status, Status::kComplete);
    EXPECT_EQ(result.network.data_packets, 200);
    retransmits += result.network.retransmits;
  }
  EXPECT_GT(retransmits, 40);
}

TEST(SocketsProfile, ALostTailCostsTheLibrarysTimeoutUnlessAnotherIsStated) {
  const auto millis = [](const char* setting) {
    return micros(simulate({"transport.profile=sockets", "job.0.flows.0.size=1kB", setting,
                            R"(fault=[{kind="loss",target="gpu0",probability=1,until="5us"}])"})
                      .time) /
           1000;
  };
  // Until a round trip has been measured, the wait also allows for two of 100 ms.
  EXPECT_NEAR(millis("seed=1"), 200 + 20, 0.1);
  EXPECT_NEAR(millis("transport.timeout=5ms"), 200 + 5, 0.1);
}

TEST(SocketsProfile, ItsResolvedScenarioRunsAgainToTheSameDigest) {
  for (const char* setting : {"transport.balancer=oblivious", "fabric.link_delay=3ms",
                              R"(sites={count=2,distance="10km"})"}) {
    const scenario::Scenario first =
        scenario_with({"transport.profile=sockets", "job.0.flows.0.size=400kB", setting});
    const scenario::Scenario again = read_scenario(scenario::Document::of(first.resolved, "."));
    EXPECT_EQ(run(first.simulation, {}).digest, run(again.simulation, {}).digest) << setting;
  }
}

TEST(SocketsProfile, RefusesWhatTheLibraryCannotDo) {
  EXPECT_THAT(refusal_of({"transport.profile=sockets", "transport.cc=nscc"}),
              HasSubstr("transport.cc = \"nscc\" cannot run under profile"));
  EXPECT_THAT(refusal_of({"transport.profile=sockets", "transport.forwarding=srv6"}),
              HasSubstr("write \"ecmp\""));
}

}  // namespace
}  // namespace sennit::sim::test
