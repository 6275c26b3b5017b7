#include "comm/bootstrap/host.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "comm/bootstrap/secrets.h"
#include "comm/failure.h"
#include "comm/udp/interfaces.h"
#include "comm/udp/join.h"
#include "core/error.h"
#include "core/version.h"

namespace sennit::comm::bootstrap {
namespace {

JoinInfo own_join_info() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return {fmt::format("{} (layout {})", version(), shm::kLayoutVersion), udp::host_identity(),
          name.data(), "@sennit-" + random_secret(), random_secret()};
}

}  // namespace

SegmentExchange::SegmentExchange(Rendezvous& rendezvous, const Settings& settings)
    : rendezvous_(rendezvous), settings_(settings) {
  const JoinInfo own = own_join_info();
  const std::string shares = settings.transport == Transport::kMrc ? "no" : "yes";
  listener_ = Socket::listen(Address::resolve(own.socket_name));
  for (const std::string& packed : rendezvous.all_gather(pack(
           std::array{own.version, own.host, own.host_name, own.socket_name, own.token, shares}))) {
    const std::vector<std::string> fields = unpack(packed);
    if (fields.size() != 6 || fields[0] != own.version) {
      throw Failure(
          SENNIT_MISMATCH,
          fmt::format("mismatch: this rank runs Sennit {}, but rank {} runs {}", own.version,
                      infos_.size(), fields.empty() ? "something else" : fields[0]));
    }
    infos_.push_back({fields[0], fields[1], fields[2], fields[3], fields[4], fields[5] == "yes"});
  }
}

Hosts SegmentExchange::find_hosts() const {
  Hosts hosts;
  std::map<std::string_view, std::size_t> filling;
  for (int rank = 0; rank < settings_.size; ++rank) {
    std::size_t host = hosts.size();
    if (infos_[rank].shares) {
      std::size_t& latest = filling.try_emplace(infos_[rank].host, host).first->second;
      if (latest < host && hosts[latest].size() == shm::kMaxRanks) latest = host;
      host = latest;
    }
    if (host == hosts.size()) hosts.emplace_back();
    hosts[host].push_back(rank);
  }
  return hosts;
}

Membership SegmentExchange::join() {
  Hosts hosts = find_hosts();
  if (hosts.size() > 1 && settings_.transport == Transport::kShm) {
    const int other = hosts[1][0];
    throw InputError(fmt::format(
        "rank 0 (on {}) and rank {} (on {}) cannot share memory, which SENNIT_TRANSPORT=shm needs: "
        "they are on different hosts, in different network namespaces, or set it differently",
        infos_[0].host_name, other, infos_[other].host_name));
  }
  const std::vector<int> own = hosts[host_of(hosts, settings_.rank)];
  const auto ranks = static_cast<int>(own.size());
  const bool first = own[0] == settings_.rank;
  Descriptor file = first ? shm::Segment::create_file(ranks) : fetch(own[0]);
  if (first) hand_out(file.get(), {own.begin() + 1, own.end()});
  auto segment = std::make_shared<shm::Segment>(std::move(file), ranks);
  if (hosts.size() == 1) return {std::move(segment)};

  const auto neighbours =
      static_cast<int>(std::ranges::count(infos_, infos_[settings_.rank].host, &JoinInfo::host));
  return {std::move(segment), std::move(hosts), udp::join(settings_, rendezvous_, neighbours),
          neighbours};
}

void SegmentExchange::hand_out(int file, std::vector<int> waiting) {
  const Deadline deadline = Clock::now() + settings_.timeout;
  while (!waiting.empty()) {
    pollfd incoming = listener_.readable();
    if (Clock::now() > deadline || !await_any({&incoming, 1}, deadline)) {
      throw Failure(
          SENNIT_PEER_LOST,
          fmt::format("{} did not come for the shared memory; all ranks must run as one user",
                      list_ranks(waiting)));
    }
    Socket caller = listener_.accept();
    if (!caller || !caller.peer_is_same_user()) continue;
    const std::string token = caller.receive(deadline).value_or("");
    std::erase_if(waiting, [&](int rank) {
      return same_secret(token, infos_[rank].token) && caller.send_file(file);
    });
  }
}

Descriptor SegmentExchange::fetch(int owner) const {
  const Deadline deadline = Clock::now() + settings_.timeout;
  Socket first = Socket::connect(Address::resolve(infos_[owner].socket_name), deadline);
  if (first && !first.peer_is_same_user())
    throw InputError(
        fmt::format("rank {} runs as another user, and shares no memory with this one", owner));
  first.send(infos_[settings_.rank].token, deadline);
  Descriptor file = first.receive_file(deadline);
  if (file) return file;
  throw Failure(
      SENNIT_PEER_LOST,
      fmt::format("rank {} did not hand over the shared memory{}", owner,
                  settings_.store
                      ? "; it died, or the store holds the keys of an earlier communicator"
                      : ""));
}

Membership join(const Settings& settings) {
  if (settings.size == 1) return {std::make_shared<shm::Segment>(shm::Segment::create_file(1), 1)};
  const std::unique_ptr<Rendezvous> rendezvous = meet(settings);
  SignedRendezvous signed_rendezvous(*rendezvous, settings);
  return SegmentExchange(signed_rendezvous, settings).join();
}

}  // namespace sennit::comm::bootstrap
