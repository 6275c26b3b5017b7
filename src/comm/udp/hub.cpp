#include "comm/udp/hub.h"

#include <algorithm>
#include <bit>

#include <fmt/core.h>
#include <sys/eventfd.h>

#include "comm/bootstrap/secrets.h"
#include "comm/failure.h"
#include "comm/thread.h"

namespace sennit::comm::udp {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// How long a caller polls before it sleeps: about what waking up would cost.
constexpr auto kSpin = 100us;
/// The progress thread stays away while callers come at least this often.
constexpr auto kHandOver = 1ms;
/// A caller that drives for longer than this is waiting for something slow, and wakes it at the
/// end.
constexpr int kMaxNapsInADrive = 8;
constexpr auto kLongestSleep = 50ms;

/// Timers wait for the sockets to empty, since what they wait for may be in there; but no longer
/// than this many turns.
constexpr int kMaxTurnsWithoutTimers = 256;

constexpr std::uint32_t kAllQueuePairs = 1 << 24;
/// The lowest queue pairs are reserved.
constexpr std::uint32_t kSmallestRange = 0x100;
constexpr std::size_t kShortestPacket = 12;

/// A shared port stays open when one communicator goes, so a datagram with the lease's ticket takes
/// the place of ICMP's "port unreachable". So many ended leases are remembered for that.
constexpr std::size_t kMaxEndedLeases = 1024;
constexpr std::size_t kRefusalSize = kMarkedHeadSize + sizeof(Ticket);

/// Datagrams with the same one of these go to one place, and are read in one way.
std::uint32_t kind_and_destination(std::span<const std::byte> datagram) {
  if (datagram.size() < kShortestPacket) return UINT32_MAX;
  const bool is_packet = datagram[0] <= static_cast<std::byte>(Marker::kSealed);
  return (is_packet ? 0 : std::to_integer<std::uint32_t>(datagram[0]) << 24) |
         destination_qp(datagram);
}

/// A forked child has its parent's hubs, but not their threads.
std::string hub_name(std::span<const Interface> interfaces, const NetworkSettings& settings,
                     int lane) {
  std::string name =
      fmt::format("{} {} {}-{} {} {}/{}", getpid(), host_identity(), settings.first_port,
                  settings.last_port, settings.offload, lane, settings.threads);
  for (const Interface& each : interfaces)
    name += fmt::format(" {} {} {}", each.index, each.address.to_string(), each.is_pinned);
  return name;
}

}  // namespace

Hub::Lease::~Lease() {
  const Lock lock = hub_->acquire();
  hub_->end_lease(first_qp_, ticket_);
}

std::shared_ptr<Hub::Lease> Hub::lease(const std::vector<Interface>& interfaces, int paths,
                                       const NetworkSettings& settings, const std::string& job,
                                       int lane, std::uint32_t queue_pairs) {
  static std::mutex mutex;
  static std::multimap<std::string, std::weak_ptr<Hub>> hubs;
  const std::string name = hub_name(interfaces, settings, lane);
  const std::lock_guard lock(mutex);
  std::erase_if(hubs, [](const auto& entry) { return entry.second.expired(); });
  for (auto [entry, end] = hubs.equal_range(name); entry != end; ++entry) {
    const std::shared_ptr<Hub> hub = entry->second.lock();
    if (!hub) continue;
    if (const auto first = hub->reserve(job, queue_pairs))
      return std::make_shared<Lease>(hub, *first);
  }

  std::deque<SocketPlane> planes;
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
  // Ended leases make room for the next time.
  for (const std::uint32_t first : std::exchange(ended_, {})) leased_.erase(first);
  return std::nullopt;
}

void Hub::end_lease(std::uint32_t first_qp, const Ticket& ticket) {
  Range& range = leased_.at(first_qp);
  range = {range.end, {}, ticket};
  ended_.push_back(first_qp);
  if (ended_.size() <= kMaxEndedLeases) return;
  leased_.erase(ended_.front());
  ended_.pop_front();
}

Hub::Hub(std::deque<SocketPlane> planes)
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

void Hub::drive_once() {
  if (drives_ % 2 == 0) {
    drives_ += 2;
    take_turn();
  }
  wake_sleepers();
}

void Hub::drive_until(Lock& lock, const std::function<bool()>& done) {
  if (drives_ % 2 != 0) {
    wake_sleepers();
    changed_.wait(lock, [&] { return drives_ % 2 == 0 || done(); });
  }
  if (drives_ % 2 != 0 || (active_.empty() && done())) return;
  ++drives_;
  Time last_busy = SteadyClock::now();
  // What the caller has posted goes before anything is read, since a peer may be waiting for it.
  advance_clients(last_busy, {});
  while (!done()) {
    const bool busy = take_turn();
    if (done()) break;
    const Time now = SteadyClock::now();
    if (busy) last_busy = now;
    now - last_busy < kSpin ? make_way(lock) : sleep(lock, done);
  }
  ++drives_;
  changed_.notify_all();
  drive_ended_.notify_one();
  // The progress thread may have gone to sleep before there were timers to keep.
  wake_sleepers();
}

/// Receives, runs timers and sends, a little of each. False if there was nothing to do.
bool Hub::take_turn() {
  if (alarm_is_ringing_ && alarm_is_ringing_.exchange(false)) {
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
  const bool has_read = read_sockets(polls, drained);
  const bool runs_timers = timer_is_due && (drained || ++timers_put_off_ > kMaxTurnsWithoutTimers);
  if (runs_timers) {
    timers_put_off_ = 0;
    activate_due(start);
  }
  const bool has_sent =
      advance_clients(has_read ? SteadyClock::now() : start, runs_timers ? start : Time());
  changed_.notify_all();
  return has_read || has_sent;
}

bool Hub::advance_clients(Time now, Time timers_until) {
  bool busy = false;
  // Clients take turns to go first, since the first may fill the sockets.
  if (active_.size() > 1) std::ranges::rotate(active_, active_.begin() + 1);
  std::erase_if(active_, [&](Client* client) {
    const bool sent = client->advance(now, timers_until);
    busy |= sent;
    client->due_ = client->next_timeout();
    next_due_ = std::min(next_due_, client->due_);
    client->is_active_ = sent || is_blocked();
    return !client->is_active_;
  });
  return busy;
}

bool Hub::read_sockets(bool polls, bool& drained) {
  if (polls) {
    list_awaited(polled_);
    if (poll(polled_.data(), polled_.size(), 0) <= 0) return false;
  }
  bool busy = polls;
  for (int plane = 0; plane < std::ssize(planes_); ++plane) {
    const int events = polls ? polled_[2 * plane].revents : POLLIN;
    if (polls && polled_[2 * plane + 1].revents != 0) planes_[plane].unblock();
    while (const auto refused =
               (events & POLLERR) != 0 ? planes_[plane].poll_refusal() : std::nullopt) {
      for (const auto& [first_qp, client] : clients_) client->handle_refusal(plane, *refused);
    }
    if (events == 0) continue;
    for (const Arrival& arrival : inbox_.receive(planes_[plane].listener())) {
      busy = true;
      sort_out(SteadyClock::now(), plane, arrival);
    }
    drained &= inbox_.drained();
  }
  return busy;
}

/// GRO joins datagrams by their flow alone, so one arrival may hold some for each of many clients.
void Hub::sort_out(Time now, int plane, const Arrival& arrival) {
  Arrival run = arrival;
  std::size_t end = 0;
  do {
    const std::size_t start = end;
    const std::uint32_t kind = kind_and_destination(arrival.datagram_at(start));
    do {
      end += arrival.datagram_at(end).size();
    } while (kind < kAllQueuePairs && end < arrival.bytes.size() &&
             kind_and_destination(arrival.datagram_at(end)) == kind);
    run.bytes = arrival.bytes.subspan(start, end - start);
    dispatch(now, plane, run);
  } while (end < arrival.bytes.size());
}

void Hub::dispatch(Time now, int plane, const Arrival& arrival) {
  const std::span<const std::byte> bytes = arrival.datagram_at(0);
  if (bytes.size() < kShortestPacket) {
    ++strays_.garbage;
    return;
  }
  if (has_marker(bytes, Marker::kRefusal)) {
    if (bytes.size() != kRefusalSize) return static_cast<void>(++strays_.garbage);
    Ticket ticket;
    std::ranges::copy(bytes.last(ticket.size()), ticket.begin());
    const Ticket identity = digest_of(ticket);
    for (const auto& [first_qp, client] : clients_) client->handle_closure(identity);
    return;
  }
  const std::uint32_t queue_pair = destination_qp(bytes);
  if (const auto next = clients_.upper_bound(queue_pair); next != clients_.begin()) {
    if (Client& client = *std::prev(next)->second; queue_pair < client.end_qp_) {
      activate(client);
      return client.handle_arrival(now, plane, arrival);
    }
  }
  const auto above = leased_.upper_bound(queue_pair);
  const Range* range = above != leased_.begin() && queue_pair < std::prev(above)->second.end
                           ? &std::prev(above)->second
                           : nullptr;
  // A peer may be quicker to probe than this rank is to attach.
  if (range != nullptr && !range->ticket) return;
  strays_.foreign += ceil_div(arrival.bytes.size(), arrival.segment_size);
  // The answer is no longer than the question, so it cannot be used to flood a third party.
  if (range != nullptr && bytes.size() >= kRefusalSize)
    planes_[plane].try_to_send(arrival.from, Marker::kRefusal, queue_pair, *range->ticket);
}

bool Hub::is_blocked() const { return std::ranges::any_of(planes_, &Plane::is_blocked); }

void Hub::list_awaited(std::vector<pollfd>& sockets) const {
  sockets.clear();
  for (const SocketPlane& plane : planes_) {
    sockets.push_back({plane.listener(), POLLIN, 0});
    sockets.push_back({plane.blocked_socket(), POLLOUT, 0});
  }
}

void Hub::make_way(Lock& lock) {
  if (contenders_ == 0) return;
  lock.unlock();
  while (contenders_ != 0) std::this_thread::yield();
  lock.lock();
}

void Hub::sleep(Lock& lock, const std::function<bool()>& done) {
  std::vector<pollfd> sockets;
  list_awaited(sockets);
  sockets.push_back({alarm_.get(), POLLIN, 0});
  const Time now = SteadyClock::now();
  const timespec limit{0, (std::clamp<Time>(next_due_, now, now + kLongestSleep) - now) / 1ns};
  ++sleepers_;
  // Another lane may have finished the work just before it could see that anyone sleeps.
  if (!done()) {
    lock.unlock();
    ppoll(sockets.data(), sockets.size(), &limit, nullptr);
    lock = acquire();
  }
  --sleepers_;
  if (sockets.back().revents != 0) alarm_is_ringing_ = true;
  has_slept_ = true;
}

void Hub::wake_sleepers() {
  if (sleepers_ > 0 && !alarm_is_ringing_.exchange(true)) eventfd_write(alarm_.get(), 1);
}

void Hub::serve() {
  int naps_in_one_drive = 0;
  for (std::uint64_t seen = 0; !closing_;) {
    const std::uint64_t drives = drives_;
    naps_in_one_drive = std::exchange(seen, drives) == drives ? naps_in_one_drive + 1 : 0;
    if (naps_in_one_drive == 0 || (drives % 2 != 0 && naps_in_one_drive < kMaxNapsInADrive)) {
      std::this_thread::sleep_for(kHandOver);
      continue;
    }
    Lock lock = acquire();
    drive_ended_.wait(lock, [&] { return drives_ % 2 == 0; });
    const std::function<bool()> done = [&] { return closing_ || drives_ != seen; };
    while (!done()) take_turn() ? make_way(lock) : sleep(lock, done);
  }
}

}  // namespace sennit::comm::udp
