// The kernels against the CPU library, through the C API.

#include <cstring>

#include <gmock/gmock.h>

#include "core/random.h"
#include "cuda/gpus.h"

namespace sennit::test {
namespace {

using testing::HasSubstr;

constexpr std::array kOnGpus = {Operation::kAllReduce, Operation::kReduceScatter,
                                Operation::kAllGather, Operation::kAllToAll};

class ThreadedRanks : public testing::TestWithParam<int> {};
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
INSTANTIATE_TEST_SUITE_P(Kernels, ThreadedRanks, testing::Values(2, 3, 8));
#else
INSTANTIATE_TEST_SUITE_P(Kernels, ThreadedRanks, testing::Range(2, 9));
#endif

TEST_P(ThreadedRanks, GiveTheCpusBitsForEveryOperation) {
  on_gpus(GetParam(), [](const Comm& comm, const Gpu& gpu) {
    for (Trial trial : survey(1203)) {
      trial.in_place = comm.size() % 2 == 1;
      run_trial(comm, gpu, trial);
    }
  });
}

TEST(ThreadedKernels, ReduceEveryTypeInEveryWay) {
  on_gpus(3, [](const Comm& comm, const Gpu& gpu) {
    for (std::size_t type = 0; type < numeric::kTypeNames.size(); ++type) {
      for (std::size_t reduction = 0; reduction < numeric::kReductionNames.size(); ++reduction) {
        const Trial trial{.operation = Operation::kAllReduce,
                          .count = 389,
                          .type = static_cast<Type>(type),
                          .reduction = static_cast<Reduction>(reduction),
                          .values = Values::kExtreme};
        run_trial(comm, gpu, trial);
      }
    }
  });
}

TEST(ThreadedKernels, TakeAnyCountAndAlignment) {
  on_gpus(3, [](const Comm& comm, const Gpu& gpu) {
    Random shared(7);
    Random own(comm.rank());
    constexpr std::array kCounts = {0, 1, 7, 127, 128, 129, 1024, 1500};
    constexpr std::array kTypes = {Type::kFloat32, Type::kBfloat16, Type::kFloat16, Type::kUint8};
    constexpr std::array kShifts = {0, 0, 1, 2, 4, 8};
    for (const int count : kCounts) {
      for (const Operation operation : kOnGpus) {
        Trial trial{operation, static_cast<std::size_t>(count), kTypes[shared.below(4)]};
        if (fits_float(trial.type) && shared.chance(0.5)) trial.precision = SENNIT_PRECISION_FP8;
        if (operation == Operation::kAllReduce) trial.algorithm = SENNIT_ALGORITHM_DDA_TREE;
        if (reduces(operation) && shared.chance(0.5)) trial.reduction = Reduction::kAverage;
        // Ranks need not agree on these.
        trial.in_place = own.chance(0.5);
        trial.shift = kShifts[own.below(kShifts.size())];
        run_trial(comm, gpu, trial);
      }
    }
  });
}

TEST(ThreadedKernels, DivideARingsSumOnce) {
  on_gpus(4, [](const Comm& comm, const Gpu& gpu) {
    for (const Operation operation : {Operation::kAllReduce, Operation::kReduceScatter}) {
      run_trial(comm, gpu,
                {operation, 300, Type::kFloat32, Reduction::kAverage, SENNIT_ALGORITHM_RING,
                 SENNIT_PRECISION_NATIVE, Values::kSmallIntegers});
    }
  });
}

TEST(ThreadedKernels, RunAnyAlgorithmThatIsDirectForAPair) {
  on_gpus(2, [](const Comm& comm, const Gpu& gpu) {
    for (const int algorithm : {SENNIT_ALGORITHM_HALVING_DOUBLING, SENNIT_ALGORITHM_PAIRWISE,
                                SENNIT_ALGORITHM_HIERARCHICAL}) {
      for (const Operation operation : std::span(kOnGpus).first(3)) {
        run_trial(comm, gpu, {operation, 301, Type::kFloat32, Reduction::kSum, algorithm});
      }
    }
  });
}

TEST(ThreadedKernels, FillTheDefaultStaging) {
  on_gpus(2,
          [](const Comm& comm, const Gpu& gpu) {
            run_trial(comm, gpu, {Operation::kAllReduce, 40'001, Type::kInt64});
          },
          {.blocks = 1});
}

TEST(ThreadedFp8Kernels, EncodeExtremeValuesOfEachTypeAsTheCpuDoes) {
  on_gpus(2, [](const Comm& comm, const Gpu& gpu) {
    for (const Type type : {Type::kFloat32, Type::kBfloat16, Type::kFloat16}) {
      for (const Operation operation : {Operation::kAllGather, Operation::kAllReduce}) {
        run_trial(comm, gpu,
                  {operation, 8191, type, Reduction::kSum, SENNIT_ALGORITHM_AUTO,
                   SENNIT_PRECISION_FP8, Values::kExtreme});
      }
    }
  });
}

TEST(ThreadedFp8Kernels, KeepTheErrorsThatTheCpuKeeps) {
  on_gpus(3, [](const Comm& comm, const Gpu& gpu) {
    for (const Operation operation : kOnGpus) {
      for (const Type type : {Type::kFloat32, Type::kBfloat16}) {
        // With nine blocks, both paths give each sum to the same rank.
        run_trial(comm, gpu,
                  {.operation = operation,
                   .count = 9 * 128 - 5,
                   .type = type,
                   .reduction = reduces(operation) ? Reduction::kAverage : Reduction::kSum,
                   .precision = SENNIT_PRECISION_FP8,
                   .values = type == Type::kFloat32 ? Values::kExtreme : Values::kRandom,
                   .error_feedback = true});
      }
    }
  });
}

TEST(ThreadedKernels, FollowOneAnotherAcrossGridsAndStreams) {
  constexpr int kRanks = 3;
  constexpr std::array<std::size_t, 8> kCounts = {2000, 3, 700, 0, 2000, 50, 3, 1999};
  on_gpus(kRanks, [&](const Comm& comm, const Gpu& gpu) {
    std::vector<std::uint32_t> values(2000, comm.rank());
    const GpuBuffer buffer(gpu.stream(), std::as_bytes(std::span(values)));
    std::array<Stream, 2> streams;
    for (std::size_t call = 0; call < kCounts.size(); ++call) {
      const sennit_options options{
          .struct_size = sizeof options,
          .algorithm = call % 3 == 0 ? SENNIT_ALGORITHM_DDA_TREE : SENNIT_ALGORITHM_DDA_FLAT};
      detail::throw_if_failed(sennit_cuda_all_reduce(buffer.data(), buffer.data(), kCounts[call],
                                                     SENNIT_UINT32, SENNIT_SUM, gpu.get(),
                                                     streams[call % 2].get(), &options));
      // The first sum is 0 + 1 + 2, and each later one triples it.
      for (std::size_t i = 0; i < kCounts[call]; ++i) values[i] = call == 0 ? 3 : 3 * values[i];
    }
    streams[1].wait();
    gpu.finish();
    EXPECT_EQ(std::memcmp(buffer.read().data(), values.data(), 4 * values.size()), 0);
  });
}

TEST_P(ThreadedRanks, ReplayAGraphWithNewCounts) {
  on_gpus(GetParam(), [](const Comm& comm, const Gpu& gpu) {
    DynamicTrial trial(comm, gpu.stream(), comm.size() % 3 == 0 ? Type::kUint8 : Type::kBfloat16,
                       1500, comm.size() % 2 == 1);
    run_trial(comm, gpu, {Operation::kAllReduce, 10});
    const Graph graph(gpu.stream(), [&] { gpu.queue(trial.config()); });
    for (int replay = 0; replay < 3; ++replay) {
      trial.deal(replay);
      graph.launch(gpu.stream());
      gpu.finish();
      EXPECT_EQ(trial.compare(), "");
      // This shifts the barriers' numbers between replays.
      run_trial(comm, gpu, {Operation::kAllReduce, 10});
    }
  });
}

TEST(ThreadedDynamicKernel, RefusesOnEveryRankAsTheCpuDoesAndGoesOn) {
  struct Refusal {
    std::vector<std::int64_t> counts_for_rank_1;
    sennit_status status;
    const char* message;
  };
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  const std::vector<Refusal> refusals = {
      {{100, 100, 102}, SENNIT_CAPACITY_EXCEEDED, "rank 1 would receive 302 elements"},
      {{0, 0, 301}, SENNIT_CAPACITY_EXCEEDED, "rank 2 would send 301 elements"},
      {{kHuge, kHuge, 2}, SENNIT_CAPACITY_EXCEEDED, "rank 0 would send"},
      {{5, -1, 5}, SENNIT_INVALID_ARGUMENT, "rank 1 has a negative count"},
      {{100, 100, 101}, SENNIT_SUCCESS, ""},
      {{0, 0, 0}, SENNIT_SUCCESS, ""}};
  on_gpus(3, [&](const Comm& comm, const Gpu& gpu) {
    DynamicTrial trial(comm, gpu.stream(), Type::kInt32, 100, false);
    trial.deal(1);
    trial.set_count(0, 0);
    trial.set_count(2, 0);
    for (const Refusal& refusal : refusals) {
      trial.set_count(1, refusal.counts_for_rank_1[comm.rank()]);
      gpu.queue(trial.config());
      const auto [status, message] = outcome_of([&] { gpu.finish(); });
      EXPECT_EQ(status, refusal.status);
      EXPECT_THAT(message, HasSubstr(refusal.message));
      EXPECT_EQ(message, trial.compare());
      EXPECT_EQ(sennit_cuda_check(gpu.get()), SENNIT_SUCCESS);
    }
  });
}

}  // namespace
}  // namespace sennit::test
