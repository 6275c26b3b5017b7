#include "comm/udp/liveness_monitor.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/udp/path_discovery.h"

namespace sennit::comm::udp {
namespace {

/// How often the links' own state is read while there is work.
constexpr Duration kLinkInterval = 10ms;
/// Rounds of probes come this often, or less often where there are very many to send.
constexpr Duration kShortestRound = 50ms;
constexpr Duration kTimeForAProbe = 100us;

/// A plane is down once it has missed this many rounds in which other planes were answered.
constexpr int kMaxMisses = 6;
/// A refusal is believed only of a peer that is silent too, since anyone can send one.
constexpr Duration kSilenceAfterRefusal = 150ms;

std::int64_t in_milliseconds(Duration duration) { return duration / 1ms; }

void set_unreachable(Peer& peer, PlaneMask planes) {
  const PlaneMask before = std::exchange(peer.unreachable, planes);
  if (planes == before) return;
  for (int plane = 0; plane < std::ssize(peer.routes); ++plane) {
    if (has_plane(planes, plane) && !has_plane(before, plane)) peer.routes[plane].largest_probe = 0;
  }
  if (peer.connection != nullptr) peer.connection->deny_planes(planes);
}

}  // namespace

LivenessMonitor::LivenessMonitor(Driver& driver, Messenger& messenger, Duration timeout)
    : driver_(driver),
      messenger_(messenger),
      timeout_(timeout),
      round_length_(std::max(kShortestRound, kTimeForAProbe * std::ssize(driver.peers()) *
                                                 std::ssize(driver.planes()))),
      timers_(driver.peers().size()),
      last_round_(driver.now()),
      live_links_(driver.look_at_links()) {
  for (const Peer& peer : driver.peers()) logged_down_ |= peer.unreachable;
}

bool LivenessMonitor::is_usable(int peer, int plane) const {
  return has_plane(live_links_, plane) && !has_plane(driver_.peers()[peer].unreachable, plane);
}

void LivenessMonitor::look(Instant now) {
  read_links();
  if (now - last_round_ >= round_length_) {
    // Time for which this process was itself suspended is not the peer's fault.
    const Duration elapsed = std::min(now - std::exchange(last_round_, now), 2 * round_length_);
    ++round_;
    active_ = false;
    for (int peer = 0; peer < std::ssize(timers_); ++peer) active_ |= attend_to(peer, elapsed);
    give_up_if_hopeless();
  }
  log_changes();
  next_look_ = now + (active_ ? kLinkInterval : kShortestRound);
}

/// A link that is back may not carry packets for a while yet, so it too must answer a probe.
void LivenessMonitor::read_links() {
  const PlaneMask before = std::exchange(live_links_, driver_.look_at_links());
  const auto lost = static_cast<PlaneMask>(before & ~live_links_);
  for (Peer& peer : driver_.peers()) {
    if (peer.is_discovered) set_unreachable(peer, peer.unreachable | lost);
  }
}

/// True if this rank has dealings with the peer.
bool LivenessMonitor::attend_to(int peer, Duration elapsed) {
  Peer& other = driver_.peers()[peer];
  PeerTimers& timers = timers_[peer];
  const bool awaited = messenger_.awaits(peer);
  const bool heard = std::exchange(other.heard, false);
  const bool progressed = std::exchange(other.progressed, false);
  other.refused &= !heard;
  timers.silence = awaited && !heard ? timers.silence + elapsed : Duration::zero();
  timers.wait = awaited && !progressed ? timers.wait + elapsed : Duration::zero();

  const bool active =
      awaited || progressed || messenger_.has_unacked_close(peer) || other.unreachable != 0;
  if (active) {
    judge_planes(peer);
    probe(peer);
  } else {
    timers.misses = {};
  }
  for (Route& route : other.routes) route.answered = false;
  return active;
}

void LivenessMonitor::judge_planes(int peer) {
  Peer& other = driver_.peers()[peer];
  // A peer that answers nowhere is stalled or gone, which says nothing about any one plane.
  if (std::ranges::none_of(other.routes, &Route::answered)) return;
  PlaneMask unreachable = other.unreachable;
  for (int plane = 0; plane < std::ssize(other.routes); ++plane) {
    const Route& route = other.routes[plane];
    const bool was_down = has_plane(other.unreachable, plane);
    std::uint8_t& misses = timers_[peer].misses[plane];
    if (was_down || route.answered) misses = 0;
    if (was_down ? route.largest_probe >= other.config.sizes.payload
                 : !route.answered && ++misses == kMaxMisses) {
      unreachable ^= plane_bit(plane);
    }
  }
  set_unreachable(other, unreachable);
}

void LivenessMonitor::probe(int peer) {
  const Peer& other = driver_.peers()[peer];
  // Only the first path's socket hears refusals, so a silent peer is asked on it every other round.
  const bool silent =
      timers_[peer].silence > Duration::zero() || messenger_.has_unacked_close(peer);
  const std::uint32_t turn = !silent ? round_ : round_ % 2 * (round_ / 2);
  for (int plane = 0; plane < std::ssize(other.routes); ++plane) {
    const Entropy path(plane, turn % static_cast<std::uint32_t>(other.routes[plane].paths.size()));
    // To return, a plane must carry a full packet.
    const Bytes payload = has_plane(other.unreachable, plane) ? other.config.sizes.payload : 0;
    driver_.probe(peer, path, static_cast<std::uint16_t>(payload));
  }
}

void LivenessMonitor::give_up_if_hopeless() {
  const int rank = driver_.rank();
  std::vector<int> awaited;
  bool overdue = false;
  for (int peer = 0; peer < std::ssize(timers_); ++peer) {
    const PeerTimers& timers = timers_[peer];
    if (driver_.peers()[peer].refused && timers.silence >= kSilenceAfterRefusal) {
      return messenger_.fail(
          {SENNIT_PEER_LOST,
           fmt::format("rank {} died while rank {} was waiting for it", peer, rank)});
    }
    if (timers.silence >= longest_silence(timeout_)) {
      return messenger_.fail(
          {SENNIT_TIMED_OUT,
           fmt::format("timed out: rank {} waited {} ms for rank {}, which answers on no plane: {}",
                       rank, in_milliseconds(longest_silence(timeout_)), peer,
                       live_links_ == 0 ? "every link of this host is down"
                                        : "it is stopped, or its host or every path is down")});
    }
    if (timers.wait > Duration::zero()) awaited.push_back(peer);
    overdue |= timers.wait >= timeout_;
  }
  if (!overdue) return;
  messenger_.fail({SENNIT_TIMED_OUT,
                   fmt::format("timed out: rank {} waited {} ms for {}, which is stopped, busy or "
                               "in another call; SENNIT_TIMEOUT sets the limit",
                               rank, in_milliseconds(timeout_), list_ranks(awaited))});
}

void LivenessMonitor::log_changes() {
  const std::span<const Peer> peers = driver_.peers();
  for (int plane = 0; plane < std::ssize(driver_.planes()); ++plane) {
    const auto cut_off = std::ranges::find_if(
        peers, [&](const Peer& peer) { return has_plane(peer.unreachable, plane); });
    const bool down = !has_plane(live_links_, plane) || cut_off != peers.end();
    if (down == has_plane(logged_down_, plane)) continue;
    logged_down_ ^= plane_bit(plane);
    if (!down) {
      log_plane(driver_, plane, "is back");
    } else if (!has_plane(live_links_, plane)) {
      log_plane(driver_, plane, "is down: it has lost its link");
    } else {
      log_plane(driver_, plane,
                fmt::format("is down: rank {} no longer answers on it", cut_off - peers.begin()));
    }
  }
}

}  // namespace sennit::comm::udp
