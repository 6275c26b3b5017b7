// Hosts joined by links that die and heal. bench/sockets.cpp times the same faults.

#include "comm/lab_checks.h"
#include "support/files.h"

namespace sennit::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kNeedsTbf = "tc qdisc add dev trial root tbf rate 1mbit burst 9k limit 9k";
const std::string kNeedsNft = "nft add table inet trial";

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string dropping_all_on(const std::string& link) {
  return fmt::format(R"(for host in h0 h1; do ip netns exec $host nft '
    add table inet fault
    add chain inet fault arriving {{ type filter hook prerouting priority 0; }}
    add rule inet fault arriving iifname {} meta l4proto udp drop'; done)",
                     link);
}

/// Runs all-reduces until `script`, which rank 0 starts beside them, has finished.
void sum_through(const Comm& comm, const std::string& script) {
  std::atomic<bool> done = comm.rank() != 0;
  std::jthread saboteur;
  if (!done) {
    saboteur = std::jthread([&] {
      EXPECT_TRUE(lab::succeeds(script));
      done = true;
    });
  }
  sum_until(
      comm, [&] { return done.load(); }, 250'000);
}

void lose_and_regain_a_link(const std::string& harm, const std::string& mend) {
  lab::make_two_hosts(4, 9000, "200mbit");
  const std::string log = log_of([&] {
    on_two_hosts({.interfaces = "p1,p2,p3,p4"}, [&](const Comm& comm) {
      const auto received = [&](int plane) {
        return on_plane(comm, plane, &sennit_path::bytes_received);
      };
      sum_until(comm, [&] {
        return std::min({received(0), received(1), received(2), received(3)}) > 0;
      });
      sum_through(comm, harm);
      sum_until(comm, [&] { return paths_in_state(comm, 1, SENNIT_PATH_DOWN) == 8; });
      const std::uint64_t while_down = received(1);
      sum_through(comm, mend);
      sum_until(comm, [&] {
        return received(1) > while_down + 500'000 && paths_in_state(comm, 1, SENNIT_PATH_GOOD) > 0;
      });
    });
  });
  for (const std::string rank : {"rank 0", "rank 1"}) {
    EXPECT_EQ(occurrences(log, rank + ": plane 1 (p2) is down"), 1) << log;
    EXPECT_EQ(occurrences(log, rank + ": plane 1 (p2) is back"), 1) << log;
  }
}

TEST(Links, OneOfFourIsCutAndHeals) {
  in_lab([] { lose_and_regain_a_link("ip -n h1 link set p2 down", "ip -n h1 link set p2 up"); },
         kNeedsTbf);
}

TEST(Links, OneOfFourSilentlyDropsEverythingAndHeals) {
  in_lab(
      [] {
        lose_and_regain_a_link(dropping_all_on("p2"),
                               "for host in h0 h1; do ip netns exec $host nft flush ruleset; done");
      },
      kNeedsTbf + "; " + kNeedsNft);
}

TEST(Links, AllDownIsAnErrorThatNamesThePeer) {
  in_lab([] {
    lab::make_two_hosts(2, 1500);
    const auto errors = lab::errors_on(
        {"h0", "h1"}, {.timeout_ms = 3000, .interfaces = "p1,p2"}, [](const Comm& comm) {
          sum_through(comm, "ip -n h1 link set p1 down; ip -n h1 link set p2 down");
          comm.barrier();
        });
    EXPECT_THAT(errors, ElementsAre(HasSubstr("for rank 1"), HasSubstr("for rank 0")));
  });
}

TEST(Links, PlanesThatNeverWorkedAreNamedWithTheLikelyCause) {
  in_lab(
      [] {
        lab::make_two_hosts(4, 1500);
        lab::shell(dropping_all_on("p2") + R"(
          ip -n h0 route delete 10.0.3.0/24
          ip netns exec h1 nft add rule inet fault arriving iifname p4 meta length gt 500 drop
          ip netns exec h1 nft add rule inet fault arriving iifname p3 drop)");
        const std::string log = log_of([] {
          on_two_hosts({.interfaces = "p1,p2,p3,p4"}, [](const Comm& comm) {
            sum_exactly(comm, 100'000);
            EXPECT_EQ(on_plane(comm, 1, &sennit_path::bytes_sent), 0);
          });
        });
        EXPECT_THAT(log, testing::ContainsRegex(
                             "rank 0: plane 1 .p2. does not reach rank 1: UDP port [0-9]+ of "
                             "10.0.2.2 does not answer; check for a firewall"));
        EXPECT_THAT(log, HasSubstr("(p3) does not reach rank 1: there is no route to 10.0.3.2"));
        EXPECT_THAT(log, HasSubstr("(p4) does not reach rank 1: only tiny packets reach 10.0.4.2"));
        EXPECT_THAT(
            lab::errors_on({"h0", "h1"}, {.timeout_ms = 2000, .interfaces = "p2"}, [](auto&) {}),
            Each(
                testing::AnyOf(HasSubstr("rank 0 cannot reach rank 1"), HasSubstr("fell silent"))));
      },
      kNeedsNft);
}

TEST(Links, PacketsFollowTheMtuOverBothVersionsOfIp) {
  in_lab([] {
    lab::make_two_hosts(2, 1500);
    for (const auto& [root, ip_header] :
         {std::pair{"10.0.0.1:29600", 20}, {"[fd00::1]:29600", 40}}) {
      const int payload = (1500 - ip_header - 8 - 64) / 8 * 8;
      on_two_hosts({.root = root, .interfaces = "all"}, [&](const Comm& comm) {
        sum_until(comm, [&] { return on_plane(comm, 2, &sennit_path::bytes_received) > 0; });
        EXPECT_EQ(comm.paths()[0].packet_payload, payload);
        EXPECT_EQ(comm.paths().back().plane, 2);
      });
    }
  });
}

TEST(Links, ByDefaultOnlyTheInterfaceThatReachesTheRootListensAndOnlyOnItsPorts) {
  in_lab([] {
    lab::make_two_hosts(1, 1500);
    on_two_hosts({.ports = "50000-50015"}, [](const Comm& comm) {
      sum_exactly(comm, 1000);
      std::ifstream table("/proc/thread-self/net/udp");
      std::vector<std::string> bound;
      for (std::string line; std::getline(table, line);) {
        if (line.find(':') != std::string::npos)
          bound.push_back(line.substr(line.find(':') + 2, 13));
      }
      const std::string address = fmt::format("0{}00000A:", comm.rank() + 1);
      EXPECT_THAT(bound, testing::UnorderedElementsAre(address + "C350", address + "C351",
                                                       address + "C352", address + "C353"));
    });
  });
}

TEST(Links, LoopbackIsNeverOfferedToAnotherHost) {
  in_lab([] {
    lab::make_two_hosts(0, 1500);
    const auto rank_main = [](int rank, const char* root) {
      const auto outcome = outcome_of([&] {
        lab::enter(fmt::format("h{}", rank));
        sum_exactly(Comm({.rank = rank,
                          .size = 2,
                          .root = root,
                          .token = "laboratory",
                          .timeout_ms = 30'000}),
                    1000);
      });
      EXPECT_EQ(outcome.second, "") << root;
    };
    for (const auto& [everywhere, named] : {std::pair("0.0.0.0:29600", "10.0.0.1:29600"),
                                            std::pair("[::]:29601", "[fd00:0::1]:29601")}) {
      const std::jthread first(rank_main, 0, everywhere);
      const std::jthread second(rank_main, 1, named);
    }
  });
}

TEST(Links, ThePartsOfASplitKeepToTheirRanksShareOfThePorts) {
  in_lab([] {
    lab::make_two_hosts(0, 1500);
    const auto errors =
        lab::errors_on({"h0", "h0", "h0", "h0", "h1", "h1", "h1", "h1"}, {.ports = "50000-50127"},
                       [](const Comm& comm) { sum_exactly(comm.split(comm.rank() % 4), 1000); });
    EXPECT_THAT(errors, Each(""));
  });
}

TEST(Links, RanksOfAHostSumThroughSharedMemoryFirst) {
  in_lab([] {
    lab::make_two_hosts(0, 9000);
    const auto errors =
        lab::errors_on({"h0", "h0", "h0", "h1", "h1", "h1"}, {}, [](const Comm& comm) {
          sum_exactly(comm, 300'000);
          // Each carries a third across, to one rank. Besides that there are only labels.
          const auto received =
              static_cast<double>(on_plane(comm, 0, &sennit_path::bytes_received));
          EXPECT_NEAR(received, 8 * 100'000, 2000);
          sum_exactly(comm.split(comm.rank() % 2), 50'001);
          sum_exactly(comm.split(comm.rank() / 3), 50'001);
        });
    EXPECT_THAT(errors, Each(""));
    EXPECT_THAT(lab::errors_on({"h0", "h1"}, {.transport = "shm"}, [](auto&) {}),
                Each(HasSubstr("cannot share memory")));
  });
}

/// Leaves 1 and 2 and spines a and b. A router knows only uSIDs: it takes its own off the front
/// and looks the next one up. No one has a route to the other leaf's host.
constexpr const char* kUsidFabric = R"(
  net=fcbb:bb00
  for router in 1 2 a b; do
    ip netns add r$router
    ip netns exec r$router sh -c 'echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
                                  echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
    ip netns exec r$router nft 'add table ip6 usid
                                add chain ip6 usid shift { type nat hook prerouting priority -100; }'
  done
  shift_at() { ip netns exec r$1 nft add rule ip6 usid shift dnat to ip6 daddr map "{ $2 : $3 }"; }
  plug() {
    ip -n $1 -batch - <<END
      address add $3/64 dev $2 nodad
      link set $2 up
      route add $4 via $5
END
  }
  for leaf in 1 2; do
    host=h$((leaf - 1)) far=$((3 - leaf))
    ip link add nic netns $host type veth peer name below netns r$leaf
    plug $host nic fd01:$leaf::2 $net::/32 fd01:$leaf::1
    plug r$leaf below fd01:$leaf::1 $net:f000::/48 fd01:$leaf::2
    shift_at $leaf $net:$leaf:f000:: fd01:$leaf::2
    for spine in a b; do
      ip link add to$spine netns r$leaf type veth peer name to$leaf netns r$spine
      plug r$leaf to$spine fd02:$leaf:$spine::1 $net:$spine::/48 fd02:$leaf:$spine::2
      plug r$spine to$leaf fd02:$leaf:$spine::2 $net:$leaf::/48 fd02:$leaf:$spine::1
      shift_at $leaf $net:$leaf:$spine:$far:f000:: $net:$spine:$far:f000::
      shift_at $spine $net:$spine:$far:f000:: $net:$far:f000::
    done
  done)";

TEST(Links, AFabricForwardsByUsidAloneAndLosesASpine) {
  const ScratchFolder folder;
  const std::string map = folder.write(
      "fabric.map", "plane fcbb:bb00\nspines a b\nhost fd01:1::2 1 f000\nhost fd01:2::2 2 f000\n");
  in_lab(
      [&] {
        lab::make_two_hosts(0, 1500);
        lab::shell(kUsidFabric);
        lab::await_links();
        on_two_hosts({.interfaces = "nic", .fabric_map = map.c_str()}, [](const Comm& comm) {
          const auto has_arrivals = [](const sennit_path& path) { return path.bytes_received > 0; };
          sum_until(comm, [&] { return std::ranges::all_of(comm.paths(), has_arrivals); });
          sum_through(comm, "ip -n ra link set to1 down; ip -n ra link set to2 down");
          // The paths take the two spines in turn, so every other one is lost.
          const auto half_is_retired = [&](std::size_t first) {
            const std::vector<sennit_path> paths = comm.paths();
            bool holds = true;
            for (std::size_t i = 0; i < paths.size(); ++i)
              holds &= (paths[i].state == SENNIT_PATH_RETIRED) == (i % 2 == first);
            return holds;
          };
          sum_until(comm, [&] { return half_is_retired(0) || half_is_retired(1); });
        });
      },
      "nft 'add table ip6 trial; add chain ip6 trial nat { type nat hook prerouting priority 0; };"
      " add rule ip6 trial nat dnat to ::1'");
}

}  // namespace
}  // namespace sennit::test
