#include <csignal>

#include "comm/lab_checks.h"

namespace sennit::test {
namespace {

using ::testing::_;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::vector<Variables> kBothTransports = {{{"SENNIT_TRANSPORT", "shm"}},
                                                {{"SENNIT_TRANSPORT", "mrc"}}};

void require_members(const Comm& survivors, int old_rank, const std::vector<int>& expected) {
  std::vector<int> members(survivors.size());
  survivors.all_gather(&old_rank, members.data(), 1, SENNIT_INT32);
  require(members == expected, "the survivors keep their order");
  sum_exactly(survivors, 20'000);
}

void sum_until_one_dies(const Comm& comm) {
  const auto outcome = outcome_of([&] {
    while (true) sum_exactly(comm, 20'000);
  });
  require(outcome.first == SENNIT_PEER_LOST, outcome.second.c_str());
}

TEST(Shrink, SurvivorsGoOnAfterOneDeathAndThenAnother) {
  for (const Variables& transport : kBothTransports) {
    const auto errors = errors_of_processes(
        4,
        [](const Comm& comm) {
          sum_exactly(comm, 1);
          if (comm.rank() == 0) ualarm(3000, 0);
          sum_until_one_dies(comm);
          const Comm three = comm.shrink();
          require(three.size() == 3 && three.rank() == comm.rank() - 1, "three go on");
          if (comm.rank() == 2) ualarm(3000, 0);
          sum_until_one_dies(three);
          require_members(three.shrink(), comm.rank(), {1, 3});
        },
        transport);
    EXPECT_THAT(errors, ElementsAre(_, "", _, "")) << transport.begin()->second;
  }
}

TEST(Shrink, FindsDeathsThatNoCallHasMet) {
  for (const Variables& transport : kBothTransports) {
    const auto errors = errors_of_processes(
        5,
        [](const Comm& comm) {
          if (comm.rank() % 2 == 1) raise(SIGKILL);
          require_members(comm.shrink(), comm.rank(), {0, 2, 4});
        },
        transport);
    EXPECT_THAT(errors, ElementsAre("", _, "", _, "")) << transport.begin()->second;
  }
}

TEST(Shrink, LeavesOutAStoppedRankThatIsNamed) {
  for (const Variables& transport : kBothTransports) {
    const auto errors = errors_of_processes(
        3,
        [](const Comm& comm) {
          if (comm.rank() == 1) raise(SIGSTOP);
          require_members(comm.shrink({1}), comm.rank(), {0, 2});
          _exit(0);  // A goodbye to the stopped rank would take a second.
        },
        transport);
    EXPECT_THAT(errors, ElementsAre("", _, "")) << transport.begin()->second;
  }
}

TEST(Shrink, OneCommunicatorIsShrunkAgainAndAgain) {
  for (const Variables& transport : kBothTransports) {
    const auto errors = errors_of_processes(
        4,
        [](const Comm& comm) {
          require_members(comm.shrink(), comm.rank(), {0, 1, 2, 3});
          require_members(comm.shrink(), comm.rank(), {0, 1, 2, 3});
          if (comm.rank() == 1) raise(SIGSTOP);
          require_members(comm.shrink({1}), comm.rank(), {0, 2, 3});
          if (comm.rank() == 0) _exit(0);
          require_members(comm.shrink(), comm.rank(), {2, 3});
          _exit(0);  // A goodbye to the stopped rank would take a second.
        },
        transport);
    EXPECT_THAT(errors, ElementsAre("", _, "", "")) << transport.begin()->second;
  }
}

TEST(Shrink, HostsKeepTheirSharedMemory) {
  in_lab([] {
    lab::make_two_hosts(0, 1500);
    const auto errors = lab::errors_on({"h0", "h0", "h1", "h1"}, {}, [](const Comm& comm) {
      if (comm.rank() == 2) return;
      sum_until_one_dies(comm);
      require_members(comm.shrink(), comm.rank(), {0, 1, 3});
    });
    EXPECT_THAT(errors, Each(""));
  });
}

TEST(Shrink, RefusesABadList) {
  on_threads(1, [](const Comm& comm) {
    const auto error_of = [&](const std::vector<int>& excluded) {
      return outcome_of([&] { static_cast<void>(comm.shrink(excluded)); }).second;
    };
    EXPECT_THAT(error_of({1}), HasSubstr("rank to exclude is 1"));
    EXPECT_THAT(error_of({0}), HasSubstr("excludes itself"));
    EXPECT_EQ(error_of({}), "");
  });
}

}  // namespace
}  // namespace sennit::test
