// The delay controller and the settings for processes, behind a switch that neither marks nor
// trims.

#include <set>

#include <gtest/gtest.h>

#include "transport/cc/delay.h"
#include "transport/nic_pair.h"

namespace sennit::transport::test {
namespace {

constexpr DelayControl::Tuning kTuning{.target = 40us, .first_cwnd = 16_KiB, .max_cwnd = 4_MiB};

mrc::Config delay_config(int planes = 1, int paths = 8) {
  mrc::Config config = test_config(planes, paths);
  config.controller = delay_controller(config.controller.path, kTuning);
  config.ends_may_stall = true;
  return config;
}

struct BottleneckRun {
  double utilisation;
  double loss;
  Duration longest_wait;
};

/// Sends into a 10 Gb/s port that holds `depth` of packets, and looks once it has settled.
BottleneckRun run_into_bottleneck(Duration depth) {
  const MrcProtocol protocol(delay_config(), 8);
  NicPair pair(protocol, 1);
  Instant free_at{};
  Duration busy{};
  Duration longest{};
  double offered = 0;
  double dropped = 0;
  pair.network = [&](const Packet& packet) {
    if (!packet.carries_payload()) return pair.deliver(packet, 4us);
    const Duration wait = std::max(free_at - pair.now(), Duration::zero());
    ++offered;
    dropped += wait > depth ? 1 : 0;
    if (wait > depth) return;
    const Duration sending = serialization_time(packet.wire_size, 10_Gbps);
    free_at = pair.now() + wait + sending;
    busy += sending;
    longest = std::max(longest, wait);
    pair.deliver(packet, wait + sending + 4us);
  };
  pair.nic(0).post(pair.now(), {.peer = 1}, {.size = 1_GiB});
  pair.run_for(2ms);
  busy = longest = {};
  offered = dropped = 0;
  pair.run_for(10ms);
  return {to_seconds(busy) / 10e-3, dropped / offered, longest};
}

TEST(MrcDelayControl, FillsADeepQueueOnlyToItsTarget) {
  const BottleneckRun run = run_into_bottleneck(3ms);
  EXPECT_GT(run.utilisation, 0.98);
  EXPECT_EQ(run.loss, 0);
  EXPECT_LT(run.longest_wait, 2 * 40us);
}

TEST(MrcDelayControl, HoldsOnLossAloneWhereTheQueueIsShallowerThanItsTarget) {
  const BottleneckRun run = run_into_bottleneck(25us);
  EXPECT_GT(run.utilisation, 0.8);
  EXPECT_GT(run.loss, 0);
  EXPECT_LT(run.loss, 0.05);
}

/// The window after one round of ten SACKs, as a share of the window before it.
double window_after_round(const std::function<void(DelayControl&, int, Controller::Ack&)>& edit) {
  const mrc::Config config = delay_config();
  DelayControl control(config.controller.path,
                       {kTuning.target, kTuning.max_cwnd, kTuning.max_cwnd});
  for (int sack = 0; sack < 10; ++sack) {
    Controller::Ack feedback{.newly_received = 10'000, .rtt = config.base_rtt};
    edit(control, sack, feedback);
    control.on_ack(Instant(sack < 9 ? 0us : 40us), feedback);
  }
  return static_cast<double>(control.limits().cwnd) / static_cast<double>(kTuning.max_cwnd);
}

TEST(MrcDelayControl, ActsOnMarksAndTrimsButNotOnAStall) {
  EXPECT_NEAR(
      window_after_round([](auto&, int sack, auto& feedback) { feedback.marked = sack < 4; }),
      1 - 0.4 / 2, 1e-4);
  EXPECT_NEAR(window_after_round([](auto& control, int sack, auto&) {
                if (sack == 1) control.on_trim(Instant(), 4000, 0);
              }),
              1 - 4 * 4000.0 / 104'000, 1e-4);
  EXPECT_EQ(window_after_round([](auto&, int sack, auto& feedback) {
              if (sack % 9 != 0) feedback.rtt = 10ms;
            }),
            1);
}

TEST(MrcProcesses, AStalledPeerCostsOnePath) {
  const MrcProtocol protocol(delay_config(2, 16), 8);
  NicPair pair(protocol, 2);
  const Instant wakes(20ms);
  pair.network = [&](const Packet& packet) {
    pair.deliver(packet, std::max<Duration>(wakes - pair.now(), 4us));
  };
  bool acknowledged = false;
  pair.on_completion = [&](NicId, const Completion& done) {
    acknowledged |= done.kind == Completion::Kind::kAcknowledged;
  };
  pair.nic(0).post(pair.now(), {.peer = 1}, {.size = 1_MiB});
  pair.run_for(19ms);
  const auto& connection = dynamic_cast<const mrc::Connection&>(*pair.nic(0).find({.peer = 1}));
  EXPECT_EQ(connection.sender().paths().retired_count(), 1);
  pair.run_for(50ms);
  EXPECT_TRUE(acknowledged);
}

TEST(MrcProcesses, ABurstSharesAPathAndBurstsTakeTurns) {
  mrc::Config config = test_config(2, 16);
  config.burst = 3;
  mrc::Sender sender(config, 8, 1);
  sender.post(Instant(), {.size = 1_MiB});
  std::set<std::uint32_t> used;
  for (int burst = 0; burst < 16; ++burst) {
    const Entropy path = sender.transmit(Instant(), 0b11).entropy;
    EXPECT_TRUE(used.insert(path.bits()).second);
    for (int more = 0; more < 2; ++more) EXPECT_EQ(sender.transmit(Instant(), 0b11).entropy, path);
  }
}

}  // namespace
}  // namespace sennit::transport::test
