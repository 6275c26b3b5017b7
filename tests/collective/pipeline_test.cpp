#include "collective/pipeline.h"

#include <deque>
#include <map>

#include <gmock/gmock.h>

#include "collective/algorithms.h"
#include "core/random.h"

namespace sennit::collective {
namespace {

using Array = std::vector<std::uint64_t>;

/// Runs a plan that is all pipelined, with each connection's messages in order and the connections
/// at random. Rank r starts with 2^r in every element.
std::vector<Array> run_as_dataflow(const Plan& plan, Random& random) {
  std::vector<Pipeline> pipelines;
  std::vector<Array> arrays;
  std::map<std::pair<int, int>, std::deque<Array>> in_flight;
  const auto send = [&](int rank) {
    while (const std::optional<Transfer> segment = pipelines[rank].poll_send()) {
      const auto first = arrays[rank].begin() + segment->offset;
      in_flight[{rank, segment->peer}].emplace_back(first, first + segment->count);
    }
  };
  for (int rank = 0; rank < plan.spec().ranks; ++rank) {
    pipelines.emplace_back(plan, rank);
    arrays.emplace_back(plan.spec().elements, std::uint64_t{1} << rank);
    send(rank);
  }
  while (!in_flight.empty()) {
    const auto next =
        std::next(in_flight.begin(), random.below(static_cast<std::uint32_t>(in_flight.size())));
    const auto [from, to] = next->first;
    const Transfer segment = pipelines[to].receive(from);
    const Array& message = next->second.front();
    EXPECT_EQ(segment.count, std::ssize(message));
    for (std::int64_t index = 0; index < std::min(segment.count, std::ssize(message)); ++index) {
      std::uint64_t& element = arrays[to][segment.offset + index];
      element = message[index] + (segment.action == Action::kReduce ? element : 0);
    }
    next->second.pop_front();
    if (next->second.empty()) in_flight.erase(next);
    send(to);
  }
  return arrays;
}

TEST(Pipeline, GivesThePlansResultWhicheverConnectionIsQuickest) {
  using enum Operation;
  Random random(1);
  for (const auto& [name, operation] : {std::pair("tree", kAllReduce),
                                        {"tree", kBroadcast},
                                        {"tree", kReduce},
                                        {"ring", kBroadcast},
                                        {"ring", kReduce}}) {
    for (const int ranks : {2, 3, 4, 7, 8, 13}) {
      for (const auto& [elements, segments] : {std::pair(1, 1), {3, 3}, {9, 5}, {40, 7}}) {
        const int root = ranks / 2;
        const std::vector<Array> arrays = run_as_dataflow(
            Plan({operation, test::algorithm(name), ranks, elements, root, segments}), random);
        const Array right(elements, operation == kBroadcast ? 1U << root : (1U << ranks) - 1);
        for (int rank = 0; rank < ranks; ++rank) {
          if (operation == kReduce && rank != root) continue;
          ASSERT_EQ(arrays[rank], right) << name << ", rank " << rank << " of " << ranks;
        }
      }
    }
  }
}

TEST(Pipeline, ARootBroadcastsASegmentAsSoonAsItIsSummed) {
  Pipeline root(Plan({Operation::kAllReduce, test::algorithm("tree"), 8, 800, 0, 4}), 0);
  EXPECT_FALSE(root.poll_send());
  // Only the second tree has delivered anything.
  const Transfer summed = root.receive(root.sources().back());
  const std::optional<Transfer> back = root.poll_send();
  ASSERT_TRUE(back);
  EXPECT_THAT(*back,
              testing::FieldsAre(summed.peer, summed.offset, 100, Action::kCopy, Space::kArray, 0));
  EXPECT_FALSE(root.poll_send());
}

}  // namespace
}  // namespace sennit::collective
