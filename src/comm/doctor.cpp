#include "comm/doctor.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "comm/bootstrap/pack.h"
#include "comm/udp/join.h"
#include "comm/udp/network.h"
#include "core/error.h"

namespace sennit::comm {
namespace {

using bootstrap::pack;
using bootstrap::unpack;
using Lines = std::vector<std::string>;

/// The ranks have just met, so a peer that is silent for this long cannot be reached.
constexpr std::chrono::milliseconds kLongestProbing = 3s;
constexpr auto kTrialLength = 200ms;
constexpr std::size_t kFirstTrialMessage = 64 << 10;
constexpr std::size_t kLargestTrialMessage = 16 << 20;
constexpr double kNotableLoss = 0.01;

/// One host's part in a diagnosis.
class Examiner {
 public:
  Examiner(udp::Network& network, int rank)
      : network_(network), endpoint_(network.lane(0)), rank_(rank) {}

  /// `usable` are the planes that work as both ends see them.
  void examine(int peer, PlaneMask usable) {
    const std::vector<udp::PlaneReport> reports = endpoint_.report(peer);
    for (int plane = 0; plane < std::ssize(reports); ++plane) {
      const std::string& name = endpoint_.hub().planes()[plane].interface().name;
      const std::string way = fmt::format("from rank {} to rank {} on {}", rank_, peer, name);
      const udp::PlaneReport& report = reports[plane];
      judge(way, report);
      std::string row = fmt::format("{:5}{:7}  {:16}{:>7}", rank_, peer, name,
                                    fmt::format("{}/{}", report.paths_proved, paths()));
      row += has_plane(usable, plane) ? measure(peer, plane, way, report) : "   does not work";
      rows.push_back(row);
    }
  }

  void examine_host() {
    for (int plane = 0; plane < std::ssize(endpoint_.hub().planes()); ++plane) {
      if (has_offloads(plane)) continue;
      const std::string& name = endpoint_.hub().planes()[plane].interface().name;
      advice.push_back(
          fmt::format("rank {}: {} takes no UDP bursts (GSO), so each packet costs more CPU; try "
                      "ethtool -K {} tx on",
                      rank_, name, name));
    }
    if (const Bytes buffer = endpoint_.hub().planes()[0].receive_buffer();
        buffer < udp::kAmpleBuffer)
      advice.push_back(fmt::format("rank {}: {}", rank_, udp::describe_small_buffer(buffer)));
  }

  Lines rows;
  Lines faults;
  Lines advice;

 private:
  [[nodiscard]] int paths() const { return endpoint_.directory().paths; }

  [[nodiscard]] bool has_offloads(int plane) const {
    return endpoint_.locked(
        [&](udp::Session& session) { return session.roster().plane(plane).segments(); });
  }

  /// Keeps what goes to the peer off the other planes.
  void use_only(int peer, int plane) {
    for (int lane = 0; lane < network_.lanes(); ++lane) {
      network_.lane(lane).locked([&](udp::Session& session) {
        session.roster().peer(peer).rested = static_cast<PlaneMask>(~plane_bit(plane));
        session.roster().peer(peer).steer();
      });
    }
  }

  void judge(const std::string& way, const udp::PlaneReport& report) {
    if (!report.shared_link.empty())
      faults.push_back(fmt::format("rank {}: {}", rank_, report.shared_link));
    if (!report.works) return faults.push_back(fmt::format("{}: {}", way, report.cause));
    if (report.paths_proved < paths()) {
      faults.push_back(
          fmt::format("{}: only {} of {} source ports get through; check for a dead link behind "
                      "ECMP, or a firewall's range of ports",
                      way, report.paths_proved, paths()));
    }
    if (report.packet < report.wanted_packet) {
      faults.push_back(
          fmt::format("{}: packets of {} bytes cross, but not of {}; raise the switches' MTU, or "
                      "lower the interfaces'",
                      way, report.packet, report.wanted_packet));
    }
  }

  std::string measure(int peer, int plane, const std::string& way, const udp::PlaneReport& report) {
    use_only(peer, plane);
    const double rate = lasting_rate(peer);
    double packets = 0;
    double losses = 0;
    double round_trip = 0;
    const std::size_t first =
        ((peer - (peer > rank_ ? 1 : 0)) * endpoint_.hub().planes().size() + plane) * paths() *
        network_.lanes();
    for (int index = 0; index < paths() * network_.lanes(); ++index) {
      const sennit_path path = network_.path(first + index);
      if (path.bytes_sent == 0) continue;
      packets += static_cast<double>(path.bytes_sent) / static_cast<double>(path.packet_payload);
      losses += static_cast<double>(path.losses);
      round_trip = std::max(round_trip, path.round_trip_s);
    }
    const double loss = losses / std::max(packets, 1.0);
    if (loss > kNotableLoss) {
      advice.push_back(
          fmt::format("{}: {:.1f}% of packets are lost under load; check the cable, the switches' "
                      "buffers and any policer",
                      way, 100 * loss));
    }
    return fmt::format("{:7}{:>6}{:10.2f} ms{:8.2f} Gb/s{:8.2f}%", report.packet,
                       has_offloads(plane) ? "yes" : "no", 1e3 * round_trip, 8 * rate / 1e9,
                       100 * loss);
  }

  /// Both ends send ever longer messages. Each one's first byte says whether its sender's time is
  /// up. Only the last two count, since short ones pass within a shaper's burst.
  double lasting_rate(int peer) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    Clock::time_point earlier = start;
    std::size_t earlier_size = 0;
    for (std::size_t size = kFirstTrialMessage;; size = std::min(2 * size, kLargestTrialMessage)) {
      sent_.resize(size);
      received_.resize(size);
      const Clock::time_point before = Clock::now();
      sent_[0] = static_cast<std::byte>(size > kFirstTrialMessage && before - start > kTrialLength);
      net::Request request;
      post(network_, {peer, net::kP2p, false, received_}, request);
      post(network_, {peer, net::kP2p, true, sent_}, request);
      network_.wait(request);
      if ((sent_[0] | received_[0]) != std::byte{0}) {
        return static_cast<double>(earlier_size + size) /
               std::chrono::duration<double>(Clock::now() - earlier).count();
      }
      earlier = before;
      earlier_size = size;
    }
  }

  udp::Network& network_;
  udp::Endpoint& endpoint_;
  int rank_;
  std::vector<std::byte> sent_;
  std::vector<std::byte> received_;
};

std::vector<int> first_ranks_of_hosts(const Lines& hosts, bool each_alone) {
  std::vector<int> firsts;
  std::set<std::string_view> seen;
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    if (seen.insert(hosts[rank]).second || each_alone) firsts.push_back(rank);
  }
  return firsts;
}

/// For each of `firsts`, a byte that holds the planes on which this rank reaches it.
std::string probe_hosts(udp::Endpoint& endpoint, const std::vector<int>& firsts,
                        const Settings& settings) {
  std::string reach(firsts.size(), '\0');
  std::vector<int> peers = firsts;
  if (std::erase(peers, settings.rank) == 0) return reach;
  endpoint.connect(peers, std::min(kLongestProbing, settings.timeout / 2));
  for (std::size_t host = 0; host < firsts.size(); ++host) {
    if (firsts[host] == settings.rank) continue;
    const std::vector<udp::PlaneReport> reports = endpoint.report(firsts[host]);
    PlaneMask planes = 0;
    for (int plane = 0; plane < std::ssize(reports); ++plane) {
      if (reports[plane].works) planes |= plane_bit(plane);
    }
    reach[host] = static_cast<char>(planes);
  }
  return reach;
}

}  // namespace

Diagnosis diagnose(const Settings& given) {
  if (given.transport == Transport::kShm)
    throw InputError("the doctor checks the network, which SENNIT_TRANSPORT=shm rules out");
  if (given.size == 1) return {.hosts = 1};
  bootstrap::SignedRendezvous rendezvous = bootstrap::meet(given);
  Settings settings = given;
  // The diagnosis says all that the warnings would.
  if (settings.log_level == LogLevel::kWarn) settings.log_level = LogLevel::kOff;
  const Lines hosts = rendezvous.all_gather(udp::host_identity());
  const bool is_mrc =
      rendezvous.all_gather(settings.transport == Transport::kMrc ? "mrc" : "auto")[0] == "mrc";
  const std::vector<int> firsts = first_ranks_of_hosts(hosts, is_mrc);
  Diagnosis diagnosis{.hosts = static_cast<int>(firsts.size())};
  if (diagnosis.hosts == 1) return diagnosis;

  const std::unique_ptr<udp::Network> network = udp::open_network(
      settings, rendezvous,
      {settings.rank, static_cast<int>(std::ranges::count(hosts, hosts[settings.rank]))});
  const Lines reach = rendezvous.all_gather(probe_hosts(network->lane(0), firsts, settings));
  Examiner examiner(*network, settings.rank);
  if (const auto own = std::ranges::find(firsts, settings.rank) - firsts.begin();
      own < diagnosis.hosts) {
    // In each round every host has one partner, so no trial shares a NIC with another.
    for (int round = 0; round < diagnosis.hosts; ++round) {
      const auto other = (round + diagnosis.hosts - own) % diagnosis.hosts;
      if (other == own) continue;
      examiner.examine(firsts[other], static_cast<PlaneMask>(reach[settings.rank].at(other) &
                                                             reach[firsts[other]].at(own)));
    }
    examiner.examine_host();
  }
  std::ranges::sort(examiner.rows);

  const std::array lists = {&diagnosis.rows, &diagnosis.faults, &diagnosis.advice};
  for (const std::string& packed : rendezvous.all_gather(
           pack(std::array{pack(examiner.rows), pack(examiner.faults), pack(examiner.advice)}))) {
    const Lines parts = unpack(packed);
    for (std::size_t list = 0; list < lists.size(); ++list) {
      for (std::string& line : unpack(parts.at(list))) {
        if (lists[list]->empty() || lists[list]->back() != line)
          lists[list]->push_back(std::move(line));
      }
    }
  }
  return diagnosis;
}

}  // namespace sennit::comm
