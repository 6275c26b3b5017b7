#include "sim/flow/fair_share.h"

#include <cmath>
#include <utility>

#include "core/prefetch.h"

namespace sennit::sim::flow {
namespace {

/// Rates this close count as equal, so that a change stops spreading.
constexpr double kTolerance = 1e-6;

/// A link with more fluids than this is crowded: visiting them all at every change costs too much.
constexpr std::size_t kCrowd = 64;

/// A relative error, in a link's load or in a rate, that is not worth the time to avoid.
constexpr double kSlightShare = 1e-3;

}  // namespace

bool FairShare::Link::is_full() const { return used >= capacity * (1 - kTolerance); }

bool FairShare::Link::overflows() const { return used > capacity * (1 + kTolerance); }

bool FairShare::Link::is_shared() const { return rising > 1 || members.size() > kCrowd; }

bool FairShare::Link::has_only_crumbs() const {
  const double left = capacity - used - rising_weight * held_rate;
  return held > 0 && rising > 0 && left <= capacity * kTolerance &&
         left > rising_weight * held_rate * kSlightShare;
}

double FairShare::Link::min_level() const {
  const double room = capacity - used;
  const double if_none_gave_way = rising > 0 ? room / rising_weight : 0;
  if (held == 0) return if_none_gave_way;
  if (has_only_crumbs()) return held_rate;
  const double if_held_gave_way = (room + held_weight * held_rate) / (rising_weight + held_weight);
  return std::max(if_none_gave_way, if_held_gave_way * (1 - kTolerance));
}

void FairShare::hold(Fluid& fluid, Use bottleneck) {
  Link& link = links_[bottleneck.link];
  fluid.bottleneck = bottleneck.link;
  fluid.weight_at_bottleneck = bottleneck.weight;
  link.held_rate = link.held++ == 0 ? fluid.rate : std::min(link.held_rate, fluid.rate);
  link.held_weight += bottleneck.weight;
}

void FairShare::unhold(Fluid& fluid) {
  if (fluid.bottleneck == kNoLink) return;
  Link& link = links_[std::exchange(fluid.bottleneck, kNoLink)];
  link.held_weight = --link.held == 0 ? 0 : link.held_weight - fluid.weight_at_bottleneck;
}

void FairShare::set_capacity(LinkId link, double capacity) {
  Link& changed = links_[link];
  if (std::abs(capacity - changed.capacity) <= capacity * kTolerance) return;
  changed.capacity = capacity;
  if (changed.held > 0 || changed.used > capacity) loosen(link);
}

/// A wave's links do not fit in the cache, and each one's members are behind a pointer.
void FairShare::fetch_ahead(std::span<const Use> uses, std::size_t place, bool with_members) const {
  constexpr std::size_t kUsesAhead = 8;
  if (place + 2 * kUsesAhead >= uses.size()) return;
  prefetch(&links_[uses[place + 2 * kUsesAhead].link]);
  if (with_members) prefetch(links_[uses[place + kUsesAhead].link].members.data());
}

FluidId FairShare::add(std::span<const Use> uses, double limit) {
  const FluidId id = fluids_.take();
  Fluid& fluid = fluids_[id];
  fluid.uses = uses;
  fluid.limit = limit;
  fluid.state = State::kArriving;
  fluid.places.resize(uses.size());
  for (std::uint32_t use = 0; use < uses.size(); ++use) {
    fetch_ahead(uses, use, true);
    std::vector<Member>& members = links_[uses[use].link].members;
    fluid.places[use] = static_cast<std::uint32_t>(members.size());
    members.push_back({id, use});
  }
  arrivals_.push_back(id);
  return id;
}

void FairShare::remove(FluidId id) {
  Fluid& fluid = fluids_[id];
  unhold(fluid);
  const double rate = std::exchange(fluid.rate, 0);
  for (std::size_t use = 0; use < fluid.uses.size(); ++use) {
    fetch_ahead(fluid.uses, use, true);
    const auto [link_id, weight] = fluid.uses[use];
    Link& link = links_[link_id];
    const Member moved = link.members[fluid.places[use]] = link.members.back();
    if (moved.fluid != id) fluids_[moved.fluid].places[moved.use] = fluid.places[use];
    link.members.pop_back();
    // Rounding must not add up.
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
  fluid.state = State::kAbsent;
  fluids_.give_back(id);
}

void FairShare::release() {
  for (const LinkId id : withheld_) loosen(id);
  withheld_.clear();
}

void FairShare::loosen(LinkId id) {
  if (std::exchange(links_[id].slack, Slack::kDue) != Slack::kDue) loose_.push_back(id);
}

void FairShare::solve(std::vector<FluidId>& solved) {
  level_ = 0;
  for (const LinkId id : loose_) {
    links_[id].slack = Slack::kNone;
    if (links_[id].overflows()) mark_filling(id, 0);
    mark_letting_go(id);
  }
  loose_.clear();
  for (const FluidId id : arrivals_) {
    // A fluid that was removed may have passed its number to a new one.
    if (fluids_[id].state != State::kArriving) continue;
    const bool is_alone = settles_alone(id);
    fluids_[id].state = is_alone ? State::kSettled : State::kRising;
    (is_alone ? solved : raised_).push_back(id);
  }
  arrivals_.clear();
  raise(raised_);
  raised_.clear();

  while (!marks_.empty()) {
    std::ranges::pop_heap(marks_, std::greater<>());
    const Mark lowest = marks_.back();
    marks_.pop_back();
    level_ = std::max(level_, lowest.level);
    reach(lowest);
  }
  for (const FluidId id : frozen_) fluids_[id].state = State::kSettled;
  solved.insert(solved.end(), frozen_.begin(), frozen_.end());
  frozen_.clear();
}

/// Most fluids find room for all that they could take even alone.
bool FairShare::settles_alone(FluidId id) {
  Fluid& fluid = fluids_[id];
  double rate = fluid.limit;
  double room = kUnlimited;
  Use narrowest{kNoLink, 0};
  for (const auto [link, weight] : fluid.uses) {
    const Link& state = links_[link];
    if (state.held > 0) return false;
    room = std::min(room, (state.capacity - state.used) / weight);
    if (state.capacity / weight < rate) {
      rate = state.capacity / weight;
      narrowest = {link, weight};
    }
  }
  if (room < rate * (1 - kTolerance)) return false;
  fluid.rate = rate;
  for (const auto [link, weight] : fluid.uses) links_[link].used += weight * rate;
  if (narrowest.link != kNoLink) hold(fluid, narrowest);
  return true;
}

void FairShare::put(const Mark& mark) {
  marks_.push_back(mark);
  std::ranges::push_heap(marks_, std::greater<>());
}

void FairShare::mark_filling(LinkId id, double level) {
  level = std::max(level, level_);
  if (level >= links_[id].marked_at) return;
  links_[id].marked_at = level;
  put({level, id, 0, Mark::Kind::kLinkFills});
}

void FairShare::mark_letting_go(LinkId id) {
  Link& link = links_[id];
  if (link.held == 0 || std::exchange(link.slack, Slack::kDue) == Slack::kDue) return;
  put({link.held_rate, id, 0, Mark::Kind::kLinkLetsGo});
}

/// Most of a wave's links have no other rising fluid, and only the lowest of those can stop it.
void FairShare::mark_stop(FluidId id) {
  Mark lowest{fluids_[id].limit, kNoLink, id, Mark::Kind::kFluidStops};
  for (const Use& use : fluids_[id].uses) {
    const Link& link = links_[use.link];
    if (link.is_shared() || link.min_level() > lowest.level) continue;
    const Mark next{filling_level(link), use.link, id, Mark::Kind::kFluidStops};
    if (lowest > next) lowest = next;
  }
  if (lowest.level < kUnlimited) put(lowest);
}

/// Where a link fills, once the faster fluids on it have given way.
double FairShare::filling_level(const Link& link) const {
  double level = std::max(link.min_level(), level_);
  if (link.members.size() == link.rising || link.has_only_crumbs()) return level;
  // Those that the level passes drop out, which raises it again.
  for (;;) {
    double room = link.capacity - link.used;
    double weights = link.rising_weight;
    double slowest = kUnlimited;
    for (const auto [id, use] : link.members) {
      const Fluid& fluid = fluids_[id];
      if (fluid.rate <= level * (1 + kTolerance)) continue;
      room += fluid.uses[use].weight * fluid.rate;
      weights += fluid.uses[use].weight;
      slowest = std::min(slowest, fluid.rate);
    }
    if (weights == 0) return level;
    level = std::max(level, room / weights);
    if (slowest > level * (1 + kTolerance)) return level;
  }
}

/// They rise from the present level until something stops them.
void FairShare::raise(std::span<const FluidId> ids) {
  for (const FluidId id : ids) {
    Fluid& fluid = fluids_[id];
    unhold(fluid);
    const double rate = std::exchange(fluid.rate, 0);
    fluid.state = State::kRising;
    for (std::size_t use = 0; use < fluid.uses.size(); ++use) {
      fetch_ahead(fluid.uses, use, false);
      const auto [link_id, weight] = fluid.uses[use];
      Link& link = links_[link_id];
      link.used -= weight * rate;
      link.rising_weight += weight;
      // It may now fill below its mark.
      const bool was_marked = std::exchange(link.marked_at, kUnlimited) < kUnlimited;
      ++link.rising;
      // A third rising fluid finds it already listed or marked.
      if (was_marked || (link.rising <= 2 && link.is_shared())) shared_.push_back(link_id);
      // Otherwise it would take the capacity that is being withheld from the other fluids.
      if (link.slack != Slack::kNone) mark_letting_go(link_id);
    }
  }
  for (const LinkId id : shared_) mark_filling(id, links_[id].min_level());
  shared_.clear();
  for (const FluidId id : ids) mark_stop(id);
}

void FairShare::freeze(FluidId id, LinkId bottleneck) {
  Fluid& fluid = fluids_[id];
  const bool was_rising = std::exchange(fluid.state, State::kFrozen) == State::kRising;
  const double change = level_ - std::exchange(fluid.rate, level_);
  frozen_.push_back(id);
  unhold(fluid);
  for (std::size_t use = 0; use < fluid.uses.size(); ++use) {
    fetch_ahead(fluid.uses, use, false);
    const auto [link_id, weight] = fluid.uses[use];
    Link& link = links_[link_id];
    link.used += weight * change;
    if (link_id == bottleneck) hold(fluid, {link_id, weight});
    if (was_rising) {
      link.rising_weight = --link.rising == 0 ? 0 : link.rising_weight - weight;
      if (link.overflows() && link.marked_at == kUnlimited) {
        mark_filling(link_id, link_id == bottleneck ? level_ : link.min_level());
      }
    } else if (link_id != bottleneck) {
      mark_letting_go(link_id);
    }
  }
}

void FairShare::let_go(LinkId id) {
  Link& link = links_[id];
  link.slack = Slack::kNone;
  if (link.used + link.rising_weight * level_ >= link.capacity * (1 - kTolerance)) return;
  for (const Member& member : link.members) {
    const Fluid& fluid = fluids_[member.fluid];
    if (fluid.state == State::kSettled && fluid.bottleneck == id) raised_.push_back(member.fluid);
  }
  raise(raised_);
  raised_.clear();
}

/// Stops the rising fluids at the present level, and slows the faster ones to it.
void FairShare::fill(LinkId id) {
  for (const Member& member : links_[id].members) {
    const Fluid& fluid = fluids_[member.fluid];
    if (fluid.state == State::kRising || fluid.rate > level_ * (1 + kTolerance)) {
      freeze(member.fluid, id);
    }
  }
}

void FairShare::reach(const Mark& mark) {
  if (mark.kind == Mark::Kind::kLinkLetsGo) return let_go(mark.link);
  if (mark.kind == Mark::Kind::kFluidStops) {
    if (fluids_[mark.fluid].state != State::kRising) return;
    if (mark.link == kNoLink) return freeze(mark.fluid, kNoLink);
    return filling_level(links_[mark.link]) > level_ ? mark_stop(mark.fluid) : fill(mark.link);
  }
  Link& link = links_[mark.link];
  if (link.marked_at != mark.level) return;
  link.marked_at = kUnlimited;
  if (link.rising == 0 && !link.overflows()) return;
  const double level = filling_level(link);
  return level > level_ ? mark_filling(mark.link, level) : fill(mark.link);
}

}  // namespace sennit::sim::flow
