#include "sim/flow/circuit_switches.h"

#include <algorithm>
#include <cmath>

namespace sennit::sim::flow {
namespace {

constexpr std::size_t kMaxDemandsRemembered = 1 << 23;
constexpr std::size_t kMaxSlotsShown = 2000;

}  // namespace

Duration Service::given_by(Instant then) const {
  Duration given{};
  for (const auto& [start, end] : spells) given += std::clamp(then, start, end) - start;
  return given;
}

Instant Service::when_given(Duration amount) const {
  std::vector<std::pair<Instant, int>> edges;
  for (const auto& [start, end] : spells) {
    edges.emplace_back(start, 1);
    edges.emplace_back(end, -1);
  }
  std::ranges::sort(edges);
  const Duration rounding = 1ns + scale(amount, 1e-8);
  Instant reached{};
  int circuits = 0;
  for (const auto& [at, change] : edges) {
    const Duration given = (at - reached) * circuits;
    if (circuits > 0 && given >= amount)
      return reached + Duration(ceil_div(amount.count(), circuits));
    amount -= given;
    reached = at;
    circuits += change;
  }
  return amount <= rounding ? reached : kNever;
}

void CircuitSwitches::Setting::join(const CircuitDemand& pair) {
  if (outputs[pair.from] >= 0) inputs[outputs[pair.from]] = -1;
  if (inputs[pair.to] >= 0) outputs[inputs[pair.to]] = -1;
  outputs[pair.from] = static_cast<int>(pair.to);
  inputs[pair.to] = static_cast<int>(pair.from);
}

CircuitSwitches::CircuitSwitches(const Simulation& simulation) : circuits_(*simulation.circuits) {
  const std::vector<int> unset(simulation.topology->gpu_count(), -1);
  settings_.assign(simulation.topology->planes(), {unset, unset});
}

std::vector<Service> CircuitSwitches::begin(Instant now, const std::vector<CircuitDemand>& demands,
                                            const std::vector<LiveSwitch>& live) {
  const Schedule& schedule = schedule_for(demands, static_cast<int>(live.size()));
  demands_ = demands;
  std::vector<Service> services(demands.size());
  for (std::size_t index = 0; index < live.size(); ++index) {
    const Instant death = live[index].dies_at;
    Setting setting = settings_[live[index].index];
    const auto is_set = [&](const Slot* slot) {
      return std::ranges::all_of(slot->pairs,
                                 [&](std::uint32_t pair) { return setting.joins(demands[pair]); });
    };
    std::vector<const Slot*> order;
    for (const Slot& slot : schedule[index]) order.push_back(&slot);
    std::ranges::stable_partition(order, is_set);

    Instant start = now;
    for (const Slot* slot : order) {
      if (start == death) break;
      const Instant ready =
          std::min(is_set(slot) ? start : start + circuits_.reconfiguration, death);
      const Instant end = std::min(ready + slot->duration, death);
      for (const std::uint32_t pair : slot->pairs) {
        services[pair].spells.emplace_back(setting.joins(demands[pair]) ? start : ready, end);
        setting.join(demands[pair]);
      }
      round_.push_back({{live[index].index, start.time_since_epoch(), ready.time_since_epoch(),
                         end.time_since_epoch(), static_cast<int>(slot->pairs.size())},
                        slot});
      start = end;
    }
  }
  ++use_.rounds;
  return services;
}

void CircuitSwitches::end(Instant now) {
  for (auto [shown, slot] : round_) {
    if (Instant(shown.start) >= now) continue;
    shown.end = std::min(shown.end, now.time_since_epoch());
    shown.ready = std::min(shown.ready, shown.end);
    use_.reconfigurations += shown.ready > shown.start ? 1 : 0;
    if (use_.first_slots.size() < kMaxSlotsShown) use_.first_slots.push_back(shown);
    if (shown.ready == shown.end) continue;  // The switch was still reconfiguring.
    for (const std::uint32_t pair : slot->pairs) settings_[shown.switch_index].join(demands_[pair]);
  }
  round_.clear();
}

const CircuitSwitches::Schedule& CircuitSwitches::schedule_for(
    const std::vector<CircuitDemand>& demands, int switches) {
  std::pair key(switches, demands);
  if (const auto known = schedules_.find(key); known != schedules_.end()) return known->second;
  remembered_ += demands.size();
  if (remembered_ > kMaxDemandsRemembered) {
    schedules_.clear();
    remembered_ = demands.size();
  }

  // The scheduler's time grows with its ports, so it gets only those in use.
  std::vector<fabric::NodeId> gpus;
  for (const CircuitDemand& demand : demands) gpus.insert(gpus.end(), {demand.from, demand.to});
  std::ranges::sort(gpus);
  gpus.erase(std::ranges::unique(gpus).begin(), gpus.end());
  const auto port_of = [&](fabric::NodeId gpu) {
    return static_cast<int>(std::ranges::lower_bound(gpus, gpu) - gpus.begin());
  };
  optical::Problem problem{.ports = static_cast<int>(gpus.size()),
                           .switches = switches,
                           .reconfiguration = to_seconds(circuits_.reconfiguration)};
  for (const auto& [from, to, time] : demands) {
    problem.demands.push_back({port_of(from), port_of(to), to_seconds(time)});
  }

  Schedule schedule;
  for (const std::vector<optical::Slot>& planned : plan(problem, circuits_.scheduler).schedule) {
    std::vector<Slot>& slots = schedule.emplace_back();
    for (const auto& [duration, outputs] : planned) {
      Slot slot{Duration(static_cast<std::int64_t>(std::ceil(duration * 1e12)))};
      for (std::size_t input = 0; input < outputs.size(); ++input) {
        if (outputs[input] < 0) continue;
        const CircuitDemand least{gpus[input], gpus[outputs[input]], {}};
        const auto found = std::ranges::lower_bound(demands, least, std::less<>());
        if (found == demands.end() || found->from != least.from || found->to != least.to) continue;
        slot.pairs.push_back(static_cast<std::uint32_t>(found - demands.begin()));
      }
      slots.push_back(std::move(slot));
    }
  }
  ++use_.schedules;
  return schedules_.emplace(std::move(key), std::move(schedule)).first->second;
}

}  // namespace sennit::sim::flow
