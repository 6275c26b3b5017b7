#include <thread>

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/resource.h>

#include "comm/bootstrap/host.h"
#include "comm/memory_store.h"
#include "comm/ranks.h"
#include "support/errors.h"

namespace sennit::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

comm::Settings settings_from(const Variables& variables, const sennit_config& config = {}) {
  return comm::resolve_settings(config, [&](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
}

Variables with(Variables changes, Variables variables = variables_for(0, 2)) {
  changes.merge(variables);
  return changes;
}

int unused_loopback_port() {
  const comm::Descriptor probe(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

void count_ranks(const Comm& comm) {
  int count = 1;
  comm.all_reduce(&count, &count, 1, SENNIT_INT32, SENNIT_SUM);
  require(count == comm.size(), "every rank is counted");
}

void join_and_count(int /*index*/) { count_ranks(Comm::from_env()); }

TEST(Joining, WorksUnderEachLaunchersVariablesTwiceOver) {
  const std::string job = std::to_string(getpid());
  const std::vector<std::pair<std::string, Variables>> launchers = {
      {"RANK",
       {{"WORLD_SIZE", "3"},
        {"MASTER_ADDR", "127.0.0.1"},
        {"MASTER_PORT", std::to_string(unused_loopback_port() - 1)}}},
      {"OMPI_COMM_WORLD_RANK",
       {{"OMPI_COMM_WORLD_SIZE", "3"},
        {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"},
        {"PMIX_NAMESPACE", "test" + job}}},
      {"PMI_RANK", {{"PMI_SIZE", "3"}, {"MPI_LOCALNRANKS", "3"}}},
      {"SLURM_PROCID",
       {{"SLURM_NTASKS", "3"}, {"SLURM_JOB_ID", "test" + job}, {"SLURM_STEP_ID", "0"}}}};
  for (const auto& [rank, rest] : launchers) {
    const auto errors = errors_of_processes(
        {with({{rank, "0"}}, rest), with({{rank, "1"}}, rest), with({{rank, "2"}}, rest)},
        [](int index) {
          const Comm first = Comm::from_env();
          require(first.rank() == index && first.size() == 3, "the rank is the launcher's");
          join_and_count(index);
          count_ranks(first);
        });
    EXPECT_THAT(errors, Each("")) << rank;
  }
}

TEST(Joining, NeedsTheSameToken) {
  const auto rank_with = [](int rank, const char* token) {
    return with({{"SENNIT_TOKEN", token}, {"SENNIT_TIMEOUT", "1s"}}, variables_for(rank, 2));
  };
  EXPECT_THAT(errors_of_processes({rank_with(0, "a"), rank_with(1, "a")}, join_and_count),
              Each(""));
  EXPECT_THAT(errors_of_processes({rank_with(0, "a"), rank_with(1, "b")}, join_and_count),
              ElementsAre(HasSubstr("rank 1 did not join"), HasSubstr("SENNIT_TOKEN differs")));
}

TEST(Joining, OnlyLoopbackCountsAsLocal) {
  using comm::bootstrap::Address;
  for (const char* local : {"127.0.0.1:1", "127.8.9.1:1", "[::1]:1", "@name"})
    EXPECT_TRUE(Address::resolve(local).is_local());
  for (const char* open : {"0.0.0.0:1", "[::]:1"}) EXPECT_FALSE(Address::resolve(open).is_local());
  EXPECT_THAT(refusal_of([] { comm::bootstrap::join({.size = 2, .root = "0.0.0.0:1"}); }),
              HasSubstr("set SENNIT_TOKEN"));
  EXPECT_THAT(refusal_of([] { Address::resolve("127.0.0.1"); }), HasSubstr("not a host and port"));
}

TEST(Joining, ARootThatOtherHostsCannotReachSaysSo) {
  const std::string root = "127.0.0.1:" + std::to_string(unused_loopback_port());
  EXPECT_THAT(outcome_of([&] {
                Comm({.size = 2, .root = root.c_str(), .token = "secret", .timeout_ms = 20});
              }).second,
              HasSubstr("loopback, which no other host can reach"));
}

TEST(Joining, StrayCallersHoldNoOneUp) {
  using namespace comm::bootstrap;
  const auto errors =
      errors_of_processes({variables_for(0, 2), variables_for(1, 2)}, [](int index) {
        std::array<Socket, 2> strays;
        for (Socket& stray : strays) {
          const Address root = Address::resolve(*comm::process_environment("SENNIT_ROOT"));
          while (index == 1 && !stray) stray = Socket::connect(root, Clock::now());
        }
        strays[1].send("GET / HTTP/1.1", Clock::now());
        join_and_count(index);
      });
  EXPECT_THAT(errors, Each(""));
}

TEST(Joining, RanksThatContradictEachOtherAreAllTold) {
  EXPECT_THAT(errors_of_processes({variables_for(0, 2), variables_for(1, 3)}, join_and_count),
              Each(HasSubstr("disagree on the world size")));
  EXPECT_THAT(errors_of_processes({variables_for(0, 3), variables_for(1, 3), variables_for(1, 3)},
                                  join_and_count),
              Each(HasSubstr("both claim to be rank 1")));
}

TEST(Joining, AnAbsentRootIsNamed) {
  EXPECT_THAT(errors_of_processes({with({{"SENNIT_TIMEOUT", "50ms"}}, variables_for(1, 2))},
                                  join_and_count),
              Each(HasSubstr("rank 0 did not answer")));
}

TEST(ThreadedJoining, WorksThroughTheCallersStore) {
  MemoryStore store;
  std::array<std::jthread, 3> threads;
  for (int rank = 0; rank < 3; ++rank) {
    threads[rank] = std::jthread([&store, rank] {
      EXPECT_EQ(outcome_of([&] {
                  count_ranks(Comm({.rank = rank, .size = 3, .store = &store.callbacks}));
                }).second,
                "");
    });
  }
}

TEST(ThreadedJoining, TheTokenBindsInAStoreAndNeverLiesThere) {
  const auto errors_with = [](std::array<const char*, 2> tokens) {
    MemoryStore store;
    std::array<std::string, 2> errors;
    std::vector<std::jthread> threads;
    for (const int rank : {0, 1}) {
      threads.emplace_back([&, rank] {
        errors[rank] = outcome_of([&] {
                         count_ranks(Comm({.rank = rank,
                                           .size = 2,
                                           .store = &store.callbacks,
                                           .token = tokens[rank],
                                           .transport = "mrc"}));
                       }).second;
      });
    }
    threads.clear();
    for (const auto& [key, value] : store.values)
      EXPECT_THAT(value, testing::Not(HasSubstr("sesame")));
    return errors;
  };
  EXPECT_THAT(errors_with({"sesame", "sesame"}), Each(""));
  EXPECT_THAT(errors_with({"sesame", "barley"}), Each(HasSubstr("SENNIT_TOKEN differs")));
  EXPECT_THAT(errors_with({"sesame", nullptr}), Each(HasSubstr("SENNIT_TOKEN differs")));
}

TEST(Joining, RanksThatDisagreeOnEncryptionAreRefused) {
  const auto rank_with = [](int rank, const char* encryption) {
    return with({{"SENNIT_TRANSPORT", "mrc"}, {"SENNIT_ENCRYPTION", encryption}},
                variables_for(rank, 2));
  };
  EXPECT_THAT(errors_of_processes({rank_with(0, ""), rank_with(1, "off")}, join_and_count),
              Each(HasSubstr("SENNIT_ENCRYPTION: rank 0 has it on, but rank 1 has it off")));
}

TEST(Joining, ARankMissingFromTheStoreIsNamed) {
  MemoryStore store;
  EXPECT_THAT(
      outcome_of([&] { Comm({.size = 2, .store = &store.callbacks, .timeout_ms = 20}); }).second,
      HasSubstr("rank 1 did not join"));
}

TEST(Settings, TheCallerWinsOverTheEnvironment) {
  const Variables variables =
      with({{"SENNIT_TIMEOUT", "2s"}, {"SENNIT_FP8_FROM", "16MiB"}, {"SENNIT_TRANSPORT", "mrc"}});
  const comm::Settings plain = settings_from(variables, {.transport = "shm"});
  EXPECT_EQ(plain.timeout.count(), 2000);
  EXPECT_EQ(plain.fp8_from, 16 << 20);
  const comm::Settings given = settings_from(variables, {.rank = 4,
                                                         .size = 5,
                                                         .root = "@x",
                                                         .transport = "auto",
                                                         .timeout_ms = 7,
                                                         .fp8_from = SIZE_MAX});
  EXPECT_EQ(std::tuple(given.rank, given.size, given.root, given.timeout.count(), given.fp8_from),
            std::tuple(4, 5, "@x", 7, SIZE_MAX));
}

TEST(Settings, TorchrunOnOneHostMeetsOnLoopback) {
  const Variables torchrun = {
      {"RANK", "1"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "node"}, {"MASTER_PORT", "29500"}};
  EXPECT_EQ(settings_from(torchrun).root, "node:29501");
  EXPECT_EQ(settings_from(with({{"LOCAL_WORLD_SIZE", "2"}}, torchrun)).root, "127.0.0.1:29501");
}

TEST(Settings, LaunchesThatWouldWaitOrRunAloneAreRefused) {
  const auto refusal = [](const Variables& variables) {
    return refusal_of([&] { settings_from(variables); });
  };
  const Variables batch = {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}, {"SLURM_JOB_ID", "7"}};
  EXPECT_THAT(refusal(batch), HasSubstr("start the program with srun"));
  EXPECT_THAT(
      refusal(with({{"PMI_RANK", "0"}, {"PMI_SIZE", "4"}, {"SLURM_STEP_NUM_NODES", "2"}}, batch)),
      HasSubstr("spans several hosts"));
  const Variables mpirun = {{"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "2"}};
  EXPECT_THAT(refusal(with(mpirun, variables_for(0, 1))), HasSubstr("stale"));
  EXPECT_THAT(refusal(with(mpirun, variables_for(0, 2))), HasSubstr("stale"));
  EXPECT_EQ(settings_from(with(mpirun, variables_for(1, 2))).rank, 1);
  // Each of mpirun's processes may start ranks of its own.
  EXPECT_EQ(settings_from(with(mpirun, variables_for(5, 8))).rank, 5);
}

TEST(Joining, TheRootMakesRoomForItsRanksOrSaysWhyItCannot) {
  const auto errors_under = [](int ranks, rlimit limit) {
    std::vector<Variables> environments(ranks);
    for (int rank = 0; rank < ranks; ++rank) environments[rank] = variables_for(rank, ranks);
    return errors_of_processes(environments, [&](int index) {
      closefrom(3);
      if (index == 0) setrlimit(RLIMIT_NOFILE, &limit);
      join_and_count(index);
    });
  };
  EXPECT_THAT(errors_under(12, {12, 100}), Each(""));
  EXPECT_THAT(errors_of_processes({variables_for(0, 200)},
                                  [](int index) {
                                    const rlimit limit{100, 100};
                                    setrlimit(RLIMIT_NOFILE, &limit);
                                    join_and_count(index);
                                  }),
              Each(HasSubstr("raise ulimit -Hn")));
}

TEST(Settings, WhatCannotBeHonouredIsRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> bad = {{"RANK", "2"},
                                                                {"WORLD_SIZE", "two"},
                                                                {"SENNIT_TIMEOUT", "60"},
                                                                {"SENNIT_TIMEOUT", "0s"},
                                                                {"SENNIT_FP8_FROM", "lots"},
                                                                {"SENNIT_TRANSPORT", "tcp"},
                                                                {"SENNIT_LOG", "loud"},
                                                                {"SENNIT_THREADS", "9"},
                                                                {"SENNIT_ENCRYPTION", "maybe"},
                                                                {"SENNIT_INTERFACES", "eth0,eth0"},
                                                                {"SENNIT_INTERFACES", "eth0,"},
                                                                {"SENNIT_PORTS", "2-1"}};
  for (const auto& setting : bad)
    EXPECT_THAT(refusal_of([&] { settings_from(with({setting})); }), HasSubstr(setting.first));
  EXPECT_EQ(settings_from(variables_for(16'383, 16'384)).rank, 16'383);
  EXPECT_THAT(refusal_of([] { settings_from(variables_for(0, 16'385)); }),
              HasSubstr("at most 16384"));
  EXPECT_THAT(refusal_of([] { settings_from({}); }), HasSubstr("set RANK and WORLD_SIZE"));
  EXPECT_THAT(refusal_of([] {
                settings_from({{"RANK", "0"}, {"WORLD_SIZE", "2"}});
              }),
              HasSubstr("set SENNIT_ROOT"));
  EXPECT_THAT(refusal_of([] { settings_from(variables_for(0, 65), {.transport = "shm"}); }),
              HasSubstr("at most 64"));
  EXPECT_THAT(refusal_of([] { settings_from(with({}), {.transport = "shm", .ports = "1-2"}); }),
              HasSubstr("SENNIT_PORTS is for the network"));
}

}  // namespace
}  // namespace sennit::test
