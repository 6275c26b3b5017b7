#include <set>

#include <gmock/gmock.h>

#include "transport/cc/nscc/nscc.h"
#include "transport/nic_pair.h"

namespace sennit::transport::mrc {
namespace {

using testing::ElementsAre;

TEST(MrcSender, ResendsOnlyTheLostPacketOnAnotherPathBeforeTheTimeout) {
  const test::MrcProtocol protocol(test::test_config(8, 256), 256);
  test::NicPair pair(protocol, 8);
  std::vector<std::pair<Instant, Packet>> trips;
  int resends = 0;
  pair.network = [&](const Packet& packet) {
    const auto* header = std::get_if<DataHeader>(&packet.body);
    resends += header != nullptr && header->resend ? 1 : 0;
    if (header != nullptr && header->psn == 100) trips.emplace_back(pair.now(), packet);
    if (header == nullptr || header->psn != 100 || header->resend) pair.deliver(packet, 4us);
  };
  pair.nic(0).post({}, {.peer = 1}, {.size = 8_MB});
  ASSERT_TRUE(pair.run_for(1ms));
  EXPECT_EQ(resends, 1);
  ASSERT_EQ(trips.size(), 2);
  EXPECT_NE(trips[0].second.entropy, trips[1].second.entropy);
  EXPECT_LT(trips[1].first - trips[0].first, protocol.config.rto);
}

TEST(MrcSender, BacksOffAndThenGivesUp) {
  Config config = test::test_config(1, 128);
  config.steady_retries = 2;
  config.doubling_retries = 3;
  const test::MrcProtocol protocol(config, 64);
  test::NicPair pair(protocol, 1);
  std::vector<std::int64_t> sent_at;
  std::vector<std::int64_t> failed_at;
  pair.network = [&](const Packet& packet) {
    if (packet.carries_payload()) sent_at.push_back(pair.now().time_since_epoch() / config.rto);
  };
  pair.on_completion = [&](NicId, const Completion& completion) {
    EXPECT_EQ(completion.kind, Completion::Kind::kFailed);
    failed_at.push_back(pair.now().time_since_epoch() / config.rto);
  };
  pair.nic(0).post({}, {.peer = 1}, {.size = 100});
  EXPECT_TRUE(pair.run_for(1s));
  EXPECT_THAT(sent_at, ElementsAre(0, 1, 2, 3, 5, 9));
  EXPECT_THAT(failed_at, ElementsAre(17));
}

TEST(MrcSender, APacketThatWasOnlyLateWidensTheTimeoutByOneStep) {
  Config config = test::test_config(1, 128);
  config.ends_may_stall = true;
  config.base_rtt = 100ms;
  Sender sender(config, 64, 1);
  const auto send = [&](Instant now) {
    sender.post(now, {.size = 100});
    return sender.transmit(now, 1).entropy;
  };
  sender.handle_sack(Instant(10us), {.cumulative = 0}, send({}));
  const Entropy entropy = send(Instant(1ms));
  const Duration usual_wait = config.rto + 2 * 10us;
  ASSERT_EQ(sender.next_timeout(), Instant(1ms) + usual_wait);
  sender.handle_timeout(sender.next_timeout());
  // Its answer says that it was held back, so the round trip is as before.
  sender.handle_sack(Instant(1ms + 10us + 1000 * kServiceTimeUnit),
                     {.cumulative = 1, .service_time = 1000}, entropy);
  sender.paths().start_probing();
  for (int reply = 0; reply < config.probe_successes; ++reply)
    sender.handle_probe_reply({}, entropy);
  send(Instant(2ms));
  EXPECT_EQ(sender.next_timeout(), Instant(2ms) + usual_wait + config.reorder_window);
}

TEST(MrcSender, AvoidsAPortThatThePeerSaysIsDownEvenIfTheFirstWordIsLost) {
  const test::MrcProtocol protocol(test::test_config(4, 128), 64);
  test::NicPair pair(protocol, 4);
  std::set<int> planes;
  pair.network = [&](const Packet& packet) {
    if (packet.carries_payload()) planes.insert(packet.entropy.plane());
    if (!packet.is<PortStatus>() || pair.now() > Instant(20us)) pair.deliver(packet, 4us);
  };
  const auto planes_after = [&](PlaneMask live) {
    pair.nic(1).set_live_planes(pair.now(), live);
    pair.run_for(protocol.config.rto + 20us);
    planes.clear();
    pair.run_for(20us);
    return planes;
  };
  pair.nic(0).post({}, {.peer = 1}, {.size = 100_MB});
  EXPECT_THAT(planes_after(0b1011), ElementsAre(0, 1, 3));
  EXPECT_THAT(planes_after(0b1111), ElementsAre(0, 1, 2, 3));
}

TEST(NicScheduler, GivesEachConnectionAnEqualShareOfEveryPlane) {
  const test::MrcProtocol protocol(test::test_config(8, 256), 64);
  test::NicPair pair(protocol, 8);
  std::map<std::pair<int, int>, int> packets;
  pair.network = [&](const Packet& packet) {
    if (packet.carries_payload()) ++packets[{packet.queue_pair, packet.entropy.plane()}];
    pair.deliver(packet, 4us);
  };
  for (std::uint8_t queue_pair = 0; queue_pair < 8; ++queue_pair) {
    pair.nic(0).post({}, {1, 0, queue_pair}, {.size = 100_MB});
  }
  pair.run_for(serialization_time(kPacketSizes.full_packet(), 100_Gbps) * 8 * 20);
  ASSERT_EQ(packets.size(), 64);
  for (const auto& [place, count] : packets) EXPECT_NEAR(count, 20, 1);
}

/// The network for which NSCC's constants are stated: 100 Gb/s and 12 us, so that it scales by 1.
class NsccRules : public testing::Test {
 protected:
  static constexpr Bytes kFirstWindow = 225'000;

  void sack(Duration delay, bool marked, Bytes received = 16_KiB) {
    nscc.on_ack(now += 1us, {received, nscc.limits().cwnd, path.base_rtt + delay, true, marked});
  }

  Controller::Path path{.payload = 4096,
                        .packet = 4258,
                        .line_rate = 100_Gbps,
                        .base_rtt = 12us,
                        .switches_trim = true};
  Nscc nscc{path};
  Instant now{};
};

TEST_F(NsccRules, AMarkWithLittleDelayLeavesTheWindowAlone) {
  for (int count = 0; count < 200; ++count) sack(8us, true);
  EXPECT_EQ(nscc.limits().cwnd, kFirstWindow);
}

TEST_F(NsccRules, MarksWithDelayCutTheWindowOnceARoundTripAndByHalfAtMost) {
  Instant last_cut{};
  for (int count = 0; count < 100; ++count) {
    const Bytes before = nscc.limits().cwnd;
    sack(200us, true);
    if (nscc.limits().cwnd >= before) continue;
    EXPECT_GE(nscc.limits().cwnd, before / 2);
    if (last_cut != Instant{}) {
      EXPECT_GE(now - last_cut, path.base_rtt);
    }
    last_cut = now;
  }
  EXPECT_LT(nscc.limits().cwnd, kFirstWindow / 8);
}

TEST_F(NsccRules, GrowsInProportionToTheRoomBelowItsTarget) {
  nscc.on_loss(now, 125'000);
  sack(3us, false, 50'000);
  // alpha x bytes x (target - delay) / window, with alpha = 4 MTU / 12 us.
  EXPECT_EQ(nscc.limits().cwnd, 100'000 + 4 * 4096 * 50'000 / 100'000 * (9 - 3) / 12);
}

TEST_F(NsccRules, AfterTrimsDropsToWhatGotThrough) {
  sack(0us, false);
  sack(9us, true, 10'000);
  nscc.on_trim(now, 4258, kFirstWindow);
  EXPECT_EQ(nscc.limits().cwnd, kFirstWindow - 4258);
  nscc.on_trim(now + 21us, 4258, kFirstWindow);
  EXPECT_EQ(nscc.limits().cwnd, 10'000);
}

TEST_F(NsccRules, DoesNotTakeAPauseForOverload) {
  sack(0us, false);
  nscc.on_ack(now, {.newly_received = 4258, .in_flight = 0});
  nscc.on_trim(now + 1ms, 4258, kFirstWindow);
  EXPECT_EQ(nscc.limits().cwnd, kFirstWindow - 4258);
}

}  // namespace
}  // namespace sennit::transport::mrc
