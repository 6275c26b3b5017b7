#include "comm/udp/endpoint.h"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include "comm/thread.h"
#include "comm/udp/path_discovery.h"
#include "core/error.h"

namespace sennit::comm::udp {
namespace {

/// How long a caller polls before it sleeps: about what waking up would cost.
constexpr Duration kSpin = 100us;
/// The progress thread stays away while callers come at least this often.
constexpr std::chrono::milliseconds kHandOver = 1ms;
constexpr Duration kLongestSleep = 50ms;
constexpr Duration kDiscoveryRound = 25ms;
/// How long a rank that is leaving waits to hear that its last word arrived.
constexpr Duration kLinger = 1s;
/// The transport counts picoseconds, and can tell none from kNever on.
constexpr Duration kLongestLife = std::chrono::days(52);

Duration within_life(std::chrono::milliseconds timeout) {
  return std::min(timeout, std::chrono::floor<std::chrono::milliseconds>(kLongestLife));
}

}  // namespace

Endpoint::Endpoint(int rank, std::vector<Plane> planes, std::vector<Peer> peers,
                   std::optional<Keyring> keyring, std::chrono::milliseconds timeout)
    : timeout_(within_life(timeout)),
      driver_(rank, std::move(planes), std::move(peers), std::move(keyring)),
      messenger_(driver_),
      alarm_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!alarm_) fail_system_call("make an eventfd");
  progress_ = start_thread([this] { serve(); });
}

Endpoint::~Endpoint() {
  Lock lock = acquire();
  if (liveness_) close_gracefully(lock);
  closing_ = true;
  wake_sleepers();
  lock.unlock();
  progress_.join();
}

void Endpoint::close_gracefully(Lock& lock) {
  drive_until(lock, [&] { return !any_peer([&](int peer) { return messenger_.awaits(peer); }); });
  // A failure on this host must reach the others, or they would only hear that this rank left.
  liveness_->look_soon();
  take_turn();
  failure_hooks_ = {};
  messenger_.say_goodbye();
  const Instant deadline = driver_.now() + kLinger;
  drive_until(lock, [&] {
    return driver_.now() > deadline || !any_peer([&](int peer) {
             return messenger_.has_unacked_close(peer) && !driver_.peers()[peer].refused;
           });
  });
}

bool Endpoint::any_peer(const std::function<bool(int)>& test) {
  for (int peer = 0; peer < std::ssize(driver_.peers()); ++peer) {
    if (test(peer)) return true;
  }
  return false;
}

void Endpoint::discover_paths() {
  Lock lock = acquire();
  PathDiscovery discovery(driver_);
  const Instant deadline = driver_.now() + LivenessMonitor::longest_silence(timeout_);
  do {
    discovery.probe();
    const Instant round_end = driver_.now() + kDiscoveryRound;
    drive_until(lock, [&] { return discovery.all_answered() || driver_.now() > round_end; });
  } while (!discovery.end_round() && driver_.now() < deadline);
  discovery.conclude();
  liveness_.emplace(driver_, messenger_, timeout_);
}

void Endpoint::set_failure_hooks(FailureHooks hooks) {
  const Lock lock = acquire();
  failure_hooks_ = std::move(hooks);
}

void Endpoint::set_timeout(std::chrono::milliseconds timeout) {
  const Lock lock = acquire();
  liveness_->set_timeout(within_life(timeout));
}

bool Endpoint::has_unexpected(int peer) {
  const Lock lock = acquire();
  return messenger_.has_unexpected(peer);
}

void Endpoint::post(std::vector<Message>& messages) {
  const Lock lock = acquire();
  for (Message& message : messages) messenger_.post(std::move(message));
  messages.clear();
  wake_sleepers();
}

void Endpoint::wait(const std::atomic<int>& unfinished) {
  Lock lock = acquire();
  while (true) {
    const Instant pause = on_long_wait_ ? driver_.now() + kLongestSleep : Instant::max();
    drive_until(lock, [&] { return unfinished == 0 || driver_.now() > pause; });
    if (unfinished == 0) break;
    lock.unlock();
    on_long_wait_();
    lock = acquire();
  }
  if (messenger_.failure()) throw Failure(*messenger_.failure());
}

void Endpoint::fail(const Failure& failure) {
  const Lock lock = acquire();
  messenger_.fail(failure);
  // The process may end as soon as its caller hears of this.
  while (driver_.transmit(messenger_)) continue;
  changed_.notify_all();
  wake_sleepers();
}

void Endpoint::throw_if_failed() {
  const Lock lock = acquire();
  if (messenger_.failure()) throw Failure(*messenger_.failure());
}

sennit_counters Endpoint::counters() {
  const Lock lock = acquire();
  sennit_counters counters = driver_.counters();
  counters.paths = (driver_.peers().size() - 1) * driver_.peers()[driver_.rank()].config.paths;
  return counters;
}

sennit_path Endpoint::path(std::size_t index) {
  const Lock lock = acquire();
  const std::size_t on_a_plane = driver_.planes()[0].ports().size();
  const std::size_t to_a_peer = on_a_plane * driver_.planes().size();
  auto peer = static_cast<int>(index / to_a_peer);
  peer += peer >= driver_.rank() ? 1 : 0;
  const Entropy entropy(static_cast<int>(index % to_a_peer / on_a_plane),
                        static_cast<std::uint32_t>(index % on_a_plane));
  Peer& other = driver_.peers()[peer];
  const Plane& plane = driver_.planes()[entropy.plane()];
  const PathRecord& record = other.record_of(entropy);
  const bool retired =
      other.connection != nullptr && other.connection->sender().paths().is_retired(entropy);

  sennit_path path{.struct_size = sizeof path,
                   .peer = peer,
                   .plane = entropy.plane(),
                   .source_port = plane.ports()[entropy.path()],
                   .state = retired ? SENNIT_PATH_RETIRED : SENNIT_PATH_GOOD,
                   .packet_payload = static_cast<std::uint64_t>(other.config.sizes.payload),
                   .bytes_sent = record.bytes_sent,
                   .bytes_received = record.bytes_received,
                   .losses = record.losses,
                   .round_trip_s = to_seconds(record.round_trip)};
  if (!liveness_->is_usable(peer, entropy.plane())) path.state = SENNIT_PATH_DOWN;
  plane.interface().name.copy(path.interface_name, sizeof path.interface_name - 1);
  return path;
}

Endpoint::Lock Endpoint::acquire() {
  ++contenders_;
  Lock lock(mutex_);
  --contenders_;
  return lock;
}

void Endpoint::drive_until(Lock& lock, const std::function<bool()>& done) {
  changed_.wait(lock, [&] { return drives_ % 2 == 0 || done(); });
  if (drives_ % 2 != 0) return;
  ++drives_;
  for (Instant last_busy = driver_.now();;) {
    const bool busy = take_turn();
    if (done()) break;
    if (busy) last_busy = driver_.now();
    driver_.now() - last_busy < kSpin ? make_way(lock) : sleep(lock);
  }
  ++drives_;
  changed_.notify_all();
  // The progress thread may have gone to sleep before there were timers to keep.
  wake_sleepers();
}

/// False if there was nothing to do.
bool Endpoint::take_turn() {
  if (std::exchange(alarm_is_ringing_, false)) {
    eventfd_t rings = 0;
    eventfd_read(alarm_.get(), &rings);
  }
  bool busy = true;
  try {
    busy = driver_.advance(messenger_);
    if (const Instant now = driver_.now(); liveness_ && liveness_->next_look() <= now) {
      busy = true;
      liveness_->look(now);
      if (failure_hooks_.throw_if_failed) failure_hooks_.throw_if_failed();
      if (now.time_since_epoch() > kLongestLife)
        throw std::runtime_error("a communicator between hosts lasts 52 days; make a new one");
    }
  } catch (const Failure& failure) {
    messenger_.fail(failure);
  } catch (const std::exception& error) {
    messenger_.fail(
        {SENNIT_SYSTEM_ERROR, fmt::format("rank {}: {}", driver_.rank(), error.what())});
  }
  if (messenger_.failure() && failure_hooks_.on_failure)
    std::exchange(failure_hooks_, {}).on_failure(*messenger_.failure());
  changed_.notify_all();
  return busy;
}

void Endpoint::make_way(Lock& lock) {
  if (contenders_ == 0) return;
  lock.unlock();
  while (contenders_ != 0) std::this_thread::yield();
  lock.lock();
}

void Endpoint::sleep(Lock& lock) {
  std::vector<pollfd> sockets = driver_.awaited_sockets();
  sockets.push_back({alarm_.get(), POLLIN, 0});
  const Instant now = driver_.now();
  const Instant until = std::min({driver_.next_timeout(), now + kLongestSleep,
                                  liveness_ ? liveness_->next_look() : now + kDiscoveryRound});
  const timespec limit{0, std::max(until - now, Duration::zero()) / 1ns};
  ++sleepers_;
  lock.unlock();
  ppoll(sockets.data(), sockets.size(), &limit, nullptr);
  lock = acquire();
  --sleepers_;
}

void Endpoint::wake_sleepers() {
  if (sleepers_ > 0 && !std::exchange(alarm_is_ringing_, true)) eventfd_write(alarm_.get(), 1);
}

void Endpoint::serve() {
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
