// MRC as libsennit ships it, under seeded faults.

#include <gtest/gtest.h>

#include "transport/audit.h"

namespace sennit::transport::test {
namespace {

/// A fault on both directions of one plane, or of one of its paths.
struct Mishap {
  enum class Kind : std::uint8_t { kDown, kFlap, kLoss, kSlow };

  Mishap(Random& random, const mrc::Config& config)
      : kind(static_cast<Kind>(random.below(4))),
        plane(static_cast<int>(random.below(config.planes))),
        at(1us * random.below(2000)),
        until(at + 1us * random.below(300'000)),
        period(1us * (2 + random.below(30'000))),
        loss(random.uniform() * 0.3) {
    if (random.chance(0.5)) path = random.below(mrc::sockets::routes(config));
  }

  [[nodiscard]] bool meets(Instant now, Entropy entropy) const {
    return at <= now && now < until && entropy.plane() == plane &&
           entropy.path() == path.value_or(entropy.path());
  }

  /// What it adds to a packet's delay, or nothing if it loses the packet.
  std::optional<Duration> delay(Instant now, const Packet& packet, Random& random) {
    if (kind == Kind::kSlow) {
      free_at = std::max(free_at, now) + serialization_time(packet.wire_size, 10_Mbps);
      return free_at - now;
    }
    const bool is_lost = kind == Kind::kDown || (kind == Kind::kLoss && random.chance(loss)) ||
                         (kind == Kind::kFlap && (now - at) % period < period / 2);
    return is_lost ? std::nullopt : std::optional(Duration{});
  }

  Kind kind;
  int plane;
  std::optional<std::uint32_t> path;
  Instant at;
  Instant until;
  Duration period;
  double loss;
  Instant free_at{};
};

/// As in the library, a connection starts without the paths that answered no probe.
struct ProbedProtocol final : Protocol {
  ProbedProtocol(mrc::Config chosen, Random& random) : config(std::move(chosen)) {
    for (auto count = random.chance(0.3) ? random.below(12) : 0; count > 0; --count) {
      const auto plane = static_cast<int>(random.below(config.planes));
      unproved.emplace_back(plane, random.below(mrc::sockets::routes(config)));
    }
  }

  [[nodiscard]] std::unique_ptr<Connection> connect(NicId self, ConnectionKey key) const override {
    auto connection = std::make_unique<mrc::Connection>(
        config, self, key, mrc::sockets::routes(config), hash_of(self, key.peer));
    for (const Entropy path : unproved) connection->distrust({}, path);
    return connection;
  }

  mrc::Config config;
  std::vector<Entropy> unproved;
};

/// The library's short writes ask for no SACK.
void leave_short_writes_to_the_timer(Packet& packet) {
  auto* data = std::get_if<DataHeader>(&packet.body);
  if (data != nullptr && data->write_size <= 1_KiB) data->ack_request = false;
}

/// SENNIT_TEST_SEEDS asks for a longer run.
TEST(MrcOnSockets, EveryByteLandsExactlyOnceUnderFaults) {
  const char* wanted = std::getenv("SENNIT_TEST_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  const int seeds = wanted != nullptr ? std::stoi(wanted) : 200;
  int seeds_that_resent = 0;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int planes = 1 + static_cast<int>(random.below(8));
    const mrc::Config config = mrc::sockets_profile(
        {.sizes = mrc::sockets::sizes(std::array{1168, 1408, 1432, 8904}.at(random.below(4))),
         .planes = planes,
         .paths = planes * mrc::sockets::paths_per_plane(planes),
         .receive_buffer = random.chance(0.5) ? 208_KiB : 8_MiB});
    std::vector<Mishap> mishaps;
    for (auto count = 1 + random.below(6); count > 0; --count) mishaps.emplace_back(random, config);

    const ProbedProtocol protocol(config, random);
    NicPair pair(protocol, planes);
    const Duration one_way = 1us * (20 + random.below(500));
    bool has_resent = false;
    pair.network = [&](Packet packet) {
      leave_short_writes_to_the_timer(packet);
      has_resent |= packet.carries_payload() && std::get<DataHeader>(packet.body).resend;
      Duration delay = one_way;
      for (Mishap& mishap : mishaps) {
        if (!mishap.meets(pair.now(), packet.entropy)) continue;
        const std::optional<Duration> more = mishap.delay(pair.now(), packet, random);
        if (!more) return;
        delay += *more;
      }
      pair.deliver(packet, delay);
    };
    Audit audit(pair, random, 12);
    EXPECT_TRUE(pair.run_for(100s)) << "the connection never fell silent";
    audit.expect_all_done();
    seeds_that_resent += has_resent ? 1 : 0;
  }
  EXPECT_GT(seeds_that_resent, seeds / 3) << "the faults seldom met any data";
}

}  // namespace
}  // namespace sennit::transport::test
