// The point-to-point layer, called as NCCL calls its network plug-in: nothing here waits.

#include "comm/net/net.h"

#include <numeric>

#include <gmock/gmock.h>

#include "comm/communicator.h"
#include "comm/lab_checks.h"
#include "comm/memory_store.h"
#include "comm/udp/card_spread.h"
#include "comm/udp/join.h"
#include "support/errors.h"

namespace sennit::test {
namespace {

namespace net = comm::net;
using ::testing::Each;
using ::testing::HasSubstr;

comm::Settings on_loopback(int threads = 1) {
  return {.token = "secret", .timeout = 20s, .network = {.interfaces = {"lo"}, .threads = threads}};
}

struct ConnectionEnds {
  net::Connection sending;
  net::Connection receiving;
};

ConnectionEnds make_connection(net::Net& from, net::Net& to) {
  const net::Handle handle = to.listen();
  std::optional<net::Connection> sending;
  std::optional<net::Connection> receiving;
  EXPECT_FALSE(to.accept(handle));
  while (!sending || !receiving) {
    if (!sending) sending = from.connect(handle);
    if (!receiving) receiving = to.accept(handle);
    std::this_thread::yield();
  }
  to.close_listen(handle);
  return {*sending, *receiving};
}

void test_until_done(net::Net& network, const net::Request& request) {
  while (!network.test(request)) std::this_thread::yield();
}

/// A message in flight, into a buffer that is larger than it.
struct NetTransfer {
  NetTransfer(net::Net& from, net::Net& to, ConnectionEnds ends, std::size_t count, int first)
      : sent(count), room(40'000, -1) {
    std::iota(sent.begin(), sent.end(), first);
    from.isend(ends.sending, std::as_bytes(std::span(sent)), {}, send);
    to.irecv(ends.receiving, std::as_writable_bytes(std::span(room)), {}, receive, {});
  }

  void finish(net::Net& from, net::Net& to) {
    while (!(static_cast<int>(from.test(send)) & static_cast<int>(to.test(receive))))
      std::this_thread::yield();
    EXPECT_EQ(receive.size(), sent.size() * sizeof(int));
    sent.resize(room.size(), -1);
    EXPECT_TRUE(room == sent);
  }

  std::vector<int> sent;
  std::vector<int> room;
  net::Request send;
  net::Request receive;
};

TEST(ThreadedNet, StrangersMakeManyConnectionsEachWayWithManyRequestsInFlight) {
  const std::array nets = {comm::udp::open_alone(on_loopback(2)),
                           comm::udp::open_alone(on_loopback(2))};
  std::vector<ConnectionEnds> connections;
  connections.reserve(6);
  for (int i = 0; i < 6; ++i)
    connections.push_back(make_connection(*nets[i / 3], *nets[1 - i / 3]));
  EXPECT_NE(connections[0].sending.lane, connections[1].sending.lane);
  constexpr std::array<std::size_t, 5> kCounts = {0, 1, 300, 17'000, 40'000};
  std::deque<NetTransfer> transfers;
  for (int i = 0; i < 6 * 32; ++i)
    transfers.emplace_back(*nets[i % 6 / 3], *nets[1 - i % 6 / 3], connections[i % 6],
                           kCounts[i % 5], i);
  for (int i = 6 * 32; i-- > 0;) transfers[i].finish(*nets[i % 6 / 3], *nets[1 - i % 6 / 3]);
}

TEST(ThreadedNet, OneConnectionDoesNotWaitForAnother) {
  const std::unique_ptr<net::Net> alone = comm::udp::open_alone(on_loopback());
  const ConnectionEnds slow = make_connection(*alone, *alone);
  const std::vector<std::byte> sent(200'000, std::byte{7});
  net::Request send;
  alone->isend(slow.sending, sent, {}, send);
  NetTransfer(*alone, *alone, make_connection(*alone, *alone), 30'000, 0).finish(*alone, *alone);
  EXPECT_FALSE(alone->test(send));
  EXPECT_TRUE(alone->has_unexpected(slow.receiving));
  std::vector<std::byte> room(sent.size());
  alone->irecv(slow.receiving, room, {}, send, {});
  test_until_done(*alone, send);
  EXPECT_TRUE(room == sent);
}

TEST(ThreadedNet, EndsCloseInAnyOrderAndTheirNumbersAreUsedAgain) {
  const std::array nets = {comm::udp::open_alone(on_loopback()),
                           comm::udp::open_alone(on_loopback())};
  int highest = 0;
  for (int turn = 0; turn < 20; ++turn) {
    const ConnectionEnds ends = make_connection(*nets[0], *nets[1]);
    highest = std::max<int>(highest, ends.sending.number);
    NetTransfer(*nets[0], *nets[1], ends, turn * 2000, turn).finish(*nets[0], *nets[1]);
    if (turn % 2 == 0) nets[0]->close_send(ends.sending);
    nets[1]->close_receive(ends.receiving);
    if (turn % 2 != 0) nets[0]->close_send(ends.sending);
  }
  EXPECT_LT(highest, 10);
}

TEST(ThreadedNet, MisuseFailsBothEndsWithItsCause) {
  using Misuse = std::function<void(net::Net&, ConnectionEnds, net::Request&)>;
  std::vector<std::byte> room(10);
  const std::vector<std::pair<Misuse, std::string>> misuses = {
      {[&](net::Net& to, ConnectionEnds ends, net::Request& request) {
         to.irecv(ends.receiving, room, {}, request, {});
       },
       "sent 100000 bytes to rank 0, which expected 10"},
      {[&](net::Net& to, ConnectionEnds ends, net::Request& request) {
         to.irecv(ends.receiving, room, {{.count = 1}}, request, {});
       },
       "another tag"},
      {[](net::Net& to, ConnectionEnds ends, net::Request&) { to.close_receive(ends.receiving); },
       "closed a connection while"}};
  for (const auto& [misuse, cause] : misuses) {
    const std::vector<std::byte> sent(100'000);
    net::Request send;
    net::Request receive;
    const std::array nets = {comm::udp::open_alone(on_loopback()),
                             comm::udp::open_alone(on_loopback())};
    const ConnectionEnds ends = make_connection(*nets[0], *nets[1]);
    nets[0]->isend(ends.sending, sent, {}, send);
    misuse(*nets[1], ends, receive);
    nets[1]->flush();
    EXPECT_THAT(outcome_of([&] { test_until_done(*nets[0], send); }).second, HasSubstr(cause));
  }
}

TEST(ThreadedNet, AStrangerWithOtherSettingsIsRefused) {
  const std::unique_ptr<net::Net> listening = comm::udp::open_alone(on_loopback());
  const auto error_with = [&](const comm::Settings& settings) {
    return outcome_of([&] { make_connection(*comm::udp::open_alone(settings), *listening); })
        .second;
  };
  comm::Settings plain = on_loopback();
  plain.network.encrypts = false;
  EXPECT_THAT(error_with(plain), HasSubstr("SENNIT_ENCRYPTION: this rank has it off"));
  EXPECT_THAT(error_with({.token = "guess", .timeout = 100ms, .network = {.interfaces = {"lo"}}}),
              HasSubstr("the same SENNIT_TOKEN"));
  EXPECT_GT(listening->counters().unauthentic, 0);
  EXPECT_THAT(refusal_of([&] { listening->connect({}); }), HasSubstr("not a listener's"));
  EXPECT_EQ(error_with(on_loopback()), "");
}

TEST(ThreadedNet, RanksOfAGroupConnectByHandleToo) {
  MemoryStore store;
  std::array<std::unique_ptr<net::Net>, 2> nets;
  const auto join = [&](int rank) {
    const comm::Settings settings{
        .rank = rank, .size = 2, .store = store.callbacks, .transport = comm::Transport::kMrc};
    nets[rank] = comm::bootstrap::join(settings).net;
  };
  std::thread other(join, 1);
  join(0);
  other.join();
  NetTransfer(*nets[1], *nets[0], make_connection(*nets[1], *nets[0]), 20'000, 0)
      .finish(*nets[1], *nets[0]);
  EXPECT_THAT(refusal_of([&] { nets[0]->connect(comm::udp::open_alone(on_loopback())->listen()); }),
              HasSubstr("not from another rank of this group"));
}

/// Runs ranks as threads that each count as a host, and returns what each threw.
std::vector<std::string> errors_over_mrc(int ranks, MemoryStore& store,
                                         const std::function<void(comm::Settings&)>& adjust,
                                         const std::function<void(const Comm&)>& body) {
  std::vector<std::string> errors(ranks);
  std::vector<std::jthread> threads(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      comm::Settings settings{.rank = rank,
                              .size = ranks,
                              .store = store.callbacks,
                              .timeout = 60s,
                              .transport = comm::Transport::kMrc};
      adjust(settings);
      errors[rank] = outcome_of([&] {
                       body(Comm(new sennit_comm(settings, comm::bootstrap::join(settings))));
                     }).second;
    });
  }
  threads.clear();
  return errors;
}

TEST(ThreadedLanes, ShareLongMessagesAndFailTogether) {
  MemoryStore store;
  const auto errors = errors_over_mrc(
      3, store, [](comm::Settings& settings) { settings.network.threads = 3; },
      [](const Comm& comm) {
        for (const int algorithm : {SENNIT_ALGORITHM_AUTO, SENNIT_ALGORITHM_RING})
          sum_exactly(comm, 150'001, algorithm, algorithm);
        // A lane has two paths to each peer on loopback.
        std::array<std::uint64_t, 3> by_lane{};
        const std::vector<sennit_path> paths = comm.paths();
        for (std::size_t i = 0; i < paths.size(); ++i) by_lane[i / 2 % 3] += paths[i].bytes_sent;
        require(std::ranges::min(by_lane) > std::ranges::max(by_lane) / 2,
                "the lanes share evenly");

        std::vector<int> sent(100'000, comm.rank());
        std::vector<int> received(sent.size());
        Request send = comm.send(sent.data(), sent.size(), SENNIT_INT32, (comm.rank() + 1) % 3,
                                 {.async = true});
        comm.recv(received.data(), received.size(), SENNIT_INT32, (comm.rank() + 2) % 3);
        send.wait();
        require(received == std::vector(sent.size(), (comm.rank() + 2) % 3), "a message is whole");
        comm.barrier();
        if (comm.rank() == 1) comm.abort();
        comm.recv(received.data(), received.size(), SENNIT_INT32, 1 + comm.rank() % 2);
      });
  EXPECT_THAT(errors, Each("rank 1 aborted the communicator"));
}

TEST(Lanes, RanksThatDisagreeOnThemAreRefused) {
  MemoryStore store;
  EXPECT_THAT(
      errors_over_mrc(
          2, store, [](comm::Settings& settings) { settings.network.threads = 1 + settings.rank; },
          [](const Comm&) {}),
      Each(HasSubstr("SENNIT_THREADS: rank 0 has 1, but rank 1 has 2")));
}

TEST(ThreadedSpread, WhatPassesThroughTheStoreGrowsNoFasterThanTheRanks) {
  const auto bytes_for = [](int ranks) {
    MemoryStore store;
    EXPECT_THAT(
        errors_over_mrc(
            ranks, store, [](comm::Settings& settings) { settings.network.seeds = 1; },
            [](const Comm& comm) { sum_exactly(comm, 100, 0, SENNIT_ALGORITHM_HALVING_DOUBLING); }),
        Each(""));
    return static_cast<double>(store.bytes_read);
  };
  // Were every rank to read every card, it would be 16 times.
  EXPECT_LT(bytes_for(24) / bytes_for(6), 5.5);
}

TEST(Spread, ReachesEveryRankOfTheLargestJobInFiveSteps) {
  const comm::udp::CardSpread spread{comm::kMaxRanks, comm::NetworkSettings().seeds};
  std::vector<int> steps(spread.ranks, -1);
  std::fill_n(steps.begin(), spread.seeds, 0);
  for (int rank = 0; rank < spread.ranks; ++rank) {
    ASSERT_GE(steps[rank], 0) << rank;
    for (const int child : spread.children(rank)) {
      ASSERT_EQ(spread.parent(child), rank);
      steps[child] = steps[rank] + 1;
    }
  }
  EXPECT_EQ(std::ranges::max(steps), 5);
}

TEST(ThreadedJoining, AValueOfAnySizePassesThroughAStore) {
  MemoryStore store;
  const std::vector<std::string> values = {std::string(3 << 20, '+'), "."};
  const auto gather = [&](int rank) {
    EXPECT_TRUE(comm::bootstrap::meet({.rank = rank, .size = 2, .store = store.callbacks})
                    .all_gather(values[rank]) == values);
  };
  const std::jthread other(gather, 1);
  gather(0);
}

}  // namespace
}  // namespace sennit::test
