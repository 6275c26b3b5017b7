// The protocol as it ships, with its framing, cipher, probes and credits, on a simulated network.

#include <gtest/gtest.h>

#include "comm/simulated_hosts.h"
#include "core/random.h"

namespace sennit::test {
namespace {

using Delay = SimulatedHosts::Delay;
using Way = SimulatedHosts::Way;

/// One message, and what shows that each of its bytes was placed once, in its buffer and in time.
/// It is summed on arrival or else copied, into a buffer that is longer than it.
class AuditedMessage {
 public:
  AuditedMessage(std::size_t words, bool sums, std::uint64_t seed)
      : words_(words), sums_(sums), seed_(seed), sent_(words), room_(words + kMargin, kBefore) {
    std::uint64_t* sent = sent_.data();
    for (std::size_t i = 0; i < words; ++i) sent[i] = word(i);
  }

  void send(comm::udp::Session& session, comm::net::Connection connection) {
    session.messenger().send(connection, std::as_bytes(std::span(sent_)), {}, send_);
  }

  void receive(comm::udp::Session& session, comm::net::Connection connection) {
    const std::span<std::byte> room = std::as_writable_bytes(std::span(room_));
    comm::udp::Target target{room.data(), room.size()};
    if (sums_) target.sum = {room.data(), true, comm::Type::kUint64, comm::Reduction::kSum, 1};
    session.messenger().receive(connection, target, {}, receive_);
  }

  [[nodiscard]] bool is_over() const { return ends_ == 2; }
  [[nodiscard]] bool is_right() const {
    return was_right_ && room_ == std::vector(room_.size(), kAfter);
  }

 private:
  static constexpr std::size_t kMargin = 3;
  static constexpr std::uint64_t kBefore = 0x1111;
  static constexpr std::uint64_t kAfter = 0xEEEE;

  [[nodiscard]] std::uint64_t word(std::size_t index) const {
    return (seed_ + index) * 0x9e3779b97f4a7c15;
  }

  void check_arrival() {
    was_right_ = receive_.failure() == nullptr && receive_.size() == words_ * sizeof kBefore;
    std::uint64_t* room = room_.data();
    for (std::size_t i = 0; i < words_ + kMargin; ++i) {
      was_right_ &= room[i] == (i >= words_ ? kBefore : word(i) + (sums_ ? kBefore : 0));
      room[i] = kAfter;
    }
    ++ends_;
  }

  std::size_t words_;
  bool sums_;
  std::uint64_t seed_;
  std::vector<std::uint64_t> sent_;
  std::vector<std::uint64_t> room_;
  int ends_ = 0;
  bool was_right_ = false;
  // Each buffer is its owner's again the moment that its request is done.
  comm::net::Request send_{[this](comm::net::Request&) {
    sent_ = std::vector<std::uint64_t>();
    ++ends_;
  }};
  comm::net::Request receive_{[this](comm::net::Request&) { check_arrival(); }};
};

/// What befalls one plane's datagrams, or one path's, for a while.
struct WireFault {
  enum class Kind : std::uint8_t { kDown, kFlap, kLoss, kLate, kDoubled, kAltered, kCut };
  static constexpr int kKinds = 7;

  Kind kind;
  int plane;
  std::optional<int> path;
  Delay start;
  Delay end;
  Delay period;
  double share;

  void apply(Delay now, const Way& way, Random& random, SimulatedHosts::Datagram& datagram,
             std::vector<Delay>& copies) const {
    if (now < start || now >= end || way.plane != plane || way.path != path.value_or(way.path))
      return;
    if (kind == Kind::kDown || (kind == Kind::kFlap && (now - start) % period < period / 2))
      copies.clear();
    if (copies.empty() || !random.chance(share)) return;
    const std::uint32_t place = random.below(static_cast<std::uint32_t>(datagram.size()));
    if (kind == Kind::kLoss) copies.clear();
    if (kind == Kind::kLate) copies[0] += period * random.below(100) / 100;
    if (kind == Kind::kDoubled) copies.push_back(period * random.below(100) / 50);
    if (kind == Kind::kAltered) datagram[place] ^= std::byte{1} << random.below(8);
    if (kind == Kind::kCut) datagram.resize(place + 1);
  }
};

/// Two or three ranks of a job of any size, their messages, and what goes wrong meanwhile.
class FaultSchedule {
 public:
  explicit FaultSchedule(int seed) : random_(seed), setup_(random_setup()), network_(setup_) {
    for (auto count = 1 + random_.below(6); count > 0; --count) add_fault();
    network_.meddle = [this](const Way& way, SimulatedHosts::Datagram& datagram) {
      check_nonce(way, datagram);
      std::vector<Delay> copies = {Delay{}};
      for (const WireFault& fault : faults_)
        fault.apply(network_.now(), way, random_, datagram, copies);
      return copies;
    };
    for (auto count = 1 + random_.below(3); count > 0; --count) add_messages();
  }

  void run() {
    const auto is_over = [&] { return std::ranges::all_of(messages_, &AuditedMessage::is_over); };
    EXPECT_TRUE(network_.run_until(is_over, 50s)) << "the messages never ended";
    // What is still on its way must change nothing.
    network_.run_until([] { return false; }, network_.now() + 70ms);
    EXPECT_TRUE(std::ranges::all_of(messages_, &AuditedMessage::is_right));
    for (int host = 0; host < hosts(); ++host) {
      const auto& failure = network_.session(host).messenger().failure();
      EXPECT_EQ(failure ? failure->what() : std::string(), "");
    }
  }

  void add_counters(std::map<std::string, int>& schedules_with) {
    const sennit_counters& counters = network_.session(0).driver().counters();
    schedules_with["duplicates"] += counters.duplicates > 0 ? 1 : 0;
    schedules_with["forgeries"] += counters.unauthentic > 0 ? 1 : 0;
    schedules_with["replays"] += counters.replayed > 0 ? 1 : 0;
    bool has_lost = false;
    for (int host = 0; host < hosts(); ++host) {
      comm::udp::Roster& roster = network_.session(host).roster();
      for (const int peer : roster.contacted()) {
        for (const comm::udp::Route& route : roster.peer(peer).routes)
          has_lost |= std::ranges::any_of(route.paths, &comm::udp::PathRecord::losses);
      }
    }
    schedules_with["resends"] += has_lost ? 1 : 0;
  }

 private:
  int below(int bound) { return static_cast<int>(random_.below(bound)); }
  Delay up_to(Delay bound) { return 1us * below(static_cast<int>(bound / 1us)); }
  [[nodiscard]] int hosts() const { return static_cast<int>(setup_.ranks.size()); }

  SimulatedHosts::Setup random_setup() {
    const int size = random_.chance(0.1) ? comm::kMaxRanks : 3 + below(100);
    SimulatedHosts::Setup setup{.ranks = {0, size - 1},
                                .size = size,
                                .planes = std::array{1, 1, 2, 2, 3, 4, 8}.at(below(7)),
                                .mtu = std::array{1280, 1500, 1500, 9000}.at(below(4)),
                                .receive_buffer = random_.chance(0.5) ? 208_KiB : 8_MiB,
                                .eager_limit = random_.chance(0.5) ? 1_KiB : 64_KiB,
                                .offloads = random_.chance(0.8),
                                .one_way = 20us + up_to(500us)};
    if (random_.chance(0.2)) setup.ranks.push_back(1 + below(size - 2));
    return setup;
  }

  /// Most begin while the data moves, which is for a few round trips after the first.
  void add_fault() {
    const Delay start = up_to(8 * setup_.one_way);
    const Delay length = up_to(300ms);
    const int host = below(hosts());
    const int plane = below(setup_.planes);
    const int kind = below(WireFault::kKinds + 3);
    if (kind == WireFault::kKinds) {
      network_.at(start, [=, this] { network_.stall(host, length); });
    } else if (kind == WireFault::kKinds + 1) {
      network_.at(start, [=, this] { network_.block(host, plane, length / 10); });
    } else if (kind == WireFault::kKinds + 2) {
      network_.at(start, [=, this] { network_.set_link(host, plane, false); });
      network_.at(start + length, [=, this] { network_.set_link(host, plane, true); });
    } else {
      faults_.push_back({static_cast<WireFault::Kind>(kind), plane,
                         random_.chance(0.3) ? std::optional(below(8)) : std::nullopt, start,
                         start + length, 2us + up_to(30ms), 0.3 * random_.uniform()});
    }
  }

  /// Each end posts its own in order, at times of its own.
  void add_messages() {
    const int from = below(hosts());
    const int to = (from + 1 + below(hosts() - 1)) % hosts();
    const auto channel = static_cast<std::uint16_t>(below(comm::net::kChannels));
    auto& [sent_at, received_at] = clocks_[{from, to, channel}];
    for (int count = random_.chance(0.03) ? 100 : 1 + below(5), most = count > 5 ? 200 : 16'000;
         count > 0; --count) {
      AuditedMessage& message = messages_.emplace_back(below(random_.chance(0.4) ? 130 : most),
                                                       random_.chance(0.7), random_.bits());
      network_.at(sent_at += up_to(2 * setup_.one_way), [=, this, &message] {
        message.send(network_.session(from), {setup_.ranks[to], channel});
      });
      network_.at(received_at += up_to(2 * setup_.one_way), [=, this, &message] {
        message.receive(network_.session(to), {setup_.ranks[from], channel});
      });
    }
  }

  void check_nonce(const Way& way, const SimulatedHosts::Datagram& datagram) {
    const std::optional<comm::udp::SealHeader> header = comm::udp::SealHeader::read(datagram);
    std::uint64_t& next = next_nonces_[way.from][way.to][way.plane];
    if (!header || header->counter < next) FAIL() << "a datagram is not sealed with a new nonce";
    next = header->counter + 1;
  }

  Random random_;
  SimulatedHosts::Setup setup_;
  std::deque<AuditedMessage> messages_;
  SimulatedHosts network_;
  std::vector<WireFault> faults_;
  std::map<std::array<int, 3>, std::pair<Delay, Delay>> clocks_;
  std::array<std::array<std::array<std::uint64_t, kMaxPlanes>, 3>, 3> next_nonces_{};
};

/// SENNIT_TEST_SEEDS asks for a longer run.
TEST(Session, PlacesEveryByteOnceUnderFaults) {
  const int seeds = std::stoi(comm::process_environment("SENNIT_TEST_SEEDS").value_or("100"));
  std::map<std::string, int> schedules_with;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    FaultSchedule schedule(seed);
    schedule.run();
    schedule.add_counters(schedules_with);
  }
  for (const auto& [what, schedules] : schedules_with) {
    RecordProperty(what, schedules);
    EXPECT_GT(schedules, seeds / 50) << "the faults seldom caused " << what;
  }
}

TEST(Session, SendersShareTheReceiveBufferWhileTheyAreAskedForData) {
  constexpr Bytes kBuffer = 208_KiB;
  SimulatedHosts network(
      {.ranks = {0, 1, 2, 3, 4}, .size = 5, .receive_buffer = kBuffer, .one_way = 1ms});
  // The most that is on its way to rank 0 at once is what its buffer would hold if it were to
  // stall.
  std::deque<std::pair<Delay, Bytes>> on_the_wire;
  Bytes in_flight = 0;
  Bytes most = 0;
  network.meddle = [&](const Way& way, SimulatedHosts::Datagram& datagram) {
    for (; !on_the_wire.empty() && on_the_wire.front().first <= network.now();
         on_the_wire.pop_front())
      in_flight -= on_the_wire.front().second;
    if (way.to == 0) {
      in_flight += on_the_wire.emplace_back(network.now() + 2ms, datagram.size()).second;
      most = std::max(most, in_flight);
    }
    return std::vector{Delay{}};
  };
  const auto most_from = [&](int senders) {
    most = 0;
    std::deque<AuditedMessage> messages;
    for (int sender = 1; sender <= senders; ++sender) {
      messages.emplace_back(100'000, false, sender).send(network.session(sender), {0});
      messages.back().receive(network.session(0), {sender});
    }
    EXPECT_TRUE(network.run_until(
        [&] { return std::ranges::all_of(messages, &AuditedMessage::is_over); }, 10s));
    EXPECT_TRUE(std::ranges::all_of(messages, &AuditedMessage::is_right));
    return most;
  };
  EXPECT_LE(most_from(4), kBuffer + kBuffer / 8);
  EXPECT_GT(most_from(1), kBuffer * 3 / 4);
}

TEST(Session, FillsAPathThatIsLongerThanItsFirstGuess) {
  SimulatedHosts network({.mtu = 9000, .one_way = 150ms});
  AuditedMessage message(500'000, false, 0);
  message.send(network.session(0), {1});
  message.receive(network.session(1), {0});
  // A window that doubles from ten packets carries these 450 in six round trips, and one that took
  // the distance for a queue would shrink. Probes and the credit take two more.
  EXPECT_TRUE(network.run_until([&] { return message.is_over(); }, 10 * 300ms));
}

TEST(Session, BelievesOnlyTheTicketThatAPeerHasVouchedFor) {
  SimulatedHosts network({});
  network.meddle = [](const Way&, SimulatedHosts::Datagram&) { return std::vector<Delay>{}; };
  AuditedMessage message(1, false, 0);
  message.receive(network.session(0), {1});
  const auto fails_within = [&](Delay limit) {
    const auto& failure = network.session(0).messenger().failure();
    return network.run_until([&] { return failure.has_value(); }, limit);
  };
  // The card is public, and a notice that repeats its identity has another digest.
  const comm::udp::Ticket identity = network.session(1).roster().directory().own.identity;
  network.session(0).handle_closure(comm::udp::digest_of(identity));
  EXPECT_FALSE(fails_within(1s));
  network.session(0).handle_closure(identity);
  EXPECT_TRUE(fails_within(2s));
}

}  // namespace
}  // namespace sennit::test
