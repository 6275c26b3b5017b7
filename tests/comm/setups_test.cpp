// Hosts that are set up as real ones are, and as a test bench seldom is.

#include <filesystem>

#include <netinet/in.h>
#include <sys/resource.h>

#include "comm/communicator.h"
#include "comm/doctor.h"
#include "comm/lab_checks.h"
#include "comm/memory_store.h"
#include "support/files.h"

namespace sennit::test {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;

const std::string kNeedsConntrack =
    "nft 'add table ip trial; add chain ip trial nat { type nat hook postrouting priority 0; }; "
    "add rule ip trial nat ct state new masquerade'; nft flush ruleset";
const std::string kNeedsBridge = "ip link add trial-bridge type bridge";

/// Hosts h0 and up on one switch, each with eth0 and up in one subnet of each family.
void make_switched_hosts(int hosts, int nics) {
  lab::shell(fmt::format(R"(
    ip link add switch up type bridge
    for host in $(seq 0 {}); do
      ip netns add h$host
      for nic in $(seq 0 {}); do
        ip link add h$host-$nic up master switch type veth peer name eth$nic netns h$host
        ip -n h$host -batch - <<END
          address add 10.0.0.$((10 * nic + host + 1))/24 dev eth$nic
          address add fd00::$((10 * nic + host + 1))/64 dev eth$nic nodad
          link set eth$nic up
          link set lo up
END
      done
    done)",
                         hosts - 1, nics - 1));
  lab::await_links();
  lab::shell("while bridge link | grep -qv 'state forwarding'; do sleep 0.05; done");
}

void filter_input(const std::string& host, const std::string& rules) {
  lab::shell(
      fmt::format("ip netns exec {} nft 'table inet f {{ chain i {{ type filter hook input "
                  "priority 0; {}; }}; }}'",
                  host, rules));
}

std::uint64_t bytes_on(const std::string& link, const std::string& direction) {
  std::ifstream table("/proc/thread-self/net/dev");
  for (std::string word; table >> word && word != link + ":";) continue;
  std::array<std::uint64_t, 9> columns{};
  for (std::uint64_t& column : columns) table >> column;
  return direction == "in" ? columns[0] : columns[8];
}

/// Runs `body` on a thread on each host, with settings as these variables and `config` give them.
std::vector<std::string> errors_with_settings(
    int hosts, Variables variables, sennit_config config,
    const std::function<void(const comm::Settings&)>& body) {
  variables.merge(Variables{
      {"SENNIT_ROOT", "10.0.0.1:29600"}, {"SENNIT_TOKEN", "x"}, {"SENNIT_TIMEOUT", "30s"}});
  std::vector<std::string> errors(hosts);
  std::vector<std::jthread> threads;
  for (config.size = hosts; config.rank < hosts; ++config.rank) {
    threads.emplace_back([&, config] {
      errors[config.rank] =
          outcome_of([&] {
            lab::enter(fmt::format("h{}", config.rank));
            body(comm::resolve_settings(config, [&](const char* name) {
              return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
            }));
          }).second;
    });
  }
  threads.clear();
  return errors;
}

TEST(Setups, StatefulFirewallsPassEveryPathEvenOfALateConnection) {
  in_lab(
      [] {
        make_switched_hosts(4, 1);
        for (const std::string host : {"h0", "h1", "h2", "h3"})
          filter_input(host, "ct state established,related accept; meta l4proto udp drop");
        const auto errors = lab::errors_on({"h0", "h1", "h2", "h3"}, {}, [](const Comm& comm) {
          sum_exactly(comm, 200'000);
          sum_until(
              comm,
              [&] {
                return std::ranges::all_of(
                    comm.paths(), [](const sennit_path& path) { return path.bytes_received > 0; });
              },
              200'000);
        });
        EXPECT_THAT(errors, Each(""));
      },
      kNeedsBridge + "; " + kNeedsConntrack);
}

TEST(Setups, APathThatAnswersNoProbeCarriesNoData) {
  in_lab(
      [] {
        lab::make_two_hosts(0, 1500);
        filter_input("h1", "udp sport 50002 drop");
        on_two_hosts({.ports = "50000-50015"}, [](const Comm& comm) {
          sum_exactly(comm, 200'000);
          EXPECT_EQ(comm.paths()[2].state, SENNIT_PATH_RETIRED);
          EXPECT_EQ(comm.paths()[2].bytes_sent, 0);
        });
      },
      "nft add table inet trial");
}

TEST(Setups, ARankBehindNatJoinsUnlessItsPacketsArePlain) {
  in_lab(
      [] {
        lab::make_two_hosts(0, 1500);
        lab::shell(R"(
      ip netns add guest
      ip link add eth0 netns guest type veth peer name below netns h1
      ip -n h1 address add 172.17.0.1/16 dev below; ip -n h1 link set below up
      ip -n guest address add 172.17.0.2/16 dev eth0; ip -n guest link set eth0 up
      ip -n guest route add default via 172.17.0.1
      ip netns exec h1 sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
      ip netns exec h1 nft 'table ip nat { chain out { type nat hook postrouting priority 100; oifname p0 masquerade; }; }')");
        lab::await_links();
        const auto sum = [](const Comm& comm) { sum_exactly(comm, 200'000); };
        EXPECT_THAT(lab::errors_on({"h0", "guest"}, {}, sum), Each(""));
        EXPECT_THAT(lab::errors_on({"h0", "guest"}, {.timeout_ms = 2400, .encryption = "off"}, sum),
                    Each(HasSubstr("come through NAT, from port")));
      },
      kNeedsConntrack);
}

TEST(Setups, AHostsOwnFirewallIsNamed) {
  in_lab(
      [] {
        lab::make_two_hosts(1, 1500);
        lab::shell(
            "ip netns exec h0 nft 'table inet f { chain o { type filter hook output priority 0; "
            "oifname p1 meta l4proto udp drop; }; }'");
        EXPECT_THAT(
            log_of([] { on_two_hosts({.interfaces = "p0,p1"}, [](const Comm&) {}); }),
            HasSubstr("(p1) does not reach rank 1: this host's firewall forbids sending UDP"));
      },
      "nft add table inet trial");
}

TEST(Setups, WithAStoreTheInterfaceIsOneThatLeadsToTheOthers) {
  in_lab([] {
    lab::shell(R"(for host in 0 1; do
      ip netns add h$host; ip -n h$host link set lo up; ip -n h$host address add 10.9.9.$host/32 dev lo
      ip link add docker0 netns h$host type veth peer name idle netns h$host
      ip -n h$host address add 172.17.0.1/16 dev docker0; ip -n h$host address add 169.254.0.1/16 dev idle
      ip -n h$host link set docker0 up; ip -n h$host link set idle up
    done
    for link in 0 1; do
      ip link add p$link netns h0 type veth peer name p$link netns h1
      for host in 0 1; do ip -n h$host address add 10.0.$link.$((host + 1))/24 dev p$link; ip -n h$host link set p$link up; done
    done)");
    lab::await_links();
    const std::vector<std::pair<Variables, std::string>> cases = {
        {{}, "p0"},
        {{{"MASTER_ADDR", "10.0.1.1"}}, "p1"},
        {{{"GLOO_SOCKET_IFNAME", "p1"}, {"MASTER_ADDR", "10.0.0.1"}}, "p1"},
        {{{"NCCL_SOCKET_IFNAME", "^=p0"}, {"MASTER_ADDR", "10.0.0.1"}}, "p1"},
        {{{"NCCL_SOCKET_IFNAME", "ib"}, {"SENNIT_INTERFACES", "p0"}}, "p0"}};
    for (const auto& each : cases) {
      MemoryStore store;
      const auto errors = errors_with_settings(
          2, each.first, {.store = &store.callbacks}, [&](const auto& settings) {
            const Comm comm(new sennit_comm(settings, comm::bootstrap::join(settings)));
            sum_exactly(comm, 1000);
            EXPECT_EQ(comm.paths()[0].interface_name, each.second);
          });
      EXPECT_THAT(errors, Each(""));
    }
  });
}

TEST(Setups, AllFindsRoutedAddressesAndPassesOverOneThatEveryHostHas) {
  in_lab([] {
    lab::make_two_hosts(0, 1500);
    lab::shell(R"(for host in 0 1; do
      ip link add guests netns h$host type veth peer name idle netns h$host
      ip -n h$host -batch - <<END
        address add 172.18.0.1/16 dev guests
        address flush dev p0
        address add 10.0.0.$((host + 1))/32 dev p0
        route add 10.0.0.$((2 - host)) dev p0
END
    done)");
    on_two_hosts({.interfaces = "all"}, [](const Comm& comm) {
      sum_exactly(comm, 1000);
      EXPECT_STREQ(comm.paths().back().interface_name, "p0");
      EXPECT_EQ(comm.paths().back().plane, 0);
    });
  });
}

TEST(Setups, TwoNicsInOneSubnetAreTwoLinksOrAreRefusedWithWhatMendsIt) {
  in_lab(
      [] {
        make_switched_hosts(2, 2);
        const auto set = [](const std::string& settings) {
          lab::shell(
              fmt::format("for host in h0 h1; do ip netns exec $host sh -c 'cd "
                          "/proc/sys/net/ipv4/conf/all; {}; ip neigh flush all'; done",
                          settings));
        };
        const auto use_both = [](const Comm& comm) {
          const std::array before = {bytes_on("eth1", "in"), bytes_on("eth1", "out")};
          sum_until(comm, [&] {
            return std::min(on_plane(comm, 1, &sennit_path::bytes_received),
                            on_plane(comm, 1, &sennit_path::bytes_sent)) > 1'000'000;
          });
          EXPECT_GT(bytes_on("eth1", "in") - before[0], 900'000);
          EXPECT_GT(bytes_on("eth1", "out") - before[1], 900'000);
        };
        set("echo 1 >rp_filter");
        // ARP mostly gives the first NIC's address for both, but not if the hosts' requests cross.
        lab::shell(R"(
          for host in 0 1; do
            first=$(ip -n h$((1 - host)) -brief link show eth0 | awk '{print $3}')
            ip -n h$host neigh replace 10.0.0.$((12 - host)) dev eth1 lladdr $first nud reachable
          done)");
        EXPECT_THAT(lab::errors_on({"h0", "h1"}, {.interfaces = "eth0,eth1"}, [](auto&) {}),
                    Each(HasSubstr("arp_ignore=1")));
        set("echo 1 >arp_ignore; echo 2 >arp_announce; echo 2 >rp_filter");
        on_two_hosts({.interfaces = "eth0,eth1"}, use_both);
        on_two_hosts({.root = "[fd00::1]:29600", .interfaces = "eth0,eth1"}, use_both);
      },
      kNeedsBridge);
}

TEST(Setups, AKernelThatAnswersGsoWithEinvalGetsSinglePackets) {
  in_lab([] {
    lab::make_two_hosts(0, 1500);
    on_two_hosts({}, [](const Comm& comm) {
      // Linux answers so on a socket that sends no checksums. The others among these ignore it.
      const int yes = 1;
      for (int socket = 0; socket < 256; ++socket)
        setsockopt(socket, SOL_SOCKET, SO_NO_CHECK, &yes, sizeof yes);
      sum_exactly(comm, 200'000);
    });
  });
}

TEST(Setups, TheRootMayBeALateNameAHostsOwnNameOrAServicesAddress) {
  const ScratchFolder folder;
  const std::string names = folder.write("hosts", "127.0.1.1 itself\n");
  const std::string order = folder.write("nsswitch.conf", "hosts: files\n");
  in_lab(
      [&] {
        lab::make_two_hosts(0, 1500);
        lab::shell(fmt::format("mount --bind {} /etc/hosts; mount --bind {} /etc/nsswitch.conf",
                               names, order));
        const auto rank_main = [](int rank, const char* root) {
          const auto outcome = outcome_of([&] {
            lab::enter(fmt::format("h{}", rank));
            sum_exactly(
                Comm({.rank = rank, .size = 2, .root = root, .token = "x", .timeout_ms = 30'000}),
                1000);
          });
          EXPECT_EQ(outcome.second, "") << root;
        };
        for (const char* root : {"late:29600", "itself:29600", "10.0.0.99:29600"}) {
          const std::jthread first(rank_main, 0, root);
          const std::jthread second(rank_main, 1, root[0] == 'l' ? root : "10.0.0.1:29600");
          std::this_thread::sleep_for(std::chrono::milliseconds(50));
          std::ofstream(names, std::ios::app) << "10.0.0.1 late\n";
        }
      },
      "test -f /etc/hosts -a -f /etc/nsswitch.conf");
}

std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST(Setups, TwoHundredGroupsFitIn1024Descriptors) {
  in_lab([] {
    lab::make_two_hosts(0, 1500);
    const rlimit usual{1024, 1024};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    const std::ptrdiff_t before = entries_in("/proc/self/fd");
    // The two ranks share this process, and so its limit.
    on_two_hosts({}, [](const Comm& comm) {
      std::vector<Comm> groups;
      while (groups.size() < 200) groups.push_back(comm.split(0));
      for (const Comm& group : groups) sum_exactly(group, 300);
      EXPECT_EQ(groups.back().paths()[0].source_port, comm.paths()[0].source_port);
    });
    EXPECT_EQ(entries_in("/proc/self/fd"), before);
  });
}

std::vector<comm::Diagnosis> diagnoses_of(int hosts, const Variables& variables) {
  std::vector<comm::Diagnosis> all(hosts);
  EXPECT_THAT(errors_with_settings(hosts, variables, {},
                                   [&](const comm::Settings& settings) {
                                     all[settings.rank] = comm::diagnose(settings);
                                   }),
              Each(""));
  return all;
}

TEST(Doctor, NamesEachPlanesFaultAndMeasuresTheRest) {
  in_lab(
      [] {
        lab::make_two_hosts(2, 9000, "200mbit");
        lab::shell("ip -n h0 link set p1 gso_max_segs 1");  // Or the filter would see whole bursts.
        filter_input("h1", "iifname p1 meta length gt 1500 drop; iifname p2 drop");
        const comm::Diagnosis diagnosis = diagnoses_of(2, {{"SENNIT_INTERFACES", "all"}})[0];
        ASSERT_EQ(diagnosis.rows.size(), 6);
        EXPECT_THAT(diagnosis.rows[0],
                    testing::ContainsRegex("0 +1 +p0 +10/10 +8996 +yes .* 0.[0-3][0-9] Gb/s"));
        EXPECT_THAT(diagnosis.rows[2], testing::ContainsRegex("p2 +0/10 +does not work"));
        EXPECT_THAT(
            diagnosis.faults,
            testing::ElementsAre(
                HasSubstr(
                    "from rank 0 to rank 1 on p1: packets of 1500 bytes cross, but not of 8996"),
                HasSubstr("from rank 0 to rank 1 on p2: UDP port"),
                HasSubstr("from rank 1 to rank 0 on p2: UDP port")));
      },
      "nft add table inet trial; tc qdisc add dev trial root tbf rate 1mbit burst 9k limit 9k");
}

TEST(Doctor, GoesOnPastAPairThatCannotTalk) {
  in_lab(
      [] {
        make_switched_hosts(3, 1);
        filter_input("h2", "ip saddr 10.0.0.2 drop");
        const comm::Diagnosis diagnosis = diagnoses_of(3, {})[2];
        EXPECT_THAT(diagnosis.rows, Contains(HasSubstr("Gb/s")).Times(4));
        EXPECT_THAT(diagnosis.faults, testing::ElementsAre(HasSubstr("from rank 1 to rank 2"),
                                                           HasSubstr("from rank 2 to rank 1")));
      },
      "nft add table inet trial; " + kNeedsBridge);
}

}  // namespace
}  // namespace sennit::test
