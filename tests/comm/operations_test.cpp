#include <atomic>
#include <numeric>

#include <gmock/gmock.h>

#include "comm/ranks.h"
#include "support/elements.h"

namespace sennit::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::vector<int> counting_from(int first, std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(ThreadedBarrier, OrdersPlainMemory) {
  for (const int ranks : {2, 5}) {
    std::vector<int> written(ranks);
    on_threads(ranks, [&](const Comm& comm) {
      for (int turn = 1; turn <= 300; ++turn) {
        written[comm.rank()] = turn;
        comm.barrier();
        ASSERT_THAT(written, Each(turn));
        comm.barrier();
      }
    });
  }
}

TEST(ThreadedRequests, RunInOrderWithBlockingCalls) {
  on_threads(3, [](const Comm& comm) {
    int value = 1;
    std::vector<Request> requests;
    requests.reserve(5);
    for (int i = 0; i < 5; ++i)
      requests.push_back(
          comm.all_reduce(&value, &value, 1, SENNIT_INT32, SENNIT_SUM, {.async = true}));
    comm.all_reduce(&value, &value, 1, SENNIT_INT32, SENNIT_SUM);
    EXPECT_EQ(value, 3 * 3 * 3 * 3 * 3 * 3);
    for (const Request& request : requests) EXPECT_TRUE(request.done());
  });
}

TEST(ThreadedRequests, ReturnBeforeThePeerHasCalled) {
  std::atomic<bool> returned = false;
  on_threads(2, [&](const Comm& comm) {
    if (comm.rank() == 1) returned.wait(false);
    Request request = comm.barrier({.async = true});
    if (comm.rank() == 0) {
      EXPECT_FALSE(request.done());
      returned = true;
      returned.notify_all();
    }
    request.wait();
  });
}

TEST(ThreadedP2p, MessagesOfAnySizeArriveInOrder) {
  on_threads(2, [](const Comm& comm) {
    for (const std::size_t size : {0, 1, 17, 262'143, 5, 700'001}) {
      const ByteArray message = random_elements(numeric::Type::kUint8, size, size);
      ByteArray received(size);
      if (comm.rank() == 0) {
        comm.send(message.data(), size, SENNIT_UINT8, 1);
      } else {
        comm.recv(received.data(), size, SENNIT_UINT8, 0);
        EXPECT_TRUE(received == message) << size;
      }
    }
  });
}

TEST(ThreadedP2p, EveryoneMaySendFirstEvenToThemselvesAndAcrossACollective) {
  constexpr std::size_t kCount = 100'000;  // More than a channel holds.
  on_threads(3, [&](const Comm& comm) {
    const std::vector<int> own = counting_from(comm.rank(), kCount);
    std::vector<Request> sends;
    for (int peer = 0; peer < 3; ++peer) {
      sends.push_back(comm.send(own.data(), kCount, SENNIT_INT32, peer, {.async = true}));
      sends.push_back(comm.send(own.data(), 1, SENNIT_INT32, peer, {.async = true}));
    }
    comm.barrier();
    for (int peer = 0; peer < 3; ++peer) {
      for (const std::size_t count : {kCount, std::size_t{1}}) {
        std::vector<int> received(count);
        comm.recv(received.data(), count, SENNIT_INT32, peer);
        EXPECT_TRUE(received == counting_from(peer, count));
      }
    }
    for (Request& send : sends) send.wait();
  });
}

TEST(ThreadedSplit, OrdersByKeyAndLeavesOutNegativeColors) {
  on_threads(6, [](const Comm& comm) {
    const int rank = comm.rank();
    const Comm part = comm.split(rank == 5 ? -1 : rank % 2, -rank);
    comm.barrier();
    ASSERT_EQ(static_cast<bool>(part), rank != 5);
    if (!part) return;
    std::vector<int> members(part.size());
    part.all_gather(&rank, members.data(), 1, SENNIT_INT32);
    EXPECT_EQ(members, rank % 2 == 0 ? (std::vector{4, 2, 0}) : (std::vector{3, 1}));
    EXPECT_EQ(part.split(part.rank()).size(), 1);
  });
}

/// What `from` sends to `to` in the tests of uneven all-to-alls: often nothing, sometimes much.
std::vector<int> uneven_part(int from, int to, int turn) {
  return counting_from(1000 * from + 10 * to,
                       std::array{0, 1, 7, 60'001}[hash_of(turn, from, to) % 4]);
}

template <class Count>
struct Uneven {
  Uneven(const Comm& comm, int turn) {
    for (int peer = 0; peer < comm.size(); ++peer) {
      const std::vector<int> out = uneven_part(comm.rank(), peer, turn);
      const std::vector<int> in = uneven_part(peer, comm.rank(), turn);
      send.insert(send.end(), out.begin(), out.end());
      expected.insert(expected.end(), in.begin(), in.end());
      send_counts.push_back(out.size());
      recv_counts.push_back(in.size());
    }
  }

  std::vector<int> send;
  std::vector<int> expected;
  std::vector<Count> send_counts;
  std::vector<Count> recv_counts;
};

TEST(ThreadedAllToAllV, MovesUnevenPartsEvenInPlace) {
  for (const int ranks : {1, 2, 4}) {
    on_threads(ranks, [](const Comm& comm) {
      for (int turn = 0; turn < 4; ++turn) {
        Uneven<std::size_t> parts(comm, turn);
        parts.send.resize(std::max(parts.send.size(), parts.expected.size()));
        std::vector<int> apart(parts.expected.size());
        int* recv = turn % 2 == 0 ? apart.data() : parts.send.data();
        comm.all_to_all_v(parts.send.data(), parts.send_counts.data(), nullptr, recv,
                          parts.recv_counts.data(), nullptr, SENNIT_INT32);
        EXPECT_TRUE(std::equal(parts.expected.begin(), parts.expected.end(), recv));
      }
    });
  }
}

TEST(AllToAllV, HonoursOffsets) {
  on_threads(2, [](const Comm& comm) {
    const std::vector<int> send = counting_from(10 * comm.rank(), 4);
    std::vector<int> recv(4, -1);
    const std::array<std::size_t, 2> counts = {1, 1};
    const std::array<std::size_t, 2> offsets = {3, 1};
    comm.all_to_all_v(send.data(), counts.data(), offsets.data(), recv.data(), counts.data(),
                      offsets.data(), SENNIT_INT32);
    const int slot = comm.rank() == 0 ? 3 : 1;
    EXPECT_THAT(recv, ElementsAre(-1, 10 + slot, -1, slot));
  });
}

TEST(ThreadedDynamic, ReadsItsCountsWhenItRunsAndTellsReceiversTheirs) {
  constexpr std::size_t kCapacity = 200'000;
  on_threads(3, [&](const Comm& comm) {
    const Comm::Buffer send = comm.allocate(kCapacity * sizeof(int));
    std::vector<int> recv(kCapacity);
    std::vector<std::int64_t> send_counts(3);
    std::vector<std::int64_t> recv_counts(3);
    const DynamicAllToAll dynamic(comm, {.send = send.get(),
                                         .send_capacity = kCapacity,
                                         .send_counts = send_counts.data(),
                                         .recv = recv.data(),
                                         .recv_capacity = kCapacity,
                                         .recv_counts = recv_counts.data(),
                                         .dtype = SENNIT_INT32});
    for (int turn = 0; turn < 4; ++turn) {
      const Uneven<std::int64_t> parts(comm, turn);
      std::ranges::copy(parts.send, static_cast<int*>(send.get()));
      // The counts are themselves the result of an operation that is still queued.
      const Request counting = comm.all_to_all(parts.recv_counts.data(), send_counts.data(), 1,
                                               SENNIT_INT64, {.async = true});
      dynamic.run({.async = true}).wait();
      EXPECT_EQ(recv_counts, parts.recv_counts);
      EXPECT_TRUE(std::equal(parts.expected.begin(), parts.expected.end(), recv.begin()));
    }
  });
}

TEST(Dynamic, ExceedingACapacityIsAnErrorOnBothSidesThatSpoilsNothing) {
  on_threads(2, [](const Comm& comm) {
    const std::vector<int> send = counting_from(10 * comm.rank(), 6);
    std::vector<int> recv(4, -1);
    std::array<std::int64_t, 2> send_counts{};
    std::array<std::int64_t, 2> recv_counts{};
    const DynamicAllToAll dynamic(comm, {.send = send.data(),
                                         .send_capacity = 6,
                                         .send_counts = send_counts.data(),
                                         .recv = recv.data(),
                                         .recv_capacity = 4,
                                         .recv_counts = recv_counts.data(),
                                         .dtype = SENNIT_INT32});
    const auto when_rank_0_sends = [&](std::int64_t count) {
      send_counts[1] = comm.rank() == 0 ? count : 0;
      return outcome_of([&] { dynamic.run(); });
    };
    EXPECT_THAT(when_rank_0_sends(5),
                Pair(SENNIT_CAPACITY_EXCEEDED, HasSubstr("rank 1 would receive 5")));
    EXPECT_EQ(recv_counts[0], 5 * comm.rank());
    EXPECT_THAT(when_rank_0_sends(INT64_MAX),
                Pair(SENNIT_CAPACITY_EXCEEDED, HasSubstr("rank 0 would send")));
    EXPECT_THAT(when_rank_0_sends(-1),
                Pair(SENNIT_INVALID_ARGUMENT, HasSubstr("rank 0 has a negative count")));
    EXPECT_THAT(recv, Each(-1));
    EXPECT_EQ(when_rank_0_sends(4).second, "");
    EXPECT_EQ(recv[3], comm.rank() == 1 ? 3 : -1);
  });
}

struct Mixture {
  static constexpr int kRanks = 3;
  static constexpr int kExpertsPerRank = 2;
  static constexpr int kTopK = 2;
  static constexpr int kHidden = 33;

  static std::int64_t token_count(int rank) { return 150 * rank; }
  static float value(int rank, int token, int i) {
    return static_cast<float>(1000 * rank + token + i);
  }
  static float weight(int token, int choice) {
    return 0.25F * static_cast<float>((token + choice) % 4);
  }
  /// From -1, which drops the choice, to the last.
  static std::int64_t expert(int rank, int token, int choice) {
    return static_cast<int>(hash_of(rank, token, choice) % 7) - 1;
  }

  static void append_rows(std::int64_t wanted, std::vector<float>& rows) {
    for (int rank = 0; rank < kRanks; ++rank) {
      for (int pick = 0; pick < token_count(rank) * kTopK; ++pick) {
        if (expert(rank, pick / kTopK, pick % kTopK) != wanted) continue;
        for (int i = 0; i < kHidden; ++i) rows.push_back(value(rank, pick / kTopK, i));
      }
    }
  }

  /// Expert e multiplies by e + 1.
  explicit Mixture(int rank) {
    for (int token = 0; token < token_count(rank); ++token) {
      float gain = 0;
      for (int choice = 0; choice < kTopK; ++choice) {
        gain += weights.emplace_back(weight(token, choice)) *
                static_cast<float>(experts.emplace_back(expert(rank, token, choice)) + 1);
      }
      for (int i = 0; i < kHidden; ++i)
        combined.push_back(gain * tokens.emplace_back(value(rank, token, i)));
    }
  }

  std::vector<float> tokens;
  std::vector<std::int64_t> experts;
  std::vector<float> weights;
  std::vector<float> combined;
};

TEST(Router, SendsTokensToTheirExpertsAndWeighsWhatReturns) {
  on_threads(Mixture::kRanks, [](const Comm& comm) {
    Mixture mixture(comm.rank());
    const std::int64_t token_count = Mixture::token_count(comm.rank());
    const Router router(comm, {.experts_per_rank = Mixture::kExpertsPerRank,
                               .top_k = Mixture::kTopK,
                               .hidden = Mixture::kHidden,
                               .token_capacity = static_cast<std::size_t>(token_count),
                               .row_capacity = 900,
                               .dtype = SENNIT_FLOAT32});
    std::vector<float> rows(900 * Mixture::kHidden);
    std::array<std::int64_t, Mixture::kExpertsPerRank> row_counts{};
    router.dispatch(mixture.tokens.data(), &token_count, mixture.experts.data(), rows.data(),
                    row_counts.data());

    auto row = rows.begin();
    for (int local = 0; local < Mixture::kExpertsPerRank; ++local) {
      const int expert = comm.rank() * Mixture::kExpertsPerRank + local;
      std::vector<float> expected;
      Mixture::append_rows(expert, expected);
      EXPECT_TRUE(
          std::ranges::equal(std::span(row, row_counts[local] * Mixture::kHidden), expected));
      for (const float value : expected) *row++ = value * static_cast<float>(expert + 1);
    }
    router.combine(rows.data(), mixture.weights.data(), mixture.tokens.data());
    EXPECT_TRUE(mixture.tokens == mixture.combined);
  });
}

TEST(Router, EveryRankHearsOfOneRanksFault) {
  on_threads(2, [](const Comm& comm) {
    const Router router(comm, {.experts_per_rank = 1,
                               .top_k = 1,
                               .hidden = 1,
                               .token_capacity = 2,
                               .row_capacity = 1,
                               .dtype = SENNIT_FLOAT32});
    std::array<float, 2> tokens{};
    float row = 0;
    std::int64_t row_count = 0;
    const auto when_rank_1_routes = [&](std::int64_t count, std::int64_t expert) {
      const std::array experts = {expert, expert};
      count *= comm.rank();
      return outcome_of(
          [&] { router.dispatch(tokens.data(), &count, experts.data(), &row, &row_count); });
    };
    EXPECT_THAT(when_rank_1_routes(2, 0),
                Pair(SENNIT_CAPACITY_EXCEEDED, HasSubstr("rank 0 would receive 2 rows")));
    EXPECT_THAT(when_rank_1_routes(3, 0),
                Pair(SENNIT_CAPACITY_EXCEEDED, HasSubstr("rank 1 would dispatch 3")));
    EXPECT_THAT(when_rank_1_routes(1, 2), Pair(SENNIT_INVALID_ARGUMENT, HasSubstr("to expert 2")));
    EXPECT_THAT(outcome_of([&] { router.combine(&row, nullptr, tokens.data()); }).second,
                HasSubstr("needs a dispatch"));
    EXPECT_EQ(when_rank_1_routes(1, 0).second, "");
  });
}

}  // namespace
}  // namespace sennit::test
