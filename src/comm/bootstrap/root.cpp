// The rendezvous at rank 0's socket. Each message is a packed list of strings:
//
//   root:  protocol, challenge
//   client: rank, size, challenge, signature of all of these and the root's challenge
//   root:  "welcome", signature of the client's signature
//
// and then, for each round, a client's value and then "answer" and the root's answer to it. In
// place of any answer the root may send "failed", a status and a message.

#include <list>
#include <thread>

#include <fmt/core.h>
#include <sys/resource.h>

#include "comm/bootstrap/rendezvous.h"
#include "comm/bootstrap/secrets.h"
#include "comm/bootstrap/socket.h"
#include "comm/failure.h"
#include "comm/udp/ip.h"
#include "core/error.h"
#include "core/strings.h"

namespace sennit::comm::bootstrap {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

constexpr std::string_view kProtocol = "sennit-rendezvous-1";

constexpr int kMaxStrayCallers = 256;

std::string failure_notice(const Failure& failure) {
  return pack(Words{"failed", std::to_string(failure.status()), failure.what()});
}

/// The root holds a connection to every rank, which the usual soft limit of 1,024 would not allow.
/// Raises that limit for as long as it lives, if the job needs it.
class RoomForDescriptors {
 public:
  explicit RoomForDescriptors(int ranks) {
    getrlimit(RLIMIT_NOFILE, &before_);
    const auto needed = static_cast<rlim_t>(ranks);
    if (needed >= before_.rlim_max) {
      throw InputError(
          fmt::format("rank 0 needs a descriptor for each of {} ranks while they join, but may "
                      "have only {}; raise ulimit -Hn, or meet in a store",
                      ranks, before_.rlim_max));
    }
    const rlimit raised{std::min(before_.rlim_cur + needed, before_.rlim_max), before_.rlim_max};
    is_raised_ = needed > before_.rlim_cur / 4 && setrlimit(RLIMIT_NOFILE, &raised) == 0;
  }
  RoomForDescriptors(const RoomForDescriptors&) = delete;
  RoomForDescriptors& operator=(const RoomForDescriptors&) = delete;
  ~RoomForDescriptors() {
    if (is_raised_) setrlimit(RLIMIT_NOFILE, &before_);
  }

 private:
  rlimit before_{};
  bool is_raised_ = false;
};

/// Others may know rank 0 by an address that is not its own, as that of a Kubernetes Service, or by
/// a name that is loopback only to itself, as Debian makes a host's own. The token guards the door.
Address listening_place(const Settings& settings, const Address& root) {
  if (settings.token.empty() || root.storage.ss_family == AF_UNIX) return root;
  const std::string host = lower_case(root.text.substr(0, root.text.rfind(':')));
  const bool is_own_name = root.is_local() && !host.starts_with('[') &&
                           !udp::IpAddress::parse(host) &&
                           host.find("localhost") == std::string::npos;
  return is_own_name || !root.is_own() ? root.everywhere() : root;
}

class RendezvousServer final : public Rendezvous {
 public:
  RendezvousServer(const Settings& settings, const Address& address)
      : settings_(settings),
        on_loopback_(address.is_local() && address.storage.ss_family != AF_UNIX),
        room_(settings.size),
        clients_(settings.size) {
    reporting_failure_to_clients([&] { admit_all(Socket::listen(address)); });
  }

  std::string exchange(const std::string& own, const Judge& judge) override {
    const Deadline deadline = Clock::now() + settings_.timeout;
    Words all = {own};
    reporting_failure_to_clients([&] {
      for (int rank = 1; rank < settings_.size; ++rank) {
        std::optional<std::string> value = clients_[rank].receive(deadline);
        if (!clients_[rank])
          throw Failure(SENNIT_PEER_LOST,
                        fmt::format("rank {} left while the ranks were joining", rank));
        if (!value)
          throw Failure(
              SENNIT_TIMED_OUT,
              fmt::format("timed out: rank {} fell silent while the ranks were joining", rank));
        all.push_back(std::move(*value));
      }
    });
    const Answers answers = judge(std::move(all));
    for (int rank = 1; rank < settings_.size; ++rank)
      clients_[rank].send(pack(Words{"answer", answers(rank)}), deadline);
    return answers(0);
  }

 private:
  struct Caller {
    Socket socket;
    std::string challenge;
  };

  template <class Work>
  void reporting_failure_to_clients(Work work) {
    try {
      work();
    } catch (const Failure& failure) {
      for (Socket& client : clients_) client.send(failure_notice(failure), Clock::now());
      for (Caller& caller : callers_) caller.socket.send(failure_notice(failure), Clock::now());
      throw;
    }
  }

  [[nodiscard]] std::vector<int> absent() const {
    std::vector<int> ranks;
    for (int rank = 1; rank < settings_.size; ++rank) {
      if (!clients_[rank]) ranks.push_back(rank);
    }
    return ranks;
  }

  [[nodiscard]] std::string_view likely_cause() const {
    if (saw_wrong_token_) return "; a caller with another SENNIT_TOKEN was refused";
    // A token suggests that there are other hosts.
    if (!on_loopback_ || settings_.token.empty()) return "";
    return "; on rank 0's host that is loopback, which no other host can reach, so set SENNIT_ROOT "
           "to an interface's address";
  }

  /// Polls all pending connections together, so that a silent one delays no rank.
  void admit_all(const Socket& listener) {
    const Deadline deadline = Clock::now() + settings_.timeout;
    while (admitted_ < settings_.size) {
      std::vector<pollfd> watched = {listener.readable()};
      for (const Caller& caller : callers_) watched.push_back(caller.socket.readable());
      if (Clock::now() > deadline || !await_any(watched, deadline)) {
        throw Failure(
            SENNIT_TIMED_OUT,
            fmt::format("timed out: {} did not join at {} within {} ms{}", list_ranks(absent()),
                        settings_.root, settings_.timeout.count(), likely_cause()));
      }
      auto ready = watched.begin();
      for (Caller& caller : callers_) {
        if ((++ready)->revents == 0) continue;
        if (const auto hello = caller.socket.receive(Clock::now()))
          answer(caller, unpack(*hello), deadline);
      }
      callers_.remove_if([](const Caller& caller) { return !caller.socket; });
      for (int count = 0; count < kMaxStrayCallers && admitted_ < settings_.size; ++count) {
        Socket socket = listener.accept();
        if (!socket) break;
        greet(std::move(socket), deadline);
      }
    }
    callers_.clear();
  }

  void greet(Socket socket, Deadline deadline) {
    // A real rank will call again.
    while (std::ssize(callers_) >= settings_.size - admitted_ + kMaxStrayCallers)
      callers_.pop_front();
    Caller& caller = callers_.emplace_back(Caller{std::move(socket), random_secret()});
    caller.socket.send(pack(Words{std::string(kProtocol), caller.challenge}), deadline);
  }

  void answer(Caller& caller, const Words& hello, Deadline deadline) {
    if (hello.size() != 4 ||
        !same_secret(hello[3], sign(settings_.token,
                                    pack(Words{hello[0], hello[1], hello[2], caller.challenge})))) {
      saw_wrong_token_ |= hello.size() == 4;
      caller.socket.send(failure_notice({SENNIT_INVALID_ARGUMENT,
                                         "rank 0 refused this rank: their SENNIT_TOKEN differs"}),
                         Clock::now());
      caller.socket = {};
      return;
    }
    const std::int64_t rank = to_integer(hello[0]).value_or(0);
    if (to_integer(hello[1]) != settings_.size) {
      throw Failure(
          SENNIT_MISMATCH,
          fmt::format(
              "mismatch: ranks disagree on the world size: rank 0 says {}, but rank {} says {}",
              settings_.size, rank, hello[1]));
    }
    if (rank <= 0 || rank >= settings_.size || clients_[rank]) {
      throw Failure(SENNIT_MISMATCH, fmt::format("two processes both claim to be rank {}", rank));
    }
    caller.socket.send(pack(Words{"welcome", sign(settings_.token, hello[3])}), deadline);
    clients_[rank] = std::exchange(caller.socket, {});
    ++admitted_;
  }

  Settings settings_;
  bool on_loopback_;
  RoomForDescriptors room_;
  std::vector<Socket> clients_;
  std::list<Caller> callers_;
  int admitted_ = 1;
  bool saw_wrong_token_ = false;
};

class RendezvousClient final : public Rendezvous {
 public:
  RendezvousClient(Settings settings, const Address& address) : settings_(std::move(settings)) {
    const Deadline deadline = Clock::now() + settings_.timeout;
    const std::chrono::milliseconds longest_pause(std::max(50, settings_.size / 16));
    for (auto pause = 1ms; !try_to_join(address, deadline);
         pause = std::min(2 * pause, longest_pause)) {
      if (Clock::now() >= deadline) {
        throw Failure(SENNIT_TIMED_OUT,
                      fmt::format("timed out: rank 0 did not answer at {} within {} ms",
                                  settings_.root, settings_.timeout.count()));
      }
      std::this_thread::sleep_for(pause);
    }
    root_.trust();
  }

  std::string exchange(const std::string& own, const Judge& /*judge*/) override {
    // The client waits a little longer than the root, whose error names the missing rank.
    const Deadline deadline = Clock::now() + settings_.timeout + 500ms;
    root_.send(own, deadline);
    Words answer = receive_reply(deadline);
    if (answer.size() == 2) return std::move(answer[1]);
    if (root_)
      throw Failure(SENNIT_TIMED_OUT, "timed out: rank 0 fell silent while the ranks were joining");
    throw Failure(SENNIT_PEER_LOST, "rank 0 left while the ranks were joining");
  }

 private:
  Words receive_reply(Deadline deadline) {
    Words words = unpack(root_.receive(deadline).value_or(""));
    if (words.size() != 3 || words[0] != "failed") return words;
    const std::int64_t status = to_integer(words[1]).value_or(0);
    throw Failure(
        status > 0 && status < SENNIT_SYSTEM_ERROR ? static_cast<int>(status) : SENNIT_SYSTEM_ERROR,
        words[2]);
  }

  bool try_to_join(const Address& address, Deadline deadline) {
    root_ = Socket::connect(address, deadline);
    const Words greeting = receive_reply(deadline);
    if (greeting.size() != 2 || greeting[0] != kProtocol) return false;
    Words hello = {std::to_string(settings_.rank), std::to_string(settings_.size), random_secret(),
                   greeting[1]};
    hello[3] = sign(settings_.token, pack(hello));
    root_.send(pack(hello), deadline);
    const Words welcome = receive_reply(deadline);
    if (welcome.size() != 2) return false;
    if (same_secret(welcome[1], sign(settings_.token, hello[3]))) return true;
    throw InputError(
        fmt::format("whatever listens at {} does not know SENNIT_TOKEN", settings_.root));
  }

  Settings settings_;
  Socket root_;
};

}  // namespace

std::unique_ptr<Rendezvous> meet_at_root(const Settings& settings) {
  const Address address = Address::await(settings.root, Clock::now() + settings.timeout,
                                         {settings.rank, settings.log_level});
  if (!address.is_local() && settings.token.empty()) {
    throw InputError(fmt::format(
        "other hosts can reach the root {}: set SENNIT_TOKEN to a secret that every rank shares",
        settings.root));
  }
  if (settings.rank == 0)
    return std::make_unique<RendezvousServer>(settings, listening_place(settings, address));
  return std::make_unique<RendezvousClient>(settings, address);
}

}  // namespace sennit::comm::bootstrap
