#include <map>
#include <set>

#include <gtest/gtest.h>

#include "transport/nic_pair.h"

namespace sennit::transport::mrc {
namespace {

/// How often each entropy value is used by the next `count` packets.
std::map<std::uint32_t, int> draw(PathSet& paths, int count) {
  std::map<std::uint32_t, int> uses;
  while (count-- > 0) ++uses[paths.next(paths.usable_planes()).entropy.bits()];
  return uses;
}

TEST(MrcPathSet, SpreadsItsValuesEvenlyOverPlanesAndPaths) {
  const Config config = test::test_config(8, 256);
  for (const std::uint32_t routes : {1, 8, 32, 256}) {
    PathSet paths(config, routes, 1);
    std::map<std::pair<int, std::uint32_t>, int> values_on_path;
    for (int packet = 0; packet < 256; ++packet) {
      const Entropy entropy = paths.next(0xff).entropy;
      ++values_on_path[{entropy.plane(), entropy.path() % routes}];
    }
    EXPECT_EQ(values_on_path.size(), 8 * std::min(routes, 32U));
    for (const auto& [path, values] : values_on_path) {
      EXPECT_EQ(values, 256 / values_on_path.size());
    }
    EXPECT_EQ(draw(paths, 1024).size(), 256);
  }
}

TEST(MrcPathSet, ASkippedPathMissesOneTurn) {
  const Config config = test::test_config(1, 16);
  PathSet paths(config, 64, 1);
  const Path path = paths.next(1);
  draw(paths, 15);
  paths.balancer().on_ack({}, path.indexed(), true, {});
  EXPECT_EQ(draw(paths, 15 + 16)[path.entropy.bits()], 1);
}

TEST(MrcPathSet, ASpareOfTheSamePlaneStandsInUntilProbesSucceed) {
  const Config config = test::test_config(2, 16);
  PathSet paths(config, 64, 1);
  const auto before = draw(paths, 16);
  const Path path = paths.next(plane_bit(1));
  paths.retire(path);
  const auto during = draw(paths, 160);
  EXPECT_EQ(during.size(), 16);
  EXPECT_FALSE(during.contains(path.entropy.bits()));
  EXPECT_EQ(
      std::ranges::count_if(during, [](const auto& use) { return use.first % kMaxPlanes == 1; }),
      8);

  EXPECT_EQ(paths.start_probing(), std::vector{path.entropy});
  EXPECT_TRUE(paths.handle_probe_reply(path.entropy));
  EXPECT_TRUE(paths.handle_probe_reply(path.entropy));
  EXPECT_EQ(paths.retired_count(), 1);
  EXPECT_FALSE(paths.handle_probe_reply(path.entropy));
  const auto after = draw(paths, 160);
  EXPECT_TRUE(std::ranges::equal(
      before, after, [](const auto& one, const auto& other) { return one.first == other.first; }));
}

TEST(MrcPathSet, TwoLossesInARowRetireEveryValueOfTheirRoute) {
  const Config config = test::test_config(1, 16);
  for (const bool arrives_between : {false, true}) {
    PathSet paths(config, 4, 1);
    std::vector<Path> of_route;
    while (of_route.size() < 3) {
      if (const Path path = paths.next(1); path.entropy.path() % 4 == 0) of_route.push_back(path);
    }
    paths.retire(of_route[0]);
    if (arrives_between) paths.vouch_for(of_route[2]);
    paths.retire(of_route[1]);
    EXPECT_EQ(paths.retired_count(), arrives_between ? 2 : 16 / 4);
    const std::vector<Entropy> probed = paths.start_probing();
    ASSERT_EQ(probed.size(), 1);
    for (int probe = 0; probe < 3; ++probe) paths.handle_probe_reply(probed[0]);
    EXPECT_EQ(paths.retired_count(), 0);
  }
}

TEST(MrcPathSet, AMarkedPathThatIsAlsoVeryLateMissesEightTurns) {
  const Config config = test::test_config(1, 4);
  for (const auto& [rtt, turns] : {std::pair(19us, 1), std::pair(21us, 8)}) {
    PathSet paths(config, 4, 1);
    const Path late = paths.next(1);
    paths.balancer().on_ack({}, paths.next(1).indexed(), false, 10us);
    draw(paths, 2);
    paths.balancer().on_ack({}, late.indexed(), true, rtt);
    EXPECT_EQ(draw(paths, 4 * 20 - turns)[late.entropy.bits()], 20 - turns);
  }
}

TEST(MrcPathSet, NeverRetiresItsLastPath) {
  const Config config = test::test_config(2, 8);
  PathSet paths(config, 64, 1);
  for (int loss = 0; loss < 100; ++loss) paths.retire(paths.next(paths.usable_planes()));
  EXPECT_EQ(paths.retired_count(), 2 * (4 + 16) - 1);
  EXPECT_EQ(draw(paths, 10).size(), 1);
  paths.set_live_planes(paths.usable_planes() ^ 0b11);
  EXPECT_EQ(draw(paths, 40).size(), 4);
}

TEST(ObliviousBalancer, DrawsEvenlyFromThePathsInUseWhateverItHears) {
  Config config = test::test_config(1, 8);
  config.balancer = test::configured(*test::built_in().find<BalancerType>("oblivious"));
  PathSet paths(config, 64, 1);
  const Path dead = paths.next(1);
  paths.retire(dead);
  const Path busy = paths.next(1);
  paths.balancer().on_trim({}, busy.indexed(), false);
  const auto uses = draw(paths, 8000);
  EXPECT_EQ(uses.size(), 8);
  EXPECT_FALSE(uses.contains(dead.entropy.bits()));
  // A count's standard deviation is 30.
  for (const auto& [entropy, count] : uses) EXPECT_NEAR(count, 1000, 120);
}

/// One long write over 16 paths, of which the first that it uses is mistreated.
class MrcBadPath : public testing::Test {
 protected:
  /// The bad path's share of the data packets, over a fair one.
  double share_when(const std::function<void(Packet)>& mistreat) {
    std::optional<Entropy> bad;
    int all = 0;
    int on_bad = 0;
    pair.network = [&](const Packet& packet) {
      if (!bad) bad = packet.entropy;
      all += packet.carries_payload() ? 1 : 0;
      if (!packet.carries_payload() || packet.entropy != *bad) return pair.deliver(packet, 4us);
      ++on_bad;
      mistreat(packet);
    };
    pair.nic(0).post({}, {.peer = 1}, {.size = 8_MB});
    EXPECT_TRUE(pair.run_for(1s));
    return 16.0 * on_bad / all;
  }

  test::MrcProtocol protocol{test::test_config(1, 16), 64};
  test::NicPair pair{protocol, 1};
};

TEST_F(MrcBadPath, AMarkSkipsIt) {
  // Each use costs it the next turn.
  EXPECT_NEAR(share_when([&](Packet packet) {
                packet.marked = true;
                pair.deliver(packet, 4us);
              }),
              0.5, 0.05);
}

TEST_F(MrcBadPath, ATrimSkipsItLonger) {
  EXPECT_NEAR(share_when([&](Packet packet) { pair.deliver(test::trimmed(packet, false), 4us); }),
              0.2, 0.05);
}

TEST_F(MrcBadPath, ALastHopTrimDoesNotSkipIt) {
  // It loses only the turns that would carry its own resend, about one in sixteen.
  EXPECT_NEAR(share_when([&](Packet packet) { pair.deliver(test::trimmed(packet, true), 4us); }), 1,
              0.1);
}

}  // namespace
}  // namespace sennit::transport::mrc
