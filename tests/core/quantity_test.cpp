#include "core/quantity.h"

#include <gmock/gmock.h>

#include "core/random.h"
#include "support/errors.h"

namespace sennit {
namespace {

using test::refusal_of;
using testing::HasSubstr;

TEST(Quantity, SizesAreDecimalOrBinary) {
  EXPECT_EQ(parse_bytes("2MB"), 2'000'000);
  EXPECT_EQ(parse_bytes("2MiB"), 2 * 1024 * 1024);
  EXPECT_EQ(parse_bytes(" 1.5 kb "), 1500);
  EXPECT_EQ(parse_bytes("2e6B"), 2'000'000);
  EXPECT_EQ(parse_bytes("1PiB"), Bytes{1} << 50);
}

TEST(Quantity, RatesAreBitsOrBytes) {
  for (const char* text : {"400Gbps", "400 gbps", "400Gb/s", "400Gbit/s", "50GB/s", "0.4Tbps"}) {
    EXPECT_EQ(parse_bandwidth(text), 400_Gbps) << text;
  }
}

TEST(Quantity, TimesAreWholePicoseconds) {
  EXPECT_EQ(parse_duration("1.024us"), 1024ns);
  EXPECT_EQ(parse_duration("3 \u00b5s"), 3us);
  EXPECT_EQ(parse_duration("2min"), 120s);
  EXPECT_EQ(parse_duration("0"), 0s);
}

TEST(Quantity, MistakesAreNamedWithTheirMend) {
  EXPECT_THAT(refusal_of([] { parse_bandwidth("400"); }), HasSubstr("write \"400Gbps\""));
  EXPECT_THAT(refusal_of([] { parse_bandwidth("400G"); }), HasSubstr("Gbps"));
  EXPECT_THAT(refusal_of([] { parse_bandwidth("400GBPS"); }), HasSubstr("bits or bytes"));
  EXPECT_THAT(refusal_of([] { parse_bytes("100Gb"); }), HasSubstr("bits or bytes"));
  EXPECT_THAT(refusal_of([] { parse_bytes("1,000B"); }), HasSubstr("comma"));
  EXPECT_THAT(refusal_of([] { parse_bytes("1,2,4MB"); }), HasSubstr("comma"));
  EXPECT_THAT(refusal_of([] { parse_bytes("-1MB"); }), HasSubstr("negative"));
  EXPECT_THAT(refusal_of([] { parse_bytes("1e30B"); }), HasSubstr("too large"));
  EXPECT_THAT(refusal_of([] { parse_duration("nan s"); }), HasSubstr("not a number"));
  EXPECT_THAT(refusal_of([] { parse_duration("0.1ps"); }), HasSubstr("less than one"));
}

TEST(Quantity, ExactFormsParseBackToTheSameValue) {
  Random random(1);
  for (int round = 0; round < 1000; ++round) {
    const std::int64_t value = std::int64_t{random.below(5000)} << random.below(40);
    const Bandwidth rate = Bandwidth::from_bits_per_second(value);
    EXPECT_EQ(parse_bytes(exact_bytes(value)), value);
    EXPECT_EQ(parse_duration(exact_duration(Duration(value))), Duration(value));
    EXPECT_EQ(parse_bandwidth(exact_bandwidth(rate)), rate);
  }
}

TEST(Quantity, RoundedFormsKeepFourDigits) {
  EXPECT_EQ(format_duration(176'249ns), "176.2 us");
  EXPECT_EQ(format_duration(999'990ns), "1 ms");
  EXPECT_EQ(format_bandwidth(769'600_Mbps), "769.6 Gb/s");
  EXPECT_EQ(format_bytes(1250_kB), "1.25 MB");
}

TEST(Units, SerializationRoundsUp) {
  EXPECT_EQ(serialization_time(64, 800_Gbps), Duration(640));
  EXPECT_EQ(serialization_time(1, 3_Gbps), Duration(2667));
  EXPECT_EQ(bytes_in(1ms, 800_Gbps), 100_MB);
}

TEST(Quantity, TakesMarksThatCanMeanOnlyOneThing) {
  EXPECT_EQ(parse_duration("1,5 us"), 1500ns);
  EXPECT_EQ(parse_duration("0,125ms"), 125us);
  EXPECT_EQ(parse_duration("1.000us"), 1us);
  for (const char* text : {"2,000,000B", "2 000 000 B", "2.000.000B", "2'000kB", "2.000,0kB"}) {
    EXPECT_EQ(parse_bytes(text), 2_MB) << text;
  }
}

}  // namespace
}  // namespace sennit
