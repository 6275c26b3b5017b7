#include <csignal>
#include <thread>

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "comm/ranks.h"
#include "comm/shm/segment.h"

namespace sennit::test {
namespace {

using ::testing::_;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

using Disagreement = std::function<void(const Comm&, float* data, int odd)>;

/// What each of three ranks is told when rank 1 alone gets `odd` = 1.
std::vector<std::string> errors_when(const Disagreement& call) {
  return errors_of_threads(3, [&](const Comm& comm) {
    std::vector<float> data(300'000);
    call(comm, data.data(), comm.rank() == 1 ? 1 : 0);
  });
}

TEST(ThreadedMismatch, EveryRankIsToldWhatDiffers) {
  const std::vector<std::pair<std::string, Disagreement>> cases = {
      {"count", [](auto& comm, float* x,
                   int odd) { comm.all_reduce(x, x, 7 + odd, SENNIT_FLOAT32, SENNIT_SUM); }},
      {"count", [](auto& comm, float* x,
                   int odd) { comm.all_reduce(x, x, 300'000 * odd, SENNIT_FLOAT32, SENNIT_SUM); }},
      {"type",
       [](auto& comm, float* x, int odd) { comm.all_gather(x, x + 9, 1, SENNIT_INT32 + odd); }},
      {"root",
       [](auto& comm, float* x, int odd) { comm.broadcast(x, x, 300'000, SENNIT_FLOAT32, odd); }},
      {"reduction",
       [](auto& comm, float* x, int odd) { comm.reduce(x, x, 1, SENNIT_FLOAT32, odd, 0); }},
      {"operation", [](auto& comm, float* x,
                       int odd) { odd ? comm.barrier() : comm.all_to_all(x, x, 1, SENNIT_INT8); }},
      {"precision",
       [](auto& comm, float* x, int odd) {
         comm.all_to_all(x, x, 9, SENNIT_FLOAT32, {.precision = 1 + odd});
       }},
      {"algorithm", [](auto& comm, float* x,
                       int odd) { comm.all_gather(x, x, 9, SENNIT_INT8, {.algorithm = 3 + odd}); }},
      {"count",
       [](auto& comm, float* x, int odd) {
         const std::array<std::size_t, 3> counts = {1, 1, std::size_t{1} + odd};
         comm.all_to_all_v(x, counts.data(), nullptr, x + 9, counts.data(), nullptr,
                           SENNIT_FLOAT32);
       }},
      {"count", [](auto& comm, float* x, int odd) {
         if (comm.rank() == 0) comm.send(x, 4, SENNIT_FLOAT32, 1);
         if (odd) comm.recv(x, 3, SENNIT_FLOAT32, 0);
         comm.barrier();
       }}};
  for (const auto& [difference, call] : cases) {
    EXPECT_THAT(errors_when(call),
                Each(AllOf(HasSubstr("disagree on the " + difference), HasSubstr("rank 1"))));
  }
}

TEST(ThreadedAbort, EndsEveryWaitAndEveryLaterCall) {
  on_threads(3, [](const Comm& comm) {
    int value = 0;
    const auto aborted = Pair(SENNIT_ABORTED, "rank 0 aborted the communicator");

    std::jthread aborter;
    if (comm.rank() == 0) aborter = std::jthread([&] { comm.abort(); });
    EXPECT_THAT(outcome_of([&] {
                  comm.rank() == 0 ? comm.recv(&value, 1, SENNIT_INT32, 1) : comm.barrier();
                }),
                aborted);
    EXPECT_THAT(outcome_of([&] { comm.barrier(); }), aborted);
  });
}

TEST(Faults, ARequestCarriesItsFailureToWhoeverWaits) {
  on_threads(2, [](const Comm& comm) {
    if (comm.rank() == 1) return comm.abort();
    int value = 0;
    Request receiving = comm.recv(&value, 1, SENNIT_INT32, 1, {.async = true});
    Request meeting = comm.barrier({.async = true});
    EXPECT_EQ(outcome_of([&] { receiving.wait(); }).first, SENNIT_ABORTED);
    EXPECT_EQ(outcome_of([&] { meeting.wait(); }).first, SENNIT_ABORTED);
  });
}

TEST(Faults, AKilledRankIsNamedWhereverItDies) {
  for (const int microseconds : {1, 700, 9000}) {
    const auto errors = errors_of_processes(3, [&](const Comm& comm) {
      std::vector<float> data(1 << 18);
      if (comm.rank() == 1) ualarm(microseconds, 0);
      while (true)
        comm.all_reduce(data.data(), data.data(), data.size(), SENNIT_FLOAT32, SENNIT_SUM);
    });
    EXPECT_THAT(errors, ElementsAre(HasSubstr("rank 1 died"), _, HasSubstr("rank 1 died")));
  }
}

TEST(Faults, ARankKilledWhileItWaitsIsNamedThoughAnotherIsLate) {
  const auto body = [](const Comm& comm) {
    if (comm.rank() == 2) raise(SIGSTOP);
    if (comm.rank() == 1) ualarm(100'000, 0);
    comm.barrier();
  };
  EXPECT_THAT(errors_of_processes(3, body, {{"SENNIT_TIMEOUT", "10s"}})[0],
              HasSubstr("rank 1 died"));
}

TEST(Faults, AForkedChildDoesNotKeepADeadRankAlive) {
  const auto errors = errors_of_processes(2,
                                          [](const Comm& comm) {
                                            int value = 0;
                                            if (comm.rank() == 0)
                                              return comm.recv(&value, 1, SENNIT_INT32, 1).wait();
                                            if (fork() == 0) {
                                              sennit_comm_destroy(comm.get());
                                              std::this_thread::sleep_for(std::chrono::seconds(1));
                                              _exit(0);
                                            }
                                            raise(SIGKILL);
                                          },
                                          {{"SENNIT_TIMEOUT", "900ms"}});
  EXPECT_THAT(errors[0], HasSubstr("rank 1 died"));
}

TEST(Faults, AStoppedRankIsNamedAtTheTimeout) {
  const auto errors = errors_of_processes(3,
                                          [](const Comm& comm) {
                                            if (comm.rank() == 2) raise(SIGSTOP);
                                            comm.barrier();
                                          },
                                          {{"SENNIT_TIMEOUT", "1s"}});
  EXPECT_THAT(errors,
              ElementsAre(HasSubstr("1000 ms for rank 2"), HasSubstr("1000 ms for rank 2"), _));
}

TEST(Faults, ARankThatLeavesEarlyIsNamed) {
  const auto errors = errors_of_threads(2, [](const Comm& comm) {
    if (comm.rank() == 0) comm.barrier();
  });
  EXPECT_THAT(errors, ElementsAre(HasSubstr("rank 1 destroyed its communicator"), ""));
}

TEST(SharedMemory, IsSmallPrivateAndInNoFileSystem) {
  using comm::shm::Segment;
  for (int ranks = 1; ranks <= comm::shm::kMaxRanks; ++ranks)
    EXPECT_LT(Segment::fixed_size(ranks), 64'000'000);
  struct stat file {};
  ASSERT_EQ(fstat(Segment::create_file(2).get(), &file), 0);
  EXPECT_EQ(file.st_nlink, 0);
  EXPECT_EQ(file.st_mode & 0777, 0600);
}

TEST(Arguments, BadOnesAreRefusedAndLeaveTheCommunicatorUsable) {
  on_threads(2, [](const Comm& comm) {
    std::array<float, 2> data = {1, 1};
    float* x = data.data();
    const std::vector<std::pair<std::string, std::function<void()>>> cases = {
        {"send is null", [&] { comm.all_reduce(nullptr, x, 1, SENNIT_FLOAT32, SENNIT_SUM); }},
        {"10 is not a data type", [&] { comm.all_gather(x, x, 1, 10); }},
        {"5 is not a reduction", [&] { comm.all_reduce(x, x, 1, SENNIT_FLOAT32, 5); }},
        {"too large", [&] { comm.all_to_all(x, x, SIZE_MAX / 2 + 1, SENNIT_FLOAT32); }},
        {"the root is 2", [&] { comm.broadcast(x, x, 1, SENNIT_FLOAT32, 2); }},
        {"the peer is -1", [&] { comm.send(x, 1, SENNIT_FLOAT32, -1); }},
        {"FP8 is for",
         [&] { comm.all_gather(x, x, 1, SENNIT_INT32, {.precision = SENNIT_PRECISION_FP8}); }},
        {"all-to-all has no tree algorithm",
         [&] { comm.all_to_all(x, x, 1, SENNIT_INT8, {.algorithm = SENNIT_ALGORITHM_TREE}); }},
        {"gather has no hierarchical algorithm",
         [&] {
           comm.gather(x, x, 1, SENNIT_INT8, 0, {.algorithm = SENNIT_ALGORITHM_HIERARCHICAL});
         }},
        {"in-switch needs switches",
         [&] {
           comm.all_reduce(x, x, 1, SENNIT_INT8, SENNIT_SUM,
                           {.algorithm = SENNIT_ALGORITHM_IN_SWITCH});
         }},
        {"pairwise cannot average integers",
         [&] {
           comm.all_reduce(x, x, 1, SENNIT_INT8, SENNIT_AVG,
                           {.algorithm = SENNIT_ALGORITHM_PAIRWISE});
         }},
        {"FP8 has no tree form",
         [&] {
           comm.all_reduce(x, x, 1, SENNIT_FLOAT32, SENNIT_SUM,
                           {SENNIT_PRECISION_FP8, SENNIT_ALGORITHM_TREE});
         }},
        {"10 is not an algorithm",
         [&] { comm.all_gather(x, x, 1, SENNIT_INT8, {.algorithm = 10}); }},
        {"error feedback is for FP8",
         [&] { comm.all_gather(x, x, 1, SENNIT_FLOAT32, {.error_feedback = x}); }},
        {"recv and error_feedback overlap",
         [&] {
           comm.all_reduce(x, x + 1, 1, SENNIT_FLOAT32, SENNIT_SUM,
                           {.precision = SENNIT_PRECISION_FP8, .error_feedback = x + 1});
         }},
        {"native precision only", [&] { comm.barrier({.precision = SENNIT_PRECISION_FP8}); }},
        {"has less memory", [&] { static_cast<void>(comm.allocate(SIZE_MAX)); }},
        {"hidden must be", [&] { Router(comm, {.experts_per_rank = 1, .top_k = 1}); }}};
    for (const auto& [message, call] : cases)
      EXPECT_THAT(outcome_of(call), Pair(SENNIT_INVALID_ARGUMENT, HasSubstr(message)));
    EXPECT_EQ(sennit_mem_free(x, comm.get()), SENNIT_INVALID_ARGUMENT);
    EXPECT_EQ(sennit_barrier(nullptr), SENNIT_INVALID_ARGUMENT);

    comm.all_reduce(nullptr, nullptr, 0, SENNIT_FLOAT32, SENNIT_SUM);
    comm.all_reduce(x, x, 2, SENNIT_FLOAT32, SENNIT_SUM);
    EXPECT_THAT(data, Each(2));
  });
}

TEST(ThreadedArguments, OfTwoThreadsInOneCommunicatorOneIsRefused) {
  std::atomic<bool> was_refused = false;
  on_threads(2, [&](const Comm& comm) {
    if (comm.rank() == 1) {
      was_refused.wait(false);
      return comm.barrier().wait();
    }
    const auto call = [&] {
      const auto outcome = outcome_of([&] { comm.barrier(); });
      if (outcome.first == SENNIT_SUCCESS) return;
      EXPECT_THAT(outcome, Pair(SENNIT_INVALID_ARGUMENT, HasSubstr("another thread")));
      was_refused = true;
      was_refused.notify_all();
    };
    const std::jthread other(call);
    call();
  });
}

TEST(Arguments, ARankMayNotWaitForItself) {
  on_threads(1, [](const Comm& comm) {
    const auto refused = Pair(SENNIT_INVALID_ARGUMENT, HasSubstr("rank 0 would wait for itself"));
    std::vector<int> data(1 << 20, 7);
    EXPECT_THAT(outcome_of([&] { comm.send(data.data(), data.size(), SENNIT_INT32, 0); }), refused);
    int value = 0;
    EXPECT_THAT(outcome_of([&] { comm.recv(&value, 1, SENNIT_INT32, 0); }), refused);
    comm.send(data.data(), 1, SENNIT_INT32, 0);
    comm.recv(&value, 1, SENNIT_INT32, 0);
    EXPECT_EQ(value, 7);
  });
}

TEST(Arguments, OptionsMayComeFromAnOlderOrANewerHeader) {
  on_threads(1, [](const Comm& comm) {
    struct {
      sennit_options known;
      std::size_t added;
    } newer{{sizeof newer}, 0};
    EXPECT_EQ(sennit_barrier_ex(comm.get(), &newer.known), SENNIT_SUCCESS);
    newer.added = 1;
    EXPECT_EQ(sennit_barrier_ex(comm.get(), &newer.known), SENNIT_INVALID_ARGUMENT);
    sennit_options older{.struct_size = offsetof(sennit_options, algorithm), .algorithm = 99};
    EXPECT_EQ(sennit_barrier_ex(comm.get(), &older), SENNIT_SUCCESS);
    older.struct_size = 0;
    EXPECT_EQ(sennit_barrier_ex(comm.get(), &older), SENNIT_INVALID_ARGUMENT);
  });
}

}  // namespace
}  // namespace sennit::test
