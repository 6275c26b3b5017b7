// Every regular collective against a plain reference.

#include <atomic>

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "collective/names.h"
#include "comm/algorithm_table.h"
#include "comm/ranks.h"
#include "core/check.h"
#include "support/elements.h"

namespace sennit::test {
namespace {

using collective::Operation;
using numeric::Reduction;
using numeric::Type;

enum class Placement { kApart, kInPlace, kOverlapping };

struct Trial {
  Operation operation;
  Type type;
  Reduction reduction;
  std::size_t count;
  int root = 0;
  int algorithm = SENNIT_ALGORITHM_AUTO;
  Placement placement = Placement::kApart;
  std::size_t misalignment = 0;
  /// A bit for each rank that takes its buffers from the library's allocator.
  std::uint64_t shared = 0;
  bool async = false;

  [[nodiscard]] bool is(std::initializer_list<Operation> operations) const {
    return std::ranges::find(operations, operation) != operations.end();
  }
  [[nodiscard]] bool gathers() const { return is({Operation::kAllGather, Operation::kGather}); }
  [[nodiscard]] bool scatters() const {
    return is({Operation::kReduceScatter, Operation::kScatter});
  }
  [[nodiscard]] std::size_t bytes() const { return count * size_of(type); }
};

std::ostream& operator<<(std::ostream& out, const Trial& trial) {
  return out << name(trial.operation) << " of " << trial.count << ' ' << name(trial.type) << ", "
             << name(trial.reduction) << ", root " << trial.root << ", algorithm "
             << trial.algorithm << ", placement " << static_cast<int>(trial.placement)
             << ", misaligned by " << trial.misalignment << ", shared " << trial.shared
             << ", async " << trial.async;
}

const collective::Tuner& tuner() {
  static const collective::Tuner tuner(collective::built_in_algorithms());
  return tuner;
}

bool forwards_partial_sums(int number) {
  const collective::Algorithm* algorithm = tuner().find(comm::kAlgorithmNames[number]);
  return algorithm != nullptr && !algorithm->sums_once;
}

std::vector<ByteArray> inputs_of(const Trial& trial, int ranks) {
  const std::size_t count =
      trial.count * (trial.scatters() || trial.is({Operation::kAllToAll}) ? ranks : 1);
  std::vector<ByteArray> inputs(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    inputs[rank] = random_elements(trial.type, count, rank);
    if ((!forwards_partial_sums(trial.algorithm) && !sums_in_stages()) || is_integer(trial.type))
      continue;
    // These sum in another order, so give them values that sum and multiply exactly.
    for (std::size_t at = 0; at < inputs[rank].size(); at += size_of(trial.type)) {
      write_float(trial.type, std::array{-2, -1, 1, 2}[hash_of(at, rank) % 4], &inputs[rank][at]);
    }
  }
  return inputs;
}

std::vector<ByteArray> outputs_of(const Trial& trial, const std::vector<ByteArray>& inputs) {
  const bool reduces =
      trial.is({Operation::kAllReduce, Operation::kReduce, Operation::kReduceScatter});
  const ByteArray whole =
      reduces ? reduced(trial.type, trial.reduction, inputs) : inputs[trial.root];
  std::vector<ByteArray> outputs(inputs.size());
  for (int rank = 0; rank < std::ssize(inputs); ++rank) {
    const auto append = [&](const ByteArray& array, std::size_t slice) {
      const std::span<const std::byte> part =
          std::span(array).subspan(slice * trial.bytes(), trial.bytes());
      outputs[rank].insert(outputs[rank].end(), part.begin(), part.end());
    };
    if (trial.is({Operation::kReduce, Operation::kGather}) && rank != trial.root) continue;
    if (trial.gathers() || trial.is({Operation::kAllToAll})) {
      for (const ByteArray& input : inputs) append(input, trial.gathers() ? 0 : rank);
    } else {
      append(whole, trial.scatters() ? rank : 0);
    }
  }
  return outputs;
}

Request start_trial(const Comm& comm, const Trial& trial, const void* send, void* recv) {
  const Options options{.algorithm = trial.algorithm, .async = trial.async};
  const auto type = static_cast<sennit_dtype>(trial.type);
  const auto op = static_cast<sennit_op>(trial.reduction);
  using enum Operation;
  switch (trial.operation) {
    case kAllReduce:
      return comm.all_reduce(send, recv, trial.count, type, op, options);
    case kReduceScatter:
      return comm.reduce_scatter(send, recv, trial.count, type, op, options);
    case kAllGather:
      return comm.all_gather(send, recv, trial.count, type, options);
    case kBroadcast:
      return comm.broadcast(send, recv, trial.count, type, trial.root, options);
    case kReduce:
      return comm.reduce(send, recv, trial.count, type, op, trial.root, options);
    case kGather:
      return comm.gather(send, recv, trial.count, type, trial.root, options);
    case kScatter:
      return comm.scatter(send, recv, trial.count, type, trial.root, options);
    default:
      return comm.all_to_all(send, recv, trial.count, type, options);
  }
}

/// Whether the call writes the output where it belongs, and not one other byte.
bool gives(const Comm& comm, const Trial& trial, const ByteArray& input, const ByteArray& output) {
  const std::size_t own_slice = comm.rank() * trial.bytes();
  const std::size_t send_at = 16 + trial.misalignment + (trial.gathers() ? own_slice : 0);
  std::size_t recv_at = 16 + trial.misalignment + (trial.scatters() ? own_slice : 0);
  if (trial.placement == Placement::kApart) recv_at = send_at + input.size() + 8;
  if (trial.placement == Placement::kOverlapping) recv_at += size_of(trial.type);

  ByteArray expected(std::max(send_at + input.size(), recv_at + output.size()) + 16,
                     std::byte{0xA5});
  std::copy_n(input.data(), input.size(), &expected[send_at]);
  ByteArray ordinary(expected.size());
  const Comm::Buffer shared = comm.allocate((trial.shared >> comm.rank() & 1) * expected.size());
  std::byte* memory = shared ? static_cast<std::byte*>(shared.get()) : ordinary.data();
  std::copy_n(expected.data(), expected.size(), memory);
  std::copy_n(output.data(), output.size(), &expected[recv_at]);

  start_trial(comm, trial, memory + send_at, memory + recv_at).wait();
  return std::memcmp(memory, expected.data(), expected.size()) == 0;
}

/// Runs the trials one after another on one communicator.
bool all_hold(int ranks, const std::vector<Trial>& trials) {
  std::vector<std::vector<ByteArray>> inputs;
  std::vector<std::vector<ByteArray>> outputs;
  outputs.reserve(trials.size());
  for (const Trial& trial : trials)
    outputs.push_back(outputs_of(trial, inputs.emplace_back(inputs_of(trial, ranks))));
  std::atomic<bool> hold = true;
  on_threads(ranks, [&](const Comm& comm) {
    for (std::size_t i = 0; i < trials.size(); ++i) {
      if (gives(comm, trials[i], inputs[i][comm.rank()], outputs[i][comm.rank()])) continue;
      ADD_FAILURE() << "rank " << comm.rank() << " of " << ranks << ": " << trials[i];
      hold = false;
    }
  });
  return hold;
}

/// Every one that the simulator has for the operation, less those that the manual rules out.
std::vector<int> algorithms_for(const Trial& trial) {
  const bool averages = reduces(trial.operation) && trial.reduction == Reduction::kAverage;
  std::vector<int> algorithms;
  for (const std::string_view name : tuner().names(trial.operation)) {
    if (collective::is_only_simulated(name)) continue;
    const auto number = static_cast<int>(std::ranges::find(comm::kAlgorithmNames, name) -
                                         comm::kAlgorithmNames.begin());
    CHECK(number < std::ssize(comm::kAlgorithmNames));
    if ((averages && is_integer(trial.type) && forwards_partial_sums(number)) ||
        (number == SENNIT_ALGORITHM_HIERARCHICAL && !has_hierarchy(trial.operation)) ||
        // Some hosts cannot do these in stages. Hierarchy.* has those that can.
        (number == SENNIT_ALGORITHM_HIERARCHICAL && sums_in_stages() &&
         (averages || trial.gathers()))) {
      continue;
    }
    algorithms.push_back(number);
  }
  return algorithms;
}

TEST(Collectives, EveryOperationTypeReductionAndAlgorithm) {
  // Three ranks already sum on arrival, hold terms, and make unequal hosts.
  for (const int ranks : spans_hosts() ? std::vector{3} : std::vector{1, 2, 5}) {
    std::vector<Trial> trials;
    for (const Operation operation : collective::kOperations) {
      for (int pair = 0; pair < 50; ++pair) {
        Trial trial{operation, static_cast<Type>(pair / 5), static_cast<Reduction>(pair % 5), 37,
                    ranks / 2};
        for (const int algorithm : algorithms_for(trial))
          trials.emplace_back(trial).algorithm = algorithm;
      }
    }
    EXPECT_TRUE(all_hold(ranks, trials));
  }
}

TEST(Collectives, EveryAlgorithmInAndOutOfPlaceForAwkwardCountsAndRoots) {
  for (const int ranks : {3, 4, 6, 7}) {
    std::vector<Trial> trials;
    for (const Operation operation : collective::kOperations) {
      for (const std::size_t count : {1, 2 * ranks + 3}) {
        Trial trial{operation, Type::kFloat32, Reduction::kAverage, count,
                    count == 1 ? 1 : ranks - 1};
        for (const int algorithm : algorithms_for(trial)) {
          trial.algorithm = algorithm;
          trials.emplace_back(trial).placement = Placement::kApart;
          trials.emplace_back(trial).placement = Placement::kInPlace;
        }
      }
    }
    EXPECT_TRUE(all_hold(ranks, trials));
  }
}

TEST(Collectives, MoreKindsOfCallThanThePlanCacheHolds) {
  std::vector<Trial> trials;
  for (std::size_t call = 0; call < 1100; ++call) {
    Trial trial{Operation::kAllReduce, Type::kInt32, Reduction::kSum, 1 + call % 600};
    trials.push_back(trial);
    // Unlike the usual algorithm in shared memory, a ring needs a plan for each count.
    trial.algorithm = SENNIT_ALGORITHM_RING;
    trials.push_back(trial);
  }
  EXPECT_TRUE(all_hold(2, trials));
}

TEST(Hierarchy, RunsOnEqualHostsAndIsRefusedWhereItWouldBeWrong) {
  std::vector<Trial> trials;
  for (const Operation operation : collective::kOperations) {
    if (!has_hierarchy(operation)) continue;
    for (const Placement placement : {Placement::kApart, Placement::kInPlace}) {
      trials.push_back({operation, Type::kFloat32, Reduction::kAverage, 9001, 0,
                        SENNIT_ALGORITHM_HIERARCHICAL, placement});
    }
  }
  EXPECT_TRUE(all_hold(4, trials));

  on_threads(3, [](const Comm& comm) {
    float value = 1;
    const auto [status, message] = outcome_of([&] {
      comm.all_reduce(&value, &value, 1, SENNIT_FLOAT32, SENNIT_AVG,
                      {.algorithm = SENNIT_ALGORITHM_HIERARCHICAL});
    });
    EXPECT_EQ(status, sums_in_stages() ? SENNIT_INVALID_ARGUMENT : SENNIT_SUCCESS);
    EXPECT_EQ(message.find("equally many ranks") != std::string::npos, sums_in_stages());
  });
}

TEST(Collectives, HoldForAnyArguments) {
  const auto below = [](auto end) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<int>(0, static_cast<int>(end)));
  };
  EXPECT_TRUE(rc::check([&] {
    const int ranks = 1 + below(9);
    std::vector<Trial> trials(4);
    for (Trial& trial : trials) {
      trial = {collective::kOperations[below(8)], static_cast<Type>(below(10)),
               static_cast<Reduction>(below(5)),
               static_cast<std::size_t>(below(1 + (8 << below(14)) / ranks)), below(ranks)};
      const std::vector<int> algorithms = algorithms_for(trial);
      trial.algorithm = algorithms[below(algorithms.size())];
      trial.placement = static_cast<Placement>(below(3));
      trial.misalignment = below(8);
      trial.shared = std::array{0, below(1 << ranks), (1 << ranks) - 1}[below(3)];
      trial.async = below(4) == 0;
    }
    RC_ASSERT(all_hold(ranks, trials));
  }));
}

/// Runs every algorithm, apart and in place, with no rank, one rank and all ranks lending.
void check_every_route(int ranks, Operation operation, std::size_t count) {
  Trial trial{operation, Type::kUint64, Reduction::kSum, count, 1};
  if (trial.scatters() || trial.is({Operation::kAllToAll})) trial.count /= 3;
  const std::vector<ByteArray> inputs = inputs_of(trial, ranks);
  const std::vector<ByteArray> outputs = outputs_of(trial, inputs);
  on_threads(ranks, [&](const Comm& comm) {
    for (int variant = 0; variant < 6 * std::ssize(algorithms_for(trial)); ++variant) {
      // A rank that is alone on its host has no one to lend to.
      if (spans_hosts() && !sums_in_stages() && variant % 6 >= 2) continue;
      Trial own = trial;
      own.algorithm = algorithms_for(trial)[variant / 6];
      own.placement = static_cast<Placement>(variant % 2);
      own.shared = std::array{0b000, 0b010, 0b111}[variant % 3];
      EXPECT_TRUE(gives(comm, own, inputs[comm.rank()], outputs[comm.rank()])) << own;
    }
  });
}

// Enough elements for a rank to come round to its first outbox again.
constexpr std::size_t kLongForTwo = 13'001;
constexpr std::size_t kLongForThree = 83'003;

TEST(ThreadedCollectives, OutboxesAreReusedSafely) {
  for (const Operation operation : collective::kOperations)
    check_every_route(2, operation, kLongForTwo);
  check_every_route(3, Operation::kAllToAll, kLongForThree);
}

TEST(Collectives, LongMessagesStagedLentAndMixed) {
  for (const Operation operation : collective::kOperations)
    check_every_route(3, operation, kLongForThree);
}

TEST(Collectives, MessagesOfManyPiecesByEveryAlgorithm) {
  // Between hosts, a piece is up to 2 MiB.
  for (const Operation operation : {Operation::kAllReduce, Operation::kAllToAll}) {
    Trial trial{operation, Type::kUint64, Reduction::kSum,
                operation == Operation::kAllReduce ? 1'400'003U : 280'001U};
    trial.placement = Placement::kInPlace;
    const std::vector<ByteArray> inputs = inputs_of(trial, 5);
    const std::vector<ByteArray> outputs = outputs_of(trial, inputs);
    on_threads(5, [&](const Comm& comm) {
      for (const int algorithm : algorithms_for(trial)) {
        Trial own = trial;
        own.algorithm = algorithm;
        EXPECT_TRUE(gives(comm, own, inputs[comm.rank()], outputs[comm.rank()])) << own;
      }
    });
  }
}

TEST(Collectives, SixtyFourRanks) {
  std::vector<Trial> trials;
  for (const Operation operation : collective::kOperations) {
    for (const std::size_t count : {0, 1, 3})
      trials.push_back({operation, Type::kBfloat16, Reduction::kAverage, count, 63});
  }
  trials.push_back({Operation::kAllReduce, Type::kInt64, Reduction::kSum, 17'001});
  EXPECT_TRUE(all_hold(64, trials));
}

}  // namespace
}  // namespace sennit::test
