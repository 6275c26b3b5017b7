#include "comm/udp/hub.h"

#include <algorithm>
#include <bit>

#include <fmt/core.h>
#include <sys/eventfd.h>

#include "comm/bootstrap/secrets.h"
#include "comm/failure.h"
#include "comm/thread.h"
#include "comm/udp/seal.h"

namespace sennit::comm::udp {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// How long a caller polls before it sleeps: about what waking up would cost.
constexpr auto kSpin = 100us;
/// The progress thread stays away while callers come at least this often.
constexpr auto kHandOver = 1ms;
constexpr auto kLongestSleep = 50ms;

/// Timers wait for the sockets to empty, since what they wait for may be in there; but no longer
/// than this many turns.
constexpr int kMaxTurnsWithoutTimers = 256;

constexpr std::uint32_t kAllQueuePairs = 1 << 24;
/// The lowest queue pairs are reserved.
constexpr std::uint32_t kSmallestRange = 0x100;
constexpr std::size_t kShortestPacket = 12;

/// A shared port stays open when one communicator goes, so this marker and the queue pair take the
/// place of ICMP's "port unreachable". Like that, it is believed only of a peer that is silent.
constexpr std::byte kRefusalMarker{0xF6};
constexpr std::size_t kRefusalSize = 4;

std::uint32_t queue_pair_at(std::span<const std::byte> bytes) {
  return std::to_integer<std::uint32_t>(bytes[0]) << 16 |
         std::to_integer<std::uint32_t>(bytes[1]) << 8 | std::to_integer<std::uint32_t>(bytes[2]);
}

/// A forked child has its parent's hubs, but not their threads.
std::string hub_name(std::span<const Interface> interfaces, const NetworkSettings& settings) {
  std::string name = fmt::format("{} {} {}-{} {}", getpid(), host_identity(), settings.first_port,
                                 settings.last_port, settings.offload);
  for (const Interface& each : interfaces)
    name += fmt::format(" {} {} {}", each.index, each.address.to_string(), each.is_pinned);
  return name;
}

}  // namespace

Hub::Lease::~Lease() {
  const Lock lock = hub_->acquire();
  hub_->leased_.erase(first_qp_);
}

std::shared_ptr<Hub::Lease> Hub::lease(const std::vector<Interface>& interfaces, int paths,
                                       const NetworkSettings& settings, const std::string& job,
                                       std::uint32_t queue_pairs) {
  static std::mutex mutex;
  static std::multimap<std::string, std::weak_ptr<Hub>> hubs;
  const std::string name = hub_name(interfaces, settings);
  const std::lock_guard lock(mutex);
  std::erase_if(hubs, [](const auto& entry) { return entry.second.expired(); });
  for (auto [entry, end] = hubs.equal_range(name); entry != end; ++entry) {
    const std::shared_ptr<Hub> hub = entry->second.lock();
    if (!hub) continue;
    if (const auto first = hub->reserve(job, queue_pairs))
      return std::make_shared<Lease>(hub, *first);
  }

  std::vector<Plane> planes;
  planes.reserve(interfaces.size());
  for (const Interface& each : interfaces) planes.emplace_back(each, interfaces, paths, settings);
  const auto hub = std::make_shared<Hub>(std::move(planes));
  hubs.emplace(name, hub);
  return std::make_shared<Lease>(hub, hub->reserve(job, queue_pairs).value());
}

/// Ranges start at random, so that outsiders and late datagrams seldom hit one.
std::optional<std::uint32_t> Hub::reserve(const std::string& job, std::uint32_t queue_pairs) {
  const Lock lock = acquire();
  if (std::ranges::any_of(leased_, [&](const auto& entry) { return entry.second.job == job; }))
    return std::nullopt;
  const std::uint32_t size = std::bit_ceil(std::max(queue_pairs, kSmallestRange));
  const std::uint32_t start = bootstrap::random_word() / size * size;
  for (std::uint32_t offset = 0; offset < kAllQueuePairs; offset += size) {
    const std::uint32_t first = (start + offset) % kAllQueuePairs;
    const auto above = leased_.lower_bound(first + size);
    if (first == 0 || (above != leased_.begin() && std::prev(above)->second.end > first)) continue;
    leased_.emplace(first, Range{first + size, job});
    return first;
  }
  return std::nullopt;
}

Hub::Hub(std::vector<Plane> planes)
    : planes_(std::move(planes)), alarm_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!alarm_) fail_system_call("make an eventfd");
  progress_ = start_thread([this] { serve(); });
}

Hub::~Hub() {
  Lock lock = acquire();
  closing_ = true;
  wake_sleepers();
  lock.unlock();
  progress_.join();
}

Hub::Lock Hub::acquire() {
  ++contenders_;
  Lock lock(mutex_);
  --contenders_;
  return lock;
}

void Hub::attach(Client& client, std::uint32_t first_qp, std::uint32_t queue_pairs) {
  client.end_qp_ = first_qp + queue_pairs;
  clients_.emplace(first_qp, &client);
  wake(client);
}

void Hub::detach(Client& client) {
  std::erase_if(clients_, [&](const auto& entry) { return entry.second == &client; });
  std::erase(active_, &client);
}

void Hub::wake(Client& client) {
  activate(client);
  wake_sleepers();
}

void Hub::activate(Client& client) {
  if (!std::exchange(client.is_active_, true)) active_.push_back(&client);
}

void Hub::activate_due(Time now) {
  next_due_ = Time::max();
  for (const auto& [first_qp, client] : clients_) {
    if (client->due_ <= now) {
      activate(*client);
    } else {
      next_due_ = std::min(next_due_, client->due_);
    }
  }
}

void Hub::drive_until(Lock& lock, const std::function<bool()>& done) {
  changed_.wait(lock, [&] { return drives_ % 2 == 0 || done(); });
  if (drives_ % 2 != 0) return;
  ++drives_;
  for (Time last_busy = SteadyClock::now();;) {
    const bool busy = take_turn();
    if (done()) break;
    const Time now = SteadyClock::now();
    if (busy) last_busy = now;
    now - last_busy < kSpin ? make_way(lock) : sleep(lock);
  }
  ++drives_;
  changed_.notify_all();
  // The progress thread may have gone to sleep before there were timers to keep.
  wake_sleepers();
}

/// Receives, runs timers and sends, a little of each. False if there was nothing to do.
bool Hub::take_turn() {
  if (std::exchange(alarm_is_ringing_, false)) {
    eventfd_t rings = 0;
    eventfd_read(alarm_.get(), &rings);
  }
  // Read first: a timer that falls due later may be waiting for a packet that came later too.
  const Time start = SteadyClock::now();
  const bool timer_is_due = next_due_ <= start;
  // On one plane, to read the socket is as quick as to ask whether it has anything.
  const bool polls =
      std::exchange(has_slept_, false) || timer_is_due || planes_.size() > 1 || is_blocked();
  bool drained = true;
  bool busy = read_sockets(polls, drained);
  const bool runs_timers = timer_is_due && (drained || ++timers_put_off_ > kMaxTurnsWithoutTimers);
  if (runs_timers) {
    timers_put_off_ = 0;
    activate_due(start);
  }

  // Clients take turns to go first, since the first may fill the sockets.
  if (active_.size() > 1) std::ranges::rotate(active_, active_.begin() + 1);
  std::erase_if(active_, [&](Client* client) {
    const bool sent = client->advance(runs_timers ? start : Time());
    busy |= sent;
    client->due_ = client->next_timeout();
    next_due_ = std::min(next_due_, client->due_);
    client->is_active_ = sent || is_blocked();
    return !client->is_active_;
  });
  changed_.notify_all();
  return busy;
}

bool Hub::read_sockets(bool polls, bool& drained) {
  std::vector<pollfd> sockets;
  if (polls) {
    sockets = awaited_sockets();
    if (poll(sockets.data(), sockets.size(), 0) <= 0) return false;
  }
  bool busy = polls;
  for (int plane = 0; plane < std::ssize(planes_); ++plane) {
    const int events = polls ? sockets[2 * plane].revents : POLLIN;
    if (polls && sockets[2 * plane + 1].revents != 0) planes_[plane].unblock();
    while (const auto refused =
               (events & POLLERR) != 0 ? planes_[plane].poll_refusal() : std::nullopt) {
      for (const auto& [first_qp, client] : clients_) client->handle_refusal(plane, *refused, {});
    }
    if (events == 0) continue;
    for (const Arrival& arrival : inbox_.receive(planes_[plane].listener())) {
      busy = true;
      const Time now = SteadyClock::now();
      std::span<std::byte> left = arrival.bytes;
      do {
        const std::span<std::byte> datagram =
            left.first(std::min(left.size(), arrival.segment_size));
        dispatch(now, plane, arrival, datagram);
        left = left.subspan(datagram.size());
      } while (!left.empty());
    }
    drained &= inbox_.drained();
  }
  return busy;
}

void Hub::dispatch(Time now, int plane, const Arrival& arrival, std::span<std::byte> datagram) {
  if (datagram.size() == kRefusalSize && datagram[0] == kRefusalMarker) {
    for (const auto& [first_qp, client] : clients_)
      client->handle_refusal(plane, arrival.from, queue_pair_at(datagram.subspan(1)));
    return;
  }
  if (datagram.size() < kShortestPacket) {
    ++strays_.garbage;
    return;
  }
  const std::uint32_t queue_pair =
      queue_pair_at(datagram.subspan(SealHeader::read(datagram) ? 1 : 5));
  if (const auto next = clients_.upper_bound(queue_pair); next != clients_.begin()) {
    if (Client& client = *std::prev(next)->second; queue_pair < client.end_qp_) {
      activate(client);
      return client.handle_datagram(now, plane, arrival, datagram);
    }
  }
  // A peer may be quicker to probe than this rank is to attach.
  const auto above = leased_.upper_bound(queue_pair);
  if (above != leased_.begin() && queue_pair < std::prev(above)->second.end) return;
  ++strays_.foreign;
  refuse(plane, arrival.from, queue_pair);
}

void Hub::refuse(int plane, const SocketAddress& sender, std::uint32_t queue_pair) {
  if (planes_[plane].blocked_socket() >= 0) return;
  std::array bytes = {kRefusalMarker, static_cast<std::byte>(queue_pair >> 16),
                      static_cast<std::byte>(queue_pair >> 8), static_cast<std::byte>(queue_pair)};
  iovec part{bytes.data(), bytes.size()};
  Burst burst{0, sender, {&part, 1}};
  planes_[plane].send({&burst, 1});
}

bool Hub::is_blocked() const {
  return std::ranges::any_of(planes_,
                             [](const Plane& plane) { return plane.blocked_socket() >= 0; });
}

std::vector<pollfd> Hub::awaited_sockets() const {
  std::vector<pollfd> sockets;
  sockets.reserve(2 * planes_.size() + 1);
  for (const Plane& plane : planes_) {
    sockets.push_back({plane.listener(), POLLIN, 0});
    sockets.push_back({plane.blocked_socket(), POLLOUT, 0});
  }
  return sockets;
}

void Hub::make_way(Lock& lock) {
  if (contenders_ == 0) return;
  lock.unlock();
  while (contenders_ != 0) std::this_thread::yield();
  lock.lock();
}

void Hub::sleep(Lock& lock) {
  std::vector<pollfd> sockets = awaited_sockets();
  sockets.push_back({alarm_.get(), POLLIN, 0});
  const Time now = SteadyClock::now();
  const timespec limit{0, (std::clamp<Time>(next_due_, now, now + kLongestSleep) - now) / 1ns};
  ++sleepers_;
  lock.unlock();
  ppoll(sockets.data(), sockets.size(), &limit, nullptr);
  lock = acquire();
  --sleepers_;
  has_slept_ = true;
}

void Hub::wake_sleepers() {
  if (sleepers_ > 0 && !std::exchange(alarm_is_ringing_, true)) eventfd_write(alarm_.get(), 1);
}

void Hub::serve() {
  for (std::uint64_t seen = 0; !closing_;) {
    if (const std::uint64_t drives = drives_; drives % 2 != 0 || drives != seen) {
      seen = drives;
      std::this_thread::sleep_for(kHandOver);
      continue;
    }
    Lock lock = acquire();
    while (!closing_ && drives_ == seen) take_turn() ? make_way(lock) : sleep(lock);
  }
}

}  // namespace sennit::comm::udp
