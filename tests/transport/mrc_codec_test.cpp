#include <gtest/gtest.h>

#include "core/random.h"
#include "transport/codec_checks.h"

namespace sennit::transport::test {
namespace {

using mrc::Verdict;

mrc::Frame frame_of(const mrc::FrameBody& body) {
  return {0xABCD, 0x123456, 0x7788, 0xDEADBEEF, 0xC003, body};
}

DataHeader write_of(std::uint32_t size, bool first, bool last) {
  DataHeader header{};
  header.address = 0x0102030405060708;
  header.write_size = size;
  header.immediate = 0x11223344;
  header.psn = 0xFEDCBA;
  header.first = first;
  header.last = header.has_immediate = header.ack_request = last;
  header.message_number = 0x0506;
  return header;
}

/// The datagram of these fields, in hexadecimal, with room for an iCRC.
Datagram spelled(std::string_view hex, const mrc::Flow& flow) {
  std::string digits(hex);
  std::erase(digits, ' ');
  Datagram datagram(digits.size() / 2 + 4);
  for (std::size_t at = 0; at < digits.size(); at += 2)
    datagram[at / 2] = static_cast<std::uint8_t>(std::stoi(digits.substr(at, 2), nullptr, 16));
  seal(flow, datagram);
  return datagram;
}

const std::vector<std::byte> kFivePayloadBytes(5, std::byte{0x5A});

struct Specimen {
  mrc::FrameBody body;
  std::string hex;
  std::span<const std::byte> payload = {};
};

/// Spelled out from the specification's field tables, a group of digits for each field.
std::vector<Specimen> specimens() {
  const std::string bth = " abcd 00 123456 ";
  const std::string meth_reth = " 0506 0506 0102030405060708 deadbeef ";
  const std::string five = " 5a5a5a5a5a 000000";
  return {
      {write_of(5, true, true),
       "cb 30" + bth + "80 fedcba" + meth_reth + "00000005 11223344" + five, kFivePayloadBytes},
      {write_of(99, true, false), "c6 30" + bth + "00 fedcba" + meth_reth + "00000063" + five,
       kFivePayloadBytes},
      {write_of(99, false, false), "c7 30" + bth + "00 fedcba" + meth_reth + "00000063" + five,
       kFivePayloadBytes},
      {write_of(99, false, true),
       "c9 30" + bth + "80 fedcba" + meth_reth + "00000063 11223344" + five, kFivePayloadBytes},
      {mrc::Sack{0x8000000000000001, 405, 0x0A0B0C, 268, -2, 0x0304, true, true},
       "dc 00" + bth +
           "20 000195 0020 fffe 0000c003 3456 7788 00 000195 00 00 010c 8000000000000001 0304 0000 "
           "00 0a0b0c"},
      {mrc::ProbeReply{0x9001}, "dc 00" + bth +
                                    "00 000000 0002 9001 0000c003 3456 7788 00 000000 00 00 0000 "
                                    "0000000000000000 0000 0000 00 000000"},
      {mrc::Nack{0x000777, true, true},
       "dd 00" + bth + "20 000777 0000 02 00 0000c003 3456 7788 00 000777 20 00 0000"},
      {mrc::Probe{0x9001}, "de 00" + bth + "00 000000 000000 00 9001 0000 7788 3456 00000001"},
      {mrc::PortStatus{7, 0b1011},
       "d8 00" + bth + "00 000007 0000 00 00 0000000b 00000000 00000001"},
      {mrc::EndpointProbe{9},
       "d8 30" + bth + "00 000009 0001 00 00 00000000 00000000 00000001" + five, kFivePayloadBytes},
      {mrc::PortStatusReply{7}, "d9 00" + bth + "00 000007 0000" + std::string(68, '0')},
      {mrc::EndpointProbeReply{9}, "d9 00" + bth + "00 000009 0004" + std::string(68, '0')},
  };
}

TEST(MrcCodec, EveryPacketHasTheSpecifiedBytesAndIsReadBack) {
  for (const mrc::Flow& flow : {kIpv4Flow, kIpv6Flow}) {
    for (const auto& [body, hex, payload] : specimens()) {
      const Datagram datagram = spelled(hex, flow);
      EXPECT_EQ(encoded(flow, frame_of(body), payload), datagram) << hex;
      const mrc::Decoded read = decoded(flow, datagram);
      ASSERT_EQ(read.verdict, Verdict::kSound) << hex;
      EXPECT_EQ(encoded(flow, read.frame, read.payload), datagram) << hex;
    }
  }
}

TEST(MrcCodec, ANackAsksForAResendUnlessItsReasonIsFatal) {
  for (const std::string reason : {"01", "02", "06", "07", "0a", "0b", "19"}) {
    const Datagram datagram = spelled("dd 00 abcd 00 123456 00 000777 0000 " + reason +
                                          " 00 0000c003 3456 7788 00 000777 20 00 0000",
                                      kIpv4Flow);
    EXPECT_EQ(decoded(kIpv4Flow, datagram).verdict == Verdict::kSound, reason != "19") << reason;
  }
}

TEST(MrcCodec, AProbeReplyCarriesTheCumulativePsn) {
  mrc::Frame frame = frame_of(mrc::ProbeReply{0x9001});
  frame.cumulative = 405;
  EXPECT_EQ(
      encoded(kIpv4Flow, frame),
      spelled("dc 00 abcd 00 123456 00 000195 0002 9001 0000c003 3456 7788 00 000195 00 00 0000 "
              "0000000000000000 0000 0000 00 000000",
              kIpv4Flow));
}

TEST(MrcCodec, TheIcrcIsRightAtAnyLength) {
  Random random(1);
  mrc::FlowCodec codec(kIpv6Flow);
  for (std::uint32_t size = 0; size < 64'000; size += size < 400 ? 1 : size) {
    std::vector<std::byte> payload(size);
    for (std::byte& byte : payload) byte = static_cast<std::byte>(random.bits());
    DataHeader header = write_of(size, true, true);
    header.has_immediate = size % 3 == 0;
    const mrc::Frame frame = frame_of(header);
    const Datagram datagram = encoded(kIpv6Flow, frame, payload);
    Datagram resealed = datagram;
    seal(kIpv6Flow, resealed);
    ASSERT_TRUE(datagram == resealed) << size;
    EXPECT_EQ(decoded(kIpv6Flow, datagram).verdict, Verdict::kSound);
    Datagram whole(datagram.size());
    EXPECT_EQ(codec.encode_into(frame, payload, std::as_writable_bytes(std::span(whole)).data()),
              whole.size());
    ASSERT_TRUE(whole == datagram) << size;
  }
}

TEST(MrcCodec, TheIcrcCatchesEveryFlippedBitAndAnotherFlow) {
  const std::vector<std::byte> payload(300);
  const Datagram sound = encoded(kIpv4Flow, frame_of(write_of(300, true, true)), payload);
  for (std::size_t bit = 0; bit < 8 * sound.size(); ++bit) {
    Datagram flipped = sound;
    flipped[bit / 8] ^= static_cast<std::uint8_t>(1 << bit % 8);
    const Verdict verdict = decoded(kIpv4Flow, flipped).verdict;
    EXPECT_EQ(verdict == Verdict::kSound, bit / 8 == 4) << bit;  // Switches may change that byte.
    EXPECT_NE(verdict, Verdict::kTrimmed);
  }
  mrc::Flow other = kIpv4Flow;
  ++other.source_port;
  EXPECT_EQ(decoded(other, sound).verdict, Verdict::kCorrupt);
}

TEST(MrcCodec, KnowsATrimmedPacketByItsHeadersAlone) {
  const std::vector<std::byte> payload(4096);
  Datagram datagram = encoded(kIpv6Flow, frame_of(write_of(9000, true, false)), payload);
  for (const std::size_t kept : {128, 32}) {
    datagram.resize(kept);
    const mrc::Decoded read = decoded(kIpv6Flow, datagram);
    ASSERT_EQ(read.verdict, Verdict::kTrimmed);
    EXPECT_EQ(std::get<DataHeader>(read.frame.body).psn, 0xFEDCBA);
  }
  datagram.resize(31);
  EXPECT_EQ(decoded(kIpv6Flow, datagram).verdict, Verdict::kMalformed);
}

TEST(MrcCodec, SurvivesMutatedPackets) {
  Random random(1);
  for (const Specimen& specimen : specimens()) {
    const Datagram sound = spelled(specimen.hex, kIpv4Flow);
    for (int trial = 0; trial < 1000; ++trial) {
      Datagram mutant = sound;
      for (std::uint32_t changes = random.below(4); changes > 0; --changes)
        mutant[random.below(16 + random.below(17))] = static_cast<std::uint8_t>(random.bits());
      if (random.chance(0.3)) mutant.resize(random.below(80));
      ASSERT_TRUE(decodes_safely(mutant)) << testing::PrintToString(mutant);
    }
  }
}

}  // namespace
}  // namespace sennit::transport::test
