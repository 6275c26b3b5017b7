#include "comm/tag_matcher.h"

#include <csignal>

#include <gmock/gmock.h>

#include "comm/ranks.h"

// Those on threads are in the suite that also runs with the ranks spread over hosts.
namespace sennit::test {
namespace {

using comm::TagMatcher;
using namespace std::chrono_literals;

TagMatcher::TaggedMessage message_of(std::vector<int>& numbers, int peer, std::int64_t tag) {
  return {peer, tag, reinterpret_cast<std::byte*>(numbers.data()), numbers.size(),
          numeric::Type::kInt32};
}

TEST(ThreadedP2p, TagsLetAMessageOvertakeButKeepTheirOwnOrder) {
  constexpr std::size_t kLong = 100'000;  // More than a channel holds.
  on_threads(3, [&](const Comm& comm) {
    TagMatcher matcher(*comm.get());
    std::vector<std::vector<int>> sent = {std::vector(kLong, 1), std::vector(kLong, 2), {3}, {}};
    const std::array<int, 4> tags = {7, 7, 8, 9};
    for (int peer = 0; peer < 3; ++peer) {
      for (int index = 0; index < 4; ++index) {
        matcher.send(message_of(sent[index], peer, tags[index]));
      }
    }
    for (int peer = 0; peer < 3; ++peer) {
      for (const int index : {3, 0, 2, 1}) {
        std::vector<int> received(sent[index].size());
        int source = -1;
        matcher.receive(message_of(received, peer, tags[index]), source).get();
        EXPECT_TRUE(received == sent[index]);
        EXPECT_EQ(source, peer);
      }
    }
    comm.barrier();
  });
}

TEST(ThreadedP2p, AReceiveFromAnyRankTakesEachMessageOnce) {
  on_threads(4, [](const Comm& comm) {
    TagMatcher matcher(*comm.get());
    if (comm.rank() != 0) {
      std::vector<int> own(2000, comm.rank());
      for (const int tag : {1, 0, 0}) matcher.send(message_of(own, 0, tag)).get();
      return;
    }
    std::vector<int> sources;
    for (const int tag : {0, 0, 0, 0, 0, 0, 1, 1, 1}) {
      std::vector<int> received(2000);
      matcher.receive(message_of(received, TagMatcher::kAnyPeer, tag), sources.emplace_back())
          .get();
      EXPECT_EQ(received, std::vector(2000, sources.back()));
    }
    EXPECT_THAT(sources, testing::UnorderedElementsAre(1, 1, 1, 2, 2, 2, 3, 3, 3));
  });
}

TEST(ThreadedP2p, AMessageOfAnotherSizeIsAMismatch) {
  const auto errors = errors_of_threads(2, [](const Comm& comm) {
    TagMatcher matcher(*comm.get());
    std::vector<int> numbers(3 + comm.rank());
    int source = -1;
    if (comm.rank() == 0) matcher.send(message_of(numbers, 1, 0)).wait();
    matcher.receive(message_of(numbers, 1 - comm.rank(), 0), source).get();
  });
  EXPECT_THAT(errors, testing::Each(testing::HasSubstr("rank 0 called send(count 3, int32)")));
}

TEST(ThreadedP2p, AReceiveFromAnyRankEndsAtATimeoutSetLater) {
  const auto errors = errors_of_threads(2, [](const Comm& comm) {
    TagMatcher matcher(*comm.get());
    std::vector<int> numbers(1);
    int source = -1;
    if (comm.rank() == 0) comm.get()->set_timeout(30ms);
    matcher.receive(message_of(numbers, TagMatcher::kAnyPeer, 5), source).get();
  });
  EXPECT_THAT(errors, testing::Each(testing::HasSubstr("rank 0 waited 30 ms for a message")));
}

TEST(Faults, AReceiveFromAnyRankEndsOnceNoSenderIsLeft) {
  const auto errors = errors_of_processes(3, [](const Comm& comm) {
    TagMatcher matcher(*comm.get());
    std::vector<int> numbers = {comm.rank()};
    if (comm.rank() == 1) raise(SIGKILL);
    if (comm.rank() == 2) return matcher.send(message_of(numbers, 0, 5)).get();
    int source = -1;
    matcher.receive(message_of(numbers, TagMatcher::kAnyPeer, 5), source).get();
    require(source == 2 && numbers[0] == 2, "a rank that has left is still heard");
    matcher.receive(message_of(numbers, TagMatcher::kAnyPeer, 6), source).get();
  });
  EXPECT_THAT(errors[0],
              testing::HasSubstr("died or left while rank 0 was waiting for a message with tag 6"));
}

TEST(ThreadedP2p, ATagMatcherDoesNotWaitForAReceiveThatNothingMatches) {
  const auto errors = errors_of_threads(2, [](const Comm& comm) {
    std::vector<int> numbers(1);
    int source = -1;
    const auto outcome =
        TagMatcher(*comm.get()).receive(message_of(numbers, 1 - comm.rank(), 0), source);
    outcome.get();
  });
  EXPECT_THAT(errors, testing::Each(testing::HasSubstr("aborted")));
}

TEST(ThreadedAbort, AWaitingThreadMayAbortFromItsOwnCallback) {
  std::promise<void> aborted;
  const auto errors = errors_of_threads(2, [&](const Comm& comm) {
    if (comm.rank() == 1) return aborted.get_future().wait();
    comm.get()->on_long_wait([&] { comm.abort(); });
    EXPECT_EQ(outcome_of([&] { comm.barrier(); }).first, SENNIT_ABORTED);
    aborted.set_value();
  });
  EXPECT_THAT(errors, testing::Each(""));
}

}  // namespace
}  // namespace sennit::test
