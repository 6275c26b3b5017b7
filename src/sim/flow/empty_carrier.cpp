#include "sim/flow/empty_carrier.h"

#include <algorithm>

namespace sennit::sim::flow {

void EmptyCarrier::start(Instant now, LoadId id, const Load& load) {
  const Cost* cost = &message_;
  if (load.wave < 0) {
    message_.occupancies.clear();
    message_.longest = {};
    add(load.flows.front(), message_);
  } else {
    const auto [entry, is_new] = waves_.try_emplace(load.wave);
    if (is_new) entry->second = cost_of_wave(load.flows);
    cost = &entry->second;
  }
  for (const auto& [drain, time, tail] : cost->occupancies) {
    drains_[drain].add(now.time_since_epoch(), time, tail);
  }
  ends_.emplace(now + cost->longest, id);
}

void EmptyCarrier::advance(Instant now, std::vector<Drained>& drained) {
  for (; !ends_.empty() && ends_.top().first <= now; ends_.pop()) {
    drained.push_back({ends_.top().second});
  }
}

Duration EmptyCarrier::busiest_nic() const {
  return std::ranges::max(drains_, {}, &NicDrain::finish).finish();
}

void EmptyCarrier::add(const Flow& flow, Cost& cost) const {
  const Unloaded alone = unloaded(simulation_, flow.from, flow.to, flow.size);
  cost.longest = std::max(cost.longest, alone.occupancy());
  if (simulation_.scale_up.joins(flow.from, flow.to)) return;
  const Duration tail =
      simulation_.topology->route(flow.from, flow.to).delay + alone.acknowledgement;
  cost.occupancies.push_back({2 * std::size_t{flow.from}, alone.sending, tail});
  cost.occupancies.push_back({2 * std::size_t{flow.to} + 1, alone.receiving, tail});
}

EmptyCarrier::Cost EmptyCarrier::cost_of_wave(std::span<const Flow> flows) const {
  Cost cost;
  std::unordered_map<std::size_t, std::size_t> places;
  Cost one;
  for (const Flow& flow : flows) {
    one.occupancies.clear();
    add(flow, one);
    for (const Occupancy& occupancy : one.occupancies) {
      const auto [place, is_new] = places.try_emplace(occupancy.drain, cost.occupancies.size());
      if (is_new) cost.occupancies.push_back({occupancy.drain, {}, occupancy.tail});
      Occupancy& sum = cost.occupancies[place->second];
      sum.time = std::min(sum.time + occupancy.time, kEndOfTime.time_since_epoch());
      sum.tail = std::min(sum.tail, occupancy.tail);
      cost.longest = std::max(cost.longest, sum.time);
    }
  }
  cost.longest = std::max(cost.longest, one.longest);
  return cost;
}

}  // namespace sennit::sim::flow
