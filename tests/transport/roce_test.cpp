#include <gmock/gmock.h>

#include "transport/audit.h"
#include "transport/cc/dcqcn.h"
#include "transport/roce/connection.h"

namespace sennit::transport::roce {
namespace {

using testing::ElementsAre;

ControllerConfig on_one_port(std::string_view name) {
  return test::controller_named(name, {.payload = kPacketSizes.payload,
                                       .packet = kPacketSizes.full_packet(),
                                       .line_rate = 100_Gbps,
                                       .base_rtt = 10us});
}

struct RoceProtocol final : Protocol {
  [[nodiscard]] std::unique_ptr<transport::Connection> connect(NicId self,
                                                               ConnectionKey key) const override {
    return std::make_unique<Connection>(config, self, key, 100_Gbps, 1);
  }

  Config config{.ack_delay = 10us, .rto = 200us, .controller = on_one_port("none")};
};

class RoceEverySeed : public testing::TestWithParam<int> {};

TEST_P(RoceEverySeed, EveryByteLandsExactlyOnceUnderLossAndMarks) {
  Random random(GetParam());
  RoceProtocol protocol;
  protocol.config.initial_psn = (1 << 24) - 1 - random.below(600);
  ControllerConfig& controller = protocol.config.controller;
  controller =
      on_one_port(std::array{"none", "dcqcn", "dcqcn-paper", "dcqcn-hpcc"}.at(GetParam() % 4));
  if (GetParam() % 8 == 0) {
    controller.needs = {.acks = true};
    controller.setup.make = [](const Controller::Path& path) {
      return std::make_unique<test::FixedLimits>(Controller::Limits{.cwnd = 5 * path.packet});
    };
  }
  const double loss = random.uniform() * 0.05;
  test::NicPair pair(protocol, 1);
  pair.network = [&](Packet packet) {
    packet.marked = packet.carries_payload() && random.chance(0.005);
    if (random.chance(loss)) return;
    do {
      pair.deliver(packet, random.chance(loss) ? 6us : 4us);
    } while (random.chance(loss));
  };
  test::Audit audit(pair, random, 20);
  EXPECT_TRUE(pair.run_for(100s));
  audit.expect_all_done();
}

INSTANTIATE_TEST_SUITE_P(Seeded, RoceEverySeed, testing::Range(0, 20));

TEST(Roce, OneNakSendsTheSenderBackAndOnlyTheTimeoutFindsALostTail) {
  const RoceProtocol protocol;
  test::NicPair pair(protocol, 1);
  std::vector<int> sent;
  int naks = 0;
  pair.network = [&](const Packet& packet) {
    const auto* header = std::get_if<DataHeader>(&packet.body);
    if (header == nullptr) naks += std::get<Ack>(packet.body).is_nak ? 1 : 0;
    if (header != nullptr) sent.push_back(static_cast<int>(header->psn));
    const bool is_lost = header != nullptr && (sent.size() == 2 || sent.size() == 7);
    if (!is_lost) pair.deliver(packet, 4us);
  };
  pair.nic(0).post({}, {.peer = 1}, {.size = 4 * 4096});
  pair.run_for(protocol.config.rto);
  EXPECT_THAT(sent, ElementsAre(0, 1, 2, 3, 1, 2, 3));
  EXPECT_TRUE(pair.run_for(1s));
  EXPECT_THAT(sent, ElementsAre(0, 1, 2, 3, 1, 2, 3, 3));
  EXPECT_EQ(naks, 1);
}

TEST(Roce, AControllerThatNeedsAcksHearsEachPacketsRoundTripAndMark) {
  struct Listener final : Controller {
    explicit Listener(std::vector<Ack>& acks) : heard(acks) {}
    [[nodiscard]] Limits limits() const override { return {}; }
    void on_ack(Instant /*now*/, const Ack& ack) override { heard.push_back(ack); }
    std::vector<Ack>& heard;
  };
  std::vector<Controller::Ack> heard;
  RoceProtocol protocol;
  protocol.config.controller.needs = {.acks = true};
  protocol.config.controller.setup.make = [&](const Controller::Path&) {
    return std::make_unique<Listener>(heard);
  };
  test::NicPair pair(protocol, 1);
  pair.network = [&](Packet packet) {
    packet.marked = packet.carries_payload() && std::get<DataHeader>(packet.body).psn == 1;
    pair.deliver(packet, 4us);
  };
  pair.nic(0).post({}, {.peer = 1}, {.size = 3 * 4096});
  EXPECT_TRUE(pair.run_for(1s));
  ASSERT_EQ(heard.size(), 3);
  for (int packet = 0; packet < 3; ++packet) {
    EXPECT_EQ(heard[packet].rtt, 8us);
    EXPECT_EQ(heard[packet].marked, packet == 1);
    EXPECT_EQ(heard[packet].newly_received, 4178);
    EXPECT_EQ(heard[packet].in_flight, (2 - packet) * 4178);
  }
}

TEST(Roce, SendsAtMostOneCnpAnIntervalAndForgetsNoMark) {
  const Config config{.controller = on_one_port("dcqcn-paper")};
  Receiver receiver(config);
  std::vector<int> cnps;
  for (int micros = 0; micros < 300; ++micros) {
    const Instant now(1us * micros);
    receiver.handle_data(now, {.psn = to_psn(micros) & 0xffffff},
                         micros == 10 || micros == 20 || micros == 30 || micros == 200);
    if (receiver.poll_cnp(now)) cnps.push_back(micros);
  }
  EXPECT_THAT(cnps, ElementsAre(10, 60, 200));
}

void fire_timers(Dcqcn& dcqcn, Duration time) {
  while (dcqcn.limits().timer <= Instant(time)) dcqcn.on_timer(dcqcn.limits().timer);
}

double gbps_at(Dcqcn& dcqcn, Duration time) {
  fire_timers(dcqcn, time);
  return dcqcn.limits().bits_per_second / 1e9;
}

TEST(Dcqcn, ThePapersSenderHalvesRecoversAndThenClimbs) {
  const DcqcnConfig config = DcqcnConfig::paper();
  Dcqcn dcqcn(config, 40_Gbps);
  dcqcn.on_cnp({});
  dcqcn.on_cnp({});
  EXPECT_DOUBLE_EQ(gbps_at(dcqcn, 54us), 10);
  // Four steps halfway to the target of 20, and then the target rises by 40 Mb/s a step.
  EXPECT_DOUBLE_EQ(gbps_at(dcqcn, 4 * 55us), 20 - 10.0 / 16);
  const double fifth = (20 - 10.0 / 16 + 20.04) / 2;
  EXPECT_DOUBLE_EQ(gbps_at(dcqcn, 5 * 55us), fifth);
  dcqcn.on_cnp(Instant(5 * 55us));
  EXPECT_NEAR(gbps_at(dcqcn, 5 * 55us), fifth * (1 - std::pow(255.0 / 256, 5) / 2), 1e-9);
}

TEST(Dcqcn, TheByteCounterRaisesTheRateToo) {
  const DcqcnConfig config = DcqcnConfig::paper();
  Dcqcn dcqcn(config, 40_Gbps);
  dcqcn.on_cnp({});
  dcqcn.on_paced_send({}, 10_MB);
  EXPECT_DOUBLE_EQ(gbps_at(dcqcn, 1us), 30);
}

TEST(Dcqcn, ANicCutsOnceAPeriodAndKeepsItsTargetThroughARunOfCuts) {
  DcqcnConfig config = DcqcnConfig::hpcc(100_Gbps);
  config.g = 0;  // So that alpha stays 1.
  Dcqcn dcqcn(config, 100_Gbps);
  for (const auto time : {0us, 1us, 2us, 5us}) {
    fire_timers(dcqcn, time);
    dcqcn.on_cnp(Instant(time));
  }
  EXPECT_DOUBLE_EQ(gbps_at(dcqcn, 7us), 50);
  EXPECT_DOUBLE_EQ(gbps_at(dcqcn, 8us), 25);
  EXPECT_DOUBLE_EQ(gbps_at(dcqcn, 308us), (25 + 100) / 2.0);
  fire_timers(dcqcn, 1s);
  EXPECT_FALSE(dcqcn.limits().is_paced());
  EXPECT_EQ(dcqcn.limits().timer, kNever);
}

TEST(ClassArbiter, SharesBytesByWeightWhateverThePacketSizesAndServesStrictFirst) {
  const ClassPolicy policy{
      .count = 4, .strict = class_bit(2), .quantum = {12'000, 4000, 4000, 8000}};
  ClassArbiter arbiter;
  EXPECT_EQ(arbiter.pick(policy, 0b1111), 2);
  std::array<double, 4> bytes{};
  for (int packet = 0; packet < 100'000; ++packet) {
    const int chosen = arbiter.pick(policy, 0b1011);
    const int size = std::array{4000, 170, 0, 1500}.at(chosen);
    arbiter.charge(policy, chosen, size);
    bytes.at(chosen) += size;
  }
  EXPECT_NEAR(bytes[0] / bytes[1], 3, 0.01);
  EXPECT_NEAR(bytes[3] / bytes[1], 2, 0.01);
}

}  // namespace
}  // namespace sennit::transport::roce
