// Follows a ring in closed form, since it has n(n - 1) messages.
//
// A chain of them has one message in each step. From a message it goes either on to the next hop,
// which forwards it, or to the next message on the same hop, which queues behind it. The longest
// chain does all its queueing at one hop: its last, or the ring's slowest.

#include <algorithm>

#include "sim/exec/follower/plan_follower.h"

namespace sennit::sim {

class PlanFollower::Laps {
 public:
  /// The hops go round in order. A member's place is that of its hop, counted from the slowest.
  Laps(PlanFollower& follower, std::vector<Hop> hops)
      : follower_(follower), hops_(std::move(hops)), size_(follower.size()) {
    std::ranges::rotate(hops_, std::ranges::max_element(hops_, {}, pace_of));
    starts_.reserve(size_);
    distances_.reserve(size_ + 1);
    distances_.emplace_back();
    for (const Hop& hop : hops_) {
      const ExactTime is_free = follower.estimates() ? follower.ports_[hop.sender].sends_until : 0s;
      starts_.push_back(std::max(follower.members_[hop.from].received, is_free));
      distances_.push_back(distances_.back() + hop.delivery);
    }
  }

  /// The time between a hop's messages when they queue.
  static ExactTime pace_of(const Hop& hop) {
    return std::max(hop.spacing, hop.round_trip() / hop.window);
  }

  void follow(int first_step) {
    // With fewer elements than members there are fewer slices, and a hop may miss one of them.
    const std::int64_t slices = std::min<std::int64_t>(follower_.plan_.spec().elements, size_);
    std::vector<ExactTime> arrivals = by_forwarding(first_step);
    if (slices == size_ || follower_.estimates()) add_queueing(slices - 1, arrivals);
    for (int place = 0; place < size_; ++place) {
      const Hop& hop = hops_[place];
      follower_.occupy(hop, static_cast<double>(slices - 1), starts_[place]);
      const ExactTime arrival = arrivals[(place + 1) % size_];
      if (arrival < 0s) continue;
      follower_.arrive(hop, arrival);
      if (follower_.estimates()) {
        raise_to(follower_.ports_[hop.sender].sends_until, arrival - hop.delivery + hop.sending);
      }
    }
  }

 private:
  /// When the last slice reaches each place if none queues. It is negative where none comes.
  [[nodiscard]] std::vector<ExactTime> by_forwarding(int first_step) const {
    constexpr ExactTime kNone = -ExactTime::max();
    std::vector<ExactTime> leads(size_, kNone);
    collective::Step step;
    for (int place = 0; place < size_; ++place) {
      follower_.plan_.fill_step(hops_[place].from, first_step, step);
      if (!step.sends.empty()) leads[place] = starts_[place] - distances_[place];
    }
    std::vector<ExactTime> arrivals(size_, kNone);
    ExactTime latest = kNone;
    for (int place = 0; place < size_; ++place) {
      arrivals[place] = latest + distances_[place];
      raise_to(latest, leads[place]);
    }
    latest = kNone;
    for (int place = size_ - 1; place >= 0; --place) {
      raise_to(arrivals[place], latest + distances_[size_] + distances_[place]);
      raise_to(latest, leads[place]);
    }
    return arrivals;
  }

  /// Raises the arrivals to those of the chains that queue. Each hop carries `messages`.
  void add_queueing(std::int64_t messages, std::vector<ExactTime>& arrivals) const {
    if (messages == 0) return;
    const auto queue_at = [&](const Hop& hop, std::int64_t steps) {
      return hop.wait_behind(std::min(steps, messages - 1)) + hop.last_of_many();
    };
    const auto reach_slowest = [&](int hops) {
      return hops == 0 ? starts_[0]
                       : starts_[size_ - hops] + distances_[size_] - distances_[size_ - hops];
    };
    // The further a chain goes after the slowest hop, the fewer hops it can take before it.
    const ExactTime pace = pace_of(hops_[0]);
    int best = 0;
    for (int place = size_ - 1; place >= 1; --place) {
      const int spare = size_ - 1 - place;
      if (reach_slowest(spare) - spare * pace > reach_slowest(best) - best * pace) best = spare;
      raise_to(arrivals[place], reach_slowest(best) + queue_at(hops_[0], spare - best) +
                                    distances_[place] - distances_[1]);
    }
    for (int place = 0; place < size_; ++place) {
      raise_to(arrivals[(place + 1) % size_], starts_[place] + queue_at(hops_[place], size_ - 2));
    }
  }

  PlanFollower& follower_;
  std::vector<Hop> hops_;
  int size_;
  std::vector<ExactTime> starts_;     // When each hop's first message may leave.
  std::vector<ExactTime> distances_;  // From place 0 to each place, and back to itself.
};

bool PlanFollower::follow_ring(const collective::Wave& wave) {
  if (wave.depth != size() - 1) return false;
  const std::int64_t slice = std::max<std::int64_t>(plan_.spec().elements / size(), 1);
  std::vector<Hop> hops;
  hops.reserve(size());
  int member = 0;
  do {
    const std::optional<int> next = plan_.successor(member, wave);
    if (!next) return false;
    hops.push_back(hop_of(member, *next, slice));
    member = *next;
  } while (member != 0 && std::ssize(hops) < size());
  if (member != 0 || std::ssize(hops) < size()) return false;

  // A window that fills on a long link does so across both of an all-reduce's waves. The closed
  // form can miss a round trip there, which matters unless the ring has many windowfuls.
  constexpr int kManyWindows = 32;
  const Hop& slowest = *std::ranges::max_element(hops, {}, Laps::pace_of);
  const bool fills_window =
      Laps::pace_of(slowest) >
      std::max(slowest.spacing, std::ranges::min(hops, {}, &Hop::delivery).delivery);
  if (fills_window && 2 * size() > slowest.window && size() / slowest.window < kManyWindows) {
    return false;
  }
  Laps(*this, std::move(hops)).follow(wave.steps.begin);
  return true;
}

}  // namespace sennit::sim
