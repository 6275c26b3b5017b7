#include "sim/flow/fair_share.h"

#include <cmath>
#include <utility>

#include "core/prefetch.h"

namespace sennit::sim::flow {
namespace {

/// Rates this close count as equal, so that a change stops spreading.
constexpr double kTolerance = 1e-6;

/// A link with more flows than this is crowded: visiting them all at every change costs too much.
constexpr std::size_t kCrowd = 64;

/// A relative error, in a link's load or in a rate, that is not worth the time to avoid.
constexpr double kSlightShare = 1e-3;

}  // namespace

bool FairShare::Link::is_full() const { return used >= capacity * (1 - kTolerance); }

bool FairShare::Link::overflows() const { return used > capacity * (1 + kTolerance); }

bool FairShare::Link::is_shared() const { return rising > 1 || members.size() > kCrowd; }

bool FairShare::Link::has_negligible_room() const {
  const double left = capacity - used - rising_weight * held_rate;
  return held > 0 && rising > 0 && left <= capacity * kTolerance &&
         left > rising_weight * held_rate * kSlightShare;
}

double FairShare::Link::min_level() const {
  const double room = capacity - used;
  const double if_none_gave_way = rising > 0 ? room / rising_weight : 0;
  if (held == 0) return if_none_gave_way;
  if (has_negligible_room()) return held_rate;
  const double if_held_gave_way = (room + held_weight * held_rate) / (rising_weight + held_weight);
  return std::max(if_none_gave_way, if_held_gave_way * (1 - kTolerance));
}

void FairShare::hold(FlowState& flow, Use bottleneck) {
  Link& link = links_[bottleneck.link];
  flow.bottleneck = bottleneck.link;
  flow.weight_at_bottleneck = bottleneck.weight;
  link.held_rate = link.held++ == 0 ? flow.rate : std::min(link.held_rate, flow.rate);
  link.held_weight += bottleneck.weight;
}

void FairShare::unhold(FlowState& flow) {
  if (flow.bottleneck == kNoLink) return;
  Link& link = links_[std::exchange(flow.bottleneck, kNoLink)];
  link.held_weight = --link.held == 0 ? 0 : link.held_weight - flow.weight_at_bottleneck;
}

void FairShare::set_capacity(LinkId link, double capacity) {
  Link& changed = links_[link];
  if (std::abs(capacity - changed.capacity) <= capacity * kTolerance) return;
  changed.capacity = capacity;
  if (changed.held > 0 || changed.used > capacity) loosen(link);
}

/// A wave's links do not fit in the cache, and each one's members are behind a pointer.
void FairShare::prefetch_links(std::span<const Use> uses, std::size_t place,
                               bool with_members) const {
  constexpr std::size_t kUsesAhead = 8;
  if (place + 2 * kUsesAhead >= uses.size()) return;
  prefetch(&links_[uses[place + 2 * kUsesAhead].link]);
  if (with_members) prefetch(links_[uses[place + kUsesAhead].link].members.data());
}

FlowId FairShare::add(std::span<const Use> uses, double limit) {
  const FlowId id = flows_.take();
  FlowState& flow = flows_[id];
  flow.uses = uses;
  flow.limit = limit;
  flow.state = State::kArriving;
  arrivals_.push_back(id);
  return id;
}

/// Flows come and go in small batches, and each of their links is a miss in the cache. Those are
/// far cheaper side by side than in turn.
void FairShare::fetch(std::span<const FlowId> ids) const {
  constexpr std::size_t kFewUses = 16;
  for (const FlowId id : ids) prefetch(&flows_[id]);
  for (const FlowId id : ids) {
    prefetch(flows_[id].uses.data());
    prefetch(flows_[id].places.data());
  }
  const auto visit_links = [&](auto visit) {
    for (const FlowId id : ids) {
      const std::span<const Use> uses = flows_[id].uses;
      for (const Use& use : uses.first(std::min(uses.size(), kFewUses))) visit(links_[use.link]);
    }
  };
  visit_links([](const Link& link) { prefetch(&link); });
  visit_links([](const Link& link) { prefetch(link.members.data()); });
}

void FairShare::enter(FlowId id) {
  FlowState& flow = flows_[id];
  flow.places.resize(flow.uses.size());
  for (std::uint32_t use = 0; use < flow.uses.size(); ++use) {
    prefetch_links(flow.uses, use, true);
    std::vector<Member>& members = links_[flow.uses[use].link].members;
    flow.places[use] = static_cast<std::uint32_t>(members.size());
    members.push_back({id, use});
  }
}

void FairShare::remove(FlowId id) {
  FlowState& flow = flows_[id];
  unhold(flow);
  const double rate = std::exchange(flow.rate, 0);
  for (std::size_t use = 0; flow.state != State::kArriving && use < flow.uses.size(); ++use) {
    prefetch_links(flow.uses, use, true);
    const auto [link_id, weight] = flow.uses[use];
    Link& link = links_[link_id];
    const Member moved = link.members[flow.places[use]] = link.members.back();
    if (moved.flow != id) flows_[moved.flow].places[moved.use] = flow.places[use];
    link.members.pop_back();
    // Resetting an empty link keeps rounding errors from accumulating.
    link.used = link.members.empty() ? 0 : link.used - weight * rate;
    if (link.held == 0) continue;
    if (link.held <= kCrowd) {
      loosen(link_id);
    } else if (link.slack < Slack::kWithheld) {
      const bool is_slight = link.used > link.capacity * (1 - kSlightShare);
      link.slack = is_slight ? Slack::kSlight : Slack::kWithheld;
      if (!is_slight) withheld_.push_back(link_id);
    }
  }
  flow.state = State::kAbsent;
  flow.uses = {};
  flows_.give_back(id);
}

void FairShare::release() {
  for (const LinkId id : withheld_) loosen(id);
  withheld_.clear();
}

void FairShare::loosen(LinkId id) {
  if (std::exchange(links_[id].slack, Slack::kDue) != Slack::kDue) loose_.push_back(id);
}

void FairShare::solve(std::vector<FlowId>& solved) {
  level_ = 0;
  for (const LinkId id : loose_) {
    links_[id].slack = Slack::kNone;
    if (links_[id].overflows()) schedule_fill(id, 0);
    schedule_unfreeze(id);
  }
  loose_.clear();
  for (std::size_t place = 0; place < arrivals_.size(); ++place) {
    if (place % kBatch == 0) {
      fetch(std::span(arrivals_).subspan(place, std::min(kBatch, arrivals_.size() - place)));
    }
    // A flow that was removed may have passed its number to a new one.
    const FlowId id = arrivals_[place];
    if (flows_[id].state != State::kArriving) continue;
    enter(id);
    const bool is_alone = settles_alone(id);
    flows_[id].state = is_alone ? State::kSettled : State::kRising;
    (is_alone ? solved : raised_).push_back(id);
  }
  arrivals_.clear();
  raise(raised_);
  raised_.clear();

  while (!events_.empty()) {
    std::ranges::pop_heap(events_, std::greater<>());
    const LevelEvent lowest = events_.back();
    events_.pop_back();
    level_ = std::max(level_, lowest.level);
    handle_event(lowest);
  }
  for (const FlowId id : frozen_) flows_[id].state = State::kSettled;
  solved.insert(solved.end(), frozen_.begin(), frozen_.end());
  frozen_.clear();
}

/// This is the fast path: a flow whose links have room for its top rate changes no other flow.
bool FairShare::settles_alone(FlowId id) {
  FlowState& flow = flows_[id];
  double rate = flow.limit;
  double room = kUnlimited;
  Use narrowest{kNoLink, 0};
  for (const auto [link, weight] : flow.uses) {
    const Link& state = links_[link];
    if (state.held > 0) return false;
    room = std::min(room, (state.capacity - state.used) / weight);
    if (state.capacity / weight < rate) {
      rate = state.capacity / weight;
      narrowest = {link, weight};
    }
  }
  if (room < rate * (1 - kTolerance)) return false;
  flow.rate = rate;
  for (const auto [link, weight] : flow.uses) links_[link].used += weight * rate;
  if (narrowest.link != kNoLink) hold(flow, narrowest);
  return true;
}

void FairShare::push_event(const LevelEvent& event) {
  events_.push_back(event);
  std::ranges::push_heap(events_, std::greater<>());
}

void FairShare::schedule_fill(LinkId id, double level) {
  level = std::max(level, level_);
  if (level >= links_[id].fill_event_level) return;
  links_[id].fill_event_level = level;
  push_event({level, id, 0, LevelEvent::Kind::kLinkFills});
}

void FairShare::schedule_unfreeze(LinkId id) {
  Link& link = links_[id];
  if (link.held == 0 || std::exchange(link.slack, Slack::kDue) == Slack::kDue) return;
  push_event({link.held_rate, id, 0, LevelEvent::Kind::kLinkUnfreezes});
}

/// Most of a wave's links have no other rising flow, and only the lowest of those can stop it.
void FairShare::schedule_stop(FlowId id) {
  LevelEvent lowest{flows_[id].limit, kNoLink, id, LevelEvent::Kind::kFlowStops};
  for (const Use& use : flows_[id].uses) {
    const Link& link = links_[use.link];
    if (link.is_shared() || link.min_level() > lowest.level) continue;
    const LevelEvent next{filling_level(link), use.link, id, LevelEvent::Kind::kFlowStops};
    if (lowest > next) lowest = next;
  }
  if (lowest.level < kUnlimited) push_event(lowest);
}

/// Returns the level at which the link fills, if its faster flows slow down to that level.
double FairShare::filling_level(const Link& link) const {
  double level = std::max(link.min_level(), level_);
  if (link.members.size() == link.rising || link.has_negligible_room()) return level;
  // This is water-filling. Flows that are faster than the level share the room with the rising
  // ones. A flow that the new level passes keeps its own rate, so the level is computed again.
  for (;;) {
    double room = link.capacity - link.used;
    double weights = link.rising_weight;
    double slowest = kUnlimited;
    for (const auto [id, use] : link.members) {
      const FlowState& flow = flows_[id];
      if (flow.rate <= level * (1 + kTolerance)) continue;
      room += flow.uses[use].weight * flow.rate;
      weights += flow.uses[use].weight;
      slowest = std::min(slowest, flow.rate);
    }
    if (weights == 0) return level;
    level = std::max(level, room / weights);
    if (slowest > level * (1 + kTolerance)) return level;
  }
}

/// Unfreezes the flows. Their rates rise with the level until they reach a limit or fill a link.
void FairShare::raise(std::span<const FlowId> ids) {
  for (const FlowId id : ids) {
    FlowState& flow = flows_[id];
    unhold(flow);
    const double rate = std::exchange(flow.rate, 0);
    flow.state = State::kRising;
    for (std::size_t use = 0; use < flow.uses.size(); ++use) {
      prefetch_links(flow.uses, use, false);
      const auto [link_id, weight] = flow.uses[use];
      Link& link = links_[link_id];
      link.used -= weight * rate;
      link.rising_weight += weight;
      // The link may now fill at a lower level than its scheduled event.
      const bool was_scheduled = std::exchange(link.fill_event_level, kUnlimited) < kUnlimited;
      ++link.rising;
      // A third rising flow finds the link already listed or scheduled.
      if (was_scheduled || (link.rising <= 2 && link.is_shared())) shared_.push_back(link_id);
      // Otherwise it would take the capacity that is being withheld from the other flows.
      if (link.slack != Slack::kNone) schedule_unfreeze(link_id);
    }
  }
  for (const LinkId id : shared_) schedule_fill(id, links_[id].min_level());
  shared_.clear();
  for (const FlowId id : ids) schedule_stop(id);
}

void FairShare::freeze(FlowId id, LinkId bottleneck) {
  FlowState& flow = flows_[id];
  const bool was_rising = std::exchange(flow.state, State::kFrozen) == State::kRising;
  const double change = level_ - std::exchange(flow.rate, level_);
  frozen_.push_back(id);
  unhold(flow);
  for (std::size_t use = 0; use < flow.uses.size(); ++use) {
    prefetch_links(flow.uses, use, false);
    const auto [link_id, weight] = flow.uses[use];
    Link& link = links_[link_id];
    link.used += weight * change;
    if (link_id == bottleneck) hold(flow, {link_id, weight});
    if (was_rising) {
      link.rising_weight = --link.rising == 0 ? 0 : link.rising_weight - weight;
      if (link.overflows() && link.fill_event_level == kUnlimited) {
        schedule_fill(link_id, link_id == bottleneck ? level_ : link.min_level());
      }
    } else if (link_id != bottleneck) {
      schedule_unfreeze(link_id);
    }
  }
}

void FairShare::unfreeze(LinkId id) {
  Link& link = links_[id];
  link.slack = Slack::kNone;
  if (link.used + link.rising_weight * level_ >= link.capacity * (1 - kTolerance)) return;
  for (const Member& member : link.members) {
    const FlowState& flow = flows_[member.flow];
    if (flow.state == State::kSettled && flow.bottleneck == id) raised_.push_back(member.flow);
  }
  raise(raised_);
  raised_.clear();
}

/// Stops the rising flows at the present level, and slows the faster ones to it.
void FairShare::fill(LinkId id) {
  for (const Member& member : links_[id].members) {
    const FlowState& flow = flows_[member.flow];
    if (flow.state == State::kRising || flow.rate > level_ * (1 + kTolerance)) {
      freeze(member.flow, id);
    }
  }
}

void FairShare::handle_event(const LevelEvent& event) {
  if (event.kind == LevelEvent::Kind::kLinkUnfreezes) return unfreeze(event.link);
  if (event.kind == LevelEvent::Kind::kFlowStops) {
    if (flows_[event.flow].state != State::kRising) return;
    if (event.link == kNoLink) return freeze(event.flow, kNoLink);
    return filling_level(links_[event.link]) > level_ ? schedule_stop(event.flow)
                                                      : fill(event.link);
  }
  Link& link = links_[event.link];
  if (link.fill_event_level != event.level) return;
  link.fill_event_level = kUnlimited;
  if (link.rising == 0 && !link.overflows()) return;
  const double level = filling_level(link);
  return level > level_ ? schedule_fill(event.link, level) : fill(event.link);
}

}  // namespace sennit::sim::flow
