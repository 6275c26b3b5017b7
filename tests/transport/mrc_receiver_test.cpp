#include <gtest/gtest.h>

#include "transport/mrc/receiver.h"
#include "transport/nic_pair.h"

namespace sennit::transport::mrc {
namespace {

class MrcReceiver : public testing::Test {
 protected:
  bool arrive(Psn psn, DataHeader header = {}, bool marked = false) {
    header.psn = psn & 0xffffff;
    header.payload = 4096;
    return receiver.handle_data(now, header, Entropy(0, 0), marked);
  }

  Config config = test::test_config(1, 128);
  Receiver receiver{config};
  Instant now{};
};

TEST(Psn, UnwrapsToTheNearestCount) {
  EXPECT_EQ(unwrap(2, 0xfffffe), 0x1000002);
  EXPECT_EQ(unwrap(0xfffffe, 0x3000002), 0x2fffffe);
  EXPECT_EQ(unwrap(0xffffff, 0), -1);
}

TEST_F(MrcReceiver, AnchorsTheBitmapAsInTheSpecificationsExample) {
  for (Psn psn = 0; psn <= 405; ++psn) arrive(psn);
  receiver.take_sack(now);
  for (const Psn psn : {673, 704, 705, 680, 800}) arrive(psn);
  const Sack sack = receiver.take_sack(now);
  EXPECT_EQ(sack.cumulative, 405);
  EXPECT_EQ(sack.bitmap_offset, 268);
  EXPECT_EQ(sack.bitmap, 1 | 1ULL << 7 | 1ULL << 31 | 1ULL << 32);

  const Sack next = receiver.take_sack(now);
  EXPECT_EQ(next.bitmap_offset, 268 + 64);
  EXPECT_EQ(next.bitmap, 1ULL << (800 - 737));
}

TEST_F(MrcReceiver, AStreamOfResendsDoesNotHideTheNewestPackets) {
  arrive(1000);
  const Instant promised = now + config.sack_delay;
  bool is_reported = false;
  for (Psn resent = 10; now <= promised; resent += 8, now += config.sack_delay / 4) {
    arrive(resent, {.resend = true});
    while (receiver.has_sack(now)) {
      const Sack sack = receiver.take_sack(now);
      is_reported |= sack.bitmap_offset > 900 && sack.bitmap != 0;
    }
  }
  EXPECT_TRUE(is_reported);
}

TEST_F(MrcReceiver, AcknowledgesEverySixteenKibibytesOrAfterADelay) {
  for (const Psn psn : {0, 1, 2}) arrive(psn);
  EXPECT_FALSE(receiver.has_sack(now));
  EXPECT_EQ(receiver.next_timeout(), now + config.sack_delay);
  arrive(3);
  ASSERT_TRUE(receiver.has_sack(now));
  EXPECT_EQ(receiver.take_sack(now).received_units, ceil_div(4 * (4096 + 162), 256));
  EXPECT_EQ(receiver.next_timeout(), kNever);
}

TEST_F(MrcReceiver, AnswersAMarkAndADuplicateAtOnce) {
  EXPECT_TRUE(arrive(0, {}, true));
  ASSERT_TRUE(receiver.has_sack(now));
  EXPECT_TRUE(receiver.take_sack(now).trigger_was_marked);
  EXPECT_FALSE(arrive(0));
  EXPECT_TRUE(receiver.has_sack(now));
}

TEST_F(MrcReceiver, HoldsAnImmediateAndOwesASackUntilTheHolesClose) {
  EXPECT_TRUE(arrive(1, {.address = 4096,
                         .write_size = 8192,
                         .immediate = 7,
                         .last = true,
                         .has_immediate = true,
                         .ack_request = true}));
  receiver.take_sack(now);
  EXPECT_FALSE(receiver.poll_immediate());
  arrive(0);
  EXPECT_TRUE(receiver.has_sack(now));
  EXPECT_EQ(receiver.poll_immediate().value().value, 7);
}

TEST_F(MrcReceiver, PlacesNothingBeyondItsRange) {
  EXPECT_FALSE(arrive(config.psn_range));
  EXPECT_TRUE(arrive(config.psn_range - 1));
}

}  // namespace
}  // namespace sennit::transport::mrc
