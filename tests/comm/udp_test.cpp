// MRC between processes on loopback, and the fabric map.

#include <csignal>
#include <set>

#include "comm/communicator.h"
#include "comm/lab_checks.h"
#include "comm/udp/fabric_map.h"
#include "support/errors.h"

namespace sennit::test {
namespace {

using ::testing::_;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Variables kOverMrc = {{"SENNIT_TRANSPORT", "mrc"}};

TEST(OverUdp, AKilledRankIsNamed) {
  const auto errors = errors_of_processes(
      3,
      [](const Comm& comm) {
        sum_exactly(comm, 100'000);
        if (comm.rank() == 1) ualarm(2000, 0);
        while (true) sum_exactly(comm, 100'000);
      },
      kOverMrc);
  EXPECT_THAT(errors, ElementsAre(HasSubstr("rank 1 died"), _, HasSubstr("rank 1 died")));
}

TEST(OverUdp, ALiveRankThatNeverCallsIsNamedAtTheTimeout) {
  const auto errors = errors_of_processes(2,
                                          [](const Comm& comm) {
                                            int value = 0;
                                            comm.recv(&value, 1, SENNIT_INT32, 1 - comm.rank());
                                          },
                                          {{"SENNIT_TRANSPORT", "mrc"}, {"SENNIT_TIMEOUT", "2s"}});
  EXPECT_THAT(errors, Each(HasSubstr("waited 2000 ms for rank")));
}

TEST(OverUdp, ARankThatIsStoppedForAWhileCostsNoPlane) {
  const std::string log = log_of([] {
    const auto errors = errors_of_processes(
        2,
        [](const Comm& comm) {
          std::array<int, 2> processes{};
          const int own = getpid();
          comm.all_gather(&own, processes.data(), 1, SENNIT_INT32);
          std::jthread scheduler;
          if (comm.rank() == 0) {
            kill(processes[1], SIGSTOP);
            scheduler = std::jthread([&] {
              std::this_thread::sleep_for(std::chrono::milliseconds(600));
              kill(processes[1], SIGCONT);
            });
          }
          sum_exactly(comm, 1'000'000);
          sum_until(comm, [&] { return paths_in_state(comm, 0, SENNIT_PATH_GOOD) == 2; });
        },
        kOverMrc);
    EXPECT_THAT(errors, Each(""));
  });
  EXPECT_EQ(log, "");
}

TEST(OverUdp, RanksConnectOnlyWhenTheyHaveToAndAllHearOfAFailure) {
  const auto errors = errors_of_processes(
      8,
      [](const Comm& comm) {
        const auto connected = [&] {
          std::set<int> peers;
          for (const sennit_path& path : comm.paths()) {
            if (path.packet_payload > 0) peers.insert(path.peer);
          }
          return peers.size();
        };
        sum_exactly(comm, 1000, 0, SENNIT_ALGORITHM_RING);
        if (comm.rank() % 4 != 0) require(connected() == 2, "a ring needs two connections");
        int value = 0;
        if (comm.rank() == 0) comm.send(&value, 1, SENNIT_INT32, 4);
        if (comm.rank() == 4) comm.recv(&value, 1, SENNIT_INT32, 0);
        if (comm.rank() % 4 == 0) require(connected() == 3, "a message makes one more");
        sum_exactly(comm, 1000, 1, SENNIT_ALGORITHM_RING);
        if (comm.rank() == 2) comm.abort();
        comm.recv(&value, 1, SENNIT_INT32, (comm.rank() + 1) % 8);
      },
      kOverMrc);
  EXPECT_THAT(errors, Each("rank 2 aborted the communicator"));
}

TEST(OverUdp, AGroupThatIsGoneIsNamedThoughItsSocketsLiveOn) {
  const auto errors = errors_of_processes(
      4,
      [](const Comm& comm) {
        std::optional<Comm> group = comm.split(0);
        if (comm.rank() == 2) group.reset();
        comm.barrier();
        int value = 0;
        const std::string error =
            comm.rank() == 0 ? outcome_of([&] { group->recv(&value, 1, SENNIT_INT32, 2); }).second
                             : "";
        sum_exactly(comm, 1000);
        require(comm.rank() != 0 || error.starts_with("rank 2 died or destroyed its communicator"),
                error.c_str());
      },
      kOverMrc);
  EXPECT_THAT(errors, Each(""));
}

TEST(OverUdp, TheLogLevelIsHonoured) {
  const auto log_at = [](const char* level) {
    return log_of([&] {
      errors_of_processes(2, [](const Comm&) {},
                          {{"SENNIT_TRANSPORT", "mrc"}, {"SENNIT_LOG", level}});
    });
  };
  EXPECT_THAT(log_at("info"), HasSubstr("rank 1: connected to rank 0 at 127.0.0.1"));
  EXPECT_EQ(log_at("warn"), "");
}

TEST(OverUdp, ManyMessagesMayBePostedBeforeAnyIsReceived) {
  const auto errors = errors_of_processes(
      2,
      [](const Comm& comm) {
        constexpr int kMessages = 5000;  // More than there are labels, credits or message numbers.
        std::vector<std::vector<int>> messages(kMessages);
        std::vector<Request> requests;
        for (int i = 0; i < kMessages; ++i) {
          std::vector<int>& message = messages[i];
          message.assign(i % 3 == 0 ? 300 : 2, comm.rank() == 0 ? i : -1);
          requests.push_back(
              comm.rank() == 0
                  ? comm.send(message.data(), message.size(), SENNIT_INT32, 1, {.async = true})
                  : comm.recv(message.data(), message.size(), SENNIT_INT32, 0, {.async = true}));
        }
        for (int i = 0; i < kMessages; ++i) {
          requests[i].wait();
          require(messages[i].back() == i, "messages arrive in order");
        }
      },
      kOverMrc);
  EXPECT_THAT(errors, Each(""));
}

TEST(OverUdp, WorksWithoutOffloads) {
  in_lab([] {
    lab::make_two_hosts(0, 1500);
    std::vector<std::jthread> ranks;
    for (const int rank : {0, 1}) {
      ranks.emplace_back([rank] {
        lab::enter(fmt::format("h{}", rank));
        // One end has them, so that the other must also take bursts apart without GRO.
        const comm::Settings settings{.rank = rank,
                                      .size = 2,
                                      .root = "10.0.0.1:29600",
                                      .token = "x",
                                      .network = {.offload = rank == 0}};
        const auto sum = [&] {
          sum_exactly(Comm(new sennit_comm(settings, comm::bootstrap::join(settings))), 500'000);
        };
        EXPECT_EQ(outcome_of(sum).second, "");
      });
    }
  });
}

std::vector<std::string> usid_paths(const std::string& map, const char* from, const char* to) {
  using comm::udp::IpAddress;
  std::vector<std::string> paths;
  for (const IpAddress& path :
       comm::udp::FabricMap("map", map).paths(*IpAddress::parse(from), *IpAddress::parse(to)))
    paths.push_back(path.to_string());
  return paths;
}

TEST(FabricMap, SpellsOutEachWayBetweenTwoHosts) {
  const std::string map =
      "plane fcbb:bb00  # The first.\nspines 101\nspines 102\nhost fd::1 1 f000\nhost fd::2 1 "
      "f001\n"
      "host fd::3 2 f000\nplane fcbb:bb01\nhost fd::4 1 f000\n";
  EXPECT_THAT(usid_paths(map, "fd::3", "fd::2"),
              ElementsAre("fcbb:bb00:2:101:1:f001::", "fcbb:bb00:2:102:1:f001::"));
  EXPECT_THAT(usid_paths(map, "fd::1", "fd::2"), ElementsAre("fcbb:bb00:1:f001::"));
  EXPECT_THAT(refusal_of([&] { usid_paths(map, "fd::1", "fd::4"); }), HasSubstr("no plane's"));
  EXPECT_THAT(refusal_of([&] { usid_paths(map, "fd::1", "fd::5"); }), HasSubstr("no host fd::5"));
}

TEST(FabricMap, ReadsWhatWindowsSaved) {
  const std::string text = "PLANE 1:2\r\nhost\tfd::1 1 a\r\nhost fd::2 1 b\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : text) utf16 += {letter, '\0'};
  for (const std::string& map : {"\ufeff" + text, utf16}) {
    EXPECT_THAT(usid_paths(map, "fd::1", "fd::2"), ElementsAre("1:2:1:b::"));
  }
}

TEST(FabricMap, NamesWhyAFileCannotBeRead) {
  using comm::udp::FabricMap;
  EXPECT_THAT(refusal_of([] { FabricMap::read("no-such-map"); }), HasSubstr("No such file"));
  EXPECT_THAT(refusal_of([] { FabricMap::read("."); }), HasSubstr("Is a directory"));
  EXPECT_THAT(refusal_of([] { FabricMap::read("/dev/zero"); }), HasSubstr("larger than 64MiB"));
}

TEST(FabricMap, NamesTheLineAtFault) {
  for (const std::string line : {"plane fcbb", "spines 0", "spines 10000", "host 10.0.0.1 1 2",
                                 "host fd::1 1 2", "host fd::2 1", "leaf 1"}) {
    const std::string map = "plane 1:2\nhost fd::1 1 1\n" + line;
    EXPECT_THAT(refusal_of([&] { usid_paths(map, "fd::1", "fd::1"); }), HasSubstr("map:3")) << line;
  }
}

}  // namespace
}  // namespace sennit::test
