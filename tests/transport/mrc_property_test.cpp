#include <gtest/gtest.h>

#include "transport/audit.h"

namespace sennit::transport::test {
namespace {

class MrcEverySeed : public testing::TestWithParam<int> {};

TEST_P(MrcEverySeed, EveryByteLandsExactlyOnceOnAHostileNetwork) {
  Random random(GetParam());
  const int planes = 1 + static_cast<int>(random.below(8));
  mrc::Config config = test_config(planes, 128 + static_cast<int>(random.below(129)));
  config.initial_psn = (1 << 24) - 1 - random.below(600);  // So that the numbers wrap.
  config.psn_range = 128 << random.below(6);
  config.max_open_writes = 1 + static_cast<int>(random.below(32));
  if (!random.chance(0.8)) config.controller = controller_named("none", config.controller.path);
  const std::vector<const BalancerType*> balancers = built_in().all<BalancerType>();
  config.balancer = configured(*balancers[GetParam() % balancers.size()]);
  const std::uint32_t paths = 4 + random.below(300);
  const MrcProtocol protocol(config, paths);

  const double loss = random.uniform() * 0.15;
  const double duplication = random.uniform() * 0.1;
  const double trimming = random.uniform() * 0.2;
  const double dead_share = random.uniform() * 0.25;
  const std::uint32_t jitter_ns = 1 + random.below(random.chance(0.3) ? 200'000 : 8000);

  NicPair pair(protocol, planes);
  pair.network = [&](Packet packet) {
    // Which paths are dead changes every half millisecond.
    const std::uint64_t fate = hash_of(pair.now().time_since_epoch() / 500us,
                                       packet.entropy.plane(), packet.entropy.path() % paths);
    if (to_unit_interval(fate) < dead_share || random.chance(loss)) return;
    packet.marked = packet.carries_payload() && random.chance(trimming);
    do {
      const bool trim = packet.carries_payload() && random.chance(trimming);
      pair.deliver(trim ? trimmed(packet, random.chance(0.5)) : packet,
                   4us + 1ns * random.below(jitter_ns));
    } while (random.chance(duplication));
  };

  Audit audit(pair, random, 40);
  for (int change = 0; change < 4; ++change) {
    pair.run_for(1us * random.below(100));
    const auto live = static_cast<PlaneMask>(random.below(256) & first_planes(planes));
    pair.nic(random.below(2)).set_live_planes(pair.now(), live);
  }
  EXPECT_TRUE(pair.run_for(10s)) << "the connection never fell silent";
  audit.expect_all_done();
}

INSTANTIATE_TEST_SUITE_P(Seeded, MrcEverySeed, testing::Range(0, 60));

}  // namespace
}  // namespace sennit::transport::test
