#include "comm/bootstrap/host.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "comm/bootstrap/secrets.h"
#include "comm/failure.h"
#include "comm/udp/interfaces.h"
#include "comm/udp/join.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/version.h"

namespace sennit::comm::bootstrap {
namespace {

/// The members' ranks and tokens follow, in turn.
enum HostWord : std::size_t { kHostNeighbours, kHostSocket, kHostMembers };

JoinInfo own_join_info(Transport transport) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return {fmt::format("{} (layout {})", version(), shm::kLayoutVersion),
          udp::host_identity(),
          name.data(),
          "@sennit-" + random_secret(),
          random_secret(),
          transport};
}

std::vector<JoinInfo> read_infos(const std::vector<std::string>& packed) {
  std::vector<JoinInfo> infos;
  for (const std::string& each : packed) {
    const std::vector<std::string> fields = unpack(each);
    if (fields.size() != 6 || (!infos.empty() && fields[0] != infos[0].version)) {
      throw Failure(SENNIT_MISMATCH,
                    fmt::format("mismatch: rank 0 runs Sennit {}, but rank {} runs {}",
                                infos.empty() ? version() : infos[0].version, infos.size(),
                                fields.empty() ? "something else" : fields[0]));
    }
    infos.push_back({fields[0], fields[1], fields[2], fields[3], fields[4],
                     static_cast<Transport>(to_integer(fields[5]).value_or(0))});
  }
  return infos;
}

/// What rank 0 makes of the first round.
struct HostAssignment {
  explicit HostAssignment(std::vector<JoinInfo> given) : infos(std::move(given)) {
    std::map<std::string_view, std::size_t> filling;
    for (int rank = 0; rank < std::ssize(infos); ++rank) {
      ++neighbours[infos[rank].host];
      std::size_t host = hosts.size();
      if (infos[rank].transport != Transport::kMrc) {
        std::size_t& latest = filling.try_emplace(infos[rank].host, host).first->second;
        if (latest < host && hosts[latest].size() == shm::kMaxRanks) latest = host;
        host = latest;
      }
      if (host == hosts.size()) hosts.emplace_back();
      hosts[host].push_back(rank);
      host_by_rank.push_back(host);
    }
  }

  [[nodiscard]] std::string answer(int rank) const {
    const std::vector<int>& members = hosts[host_by_rank[rank]];
    std::vector<std::string> words = {std::to_string(neighbours.at(infos[rank].host)),
                                      infos[members[0]].socket_name};
    for (const int member : members)
      words.insert(words.end(),
                   {std::to_string(member), rank == members[0] ? infos[member].token : ""});
    return pack(words);
  }

  std::vector<JoinInfo> infos;
  Hosts hosts;
  std::vector<std::size_t> host_by_rank;
  std::map<std::string, int> neighbours;
};

}  // namespace

std::string JoinInfo::write() const {
  return pack(std::array{version, host, host_name, socket_name, token,
                         std::to_string(static_cast<int>(transport))});
}

Rendezvous::Answers assign_hosts(const std::vector<std::string>& infos) {
  const auto assignment = std::make_shared<const HostAssignment>(read_infos(infos));
  if (assignment->hosts.size() > 1 &&
      std::ranges::count(assignment->infos, Transport::kShm, &JoinInfo::transport) > 0) {
    const int other = assignment->hosts[1][0];
    throw InputError(fmt::format(
        "rank 0 (on {}) and rank {} (on {}) cannot share memory, which SENNIT_TRANSPORT=shm needs: "
        "they are on different hosts, in different network namespaces, or set it differently",
        assignment->infos[0].host_name, other, assignment->infos[other].host_name));
  }
  return [assignment](int rank) { return assignment->answer(rank); };
}

SegmentExchange::SegmentExchange(Rendezvous& rendezvous, const Settings& settings)
    : rendezvous_(rendezvous), settings_(settings) {
  const JoinInfo own = own_join_info(settings.transport);
  token_ = own.token;
  listener_ = Socket::listen(Address::resolve(own.socket_name));
  const std::vector<std::string> words = unpack(rendezvous.confer(
      settings.rank, [&] { return own.write(); }, assign_hosts));
  neighbours_ = std::stoi(words.at(kHostNeighbours));
  first_socket_ = words.at(kHostSocket);
  for (std::size_t at = kHostMembers; at + 1 < words.size(); at += 2) {
    members_.push_back(std::stoi(words[at]));
    tokens_.push_back(words[at + 1]);
  }
}

Membership SegmentExchange::join() {
  const auto ranks = static_cast<int>(members_.size());
  const bool first = members_.at(0) == settings_.rank;
  Descriptor file = first ? shm::Segment::create_file(ranks) : fetch();
  if (first) hand_out(file.get());
  listener_ = {};
  auto segment = std::make_shared<shm::Segment>(std::move(file), ranks);
  if (ranks == settings_.size) return {std::move(segment)};

  udp::Joined joined = udp::join(settings_, rendezvous_, {members_[0], neighbours_});
  return {std::move(segment), std::move(joined.hosts), std::move(joined.net), neighbours_};
}

void SegmentExchange::hand_out(int file) {
  std::vector<int> waiting(members_.begin() + 1, members_.end());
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
      return same_secret(token, tokens_[std::ranges::find(members_, rank) - members_.begin()]) &&
             caller.send_file(file);
    });
  }
}

Descriptor SegmentExchange::fetch() const {
  const int owner = members_[0];
  const Deadline deadline = Clock::now() + settings_.timeout;
  Socket first = Socket::connect(Address::resolve(first_socket_), deadline);
  if (first && !first.peer_is_same_user())
    throw InputError(
        fmt::format("rank {} runs as another user, and shares no memory with this one", owner));
  first.send(token_, deadline);
  Descriptor file = first.receive_file(deadline);
  if (file) return file;
  throw Failure(
      SENNIT_PEER_LOST,
      fmt::format("rank {} did not hand over the shared memory{}", owner,
                  settings_.store
                      ? "; it died, or the store holds the keys of an earlier communicator"
                      : ""));
}

int rounds_to_join(bool may_span_hosts) { return 1 + (may_span_hosts ? udp::kJoinRounds : 0); }

Membership join(const Settings& settings) {
  if (settings.size == 1) return {std::make_shared<shm::Segment>(shm::Segment::create_file(1), 1)};
  SignedRendezvous rendezvous = meet(settings);
  return SegmentExchange(rendezvous, settings).join();
}

}  // namespace sennit::comm::bootstrap
