#include "sim/flow/link_faults.h"

#include <algorithm>

#include "sim/exec/unloaded.h"

namespace sennit::sim::flow {

using fabric::Fault;

LinkFaults::LinkFaults(const Simulation& simulation, Links& links)
    : simulation_(simulation),
      links_(links),
      timetable_(*simulation.topology, simulation.faults),
      faulty_by_fault_(simulation.faults.size()) {
  std::vector<fabric::PortId> ports;
  for (const Fault& fault : simulation.faults) {
    changes_.push_back(fault.at);
    next_change_ = std::min(next_change_, fault.at);
    for (const fabric::PortId port : fault.ports) {
      ports.push_back(port);
      ports.push_back(simulation.topology->link(port)->far);
    }
  }
  std::ranges::sort(ports, std::less<>());
  ports.erase(std::ranges::unique(ports).begin(), ports.end());
  for (const fabric::PortId port : ports) add_port(port);
}

void LinkFaults::add_port(fabric::PortId port) {
  const BundleId id = links_.bundle_at(port);
  Bundle& bundle = links_[id];
  if (bundle.faulty < 0) {
    bundle.faulty = static_cast<int>(faulty_.size());
    faulty_.push_back({id});
  }
  FaultyBundle& faulty = faulty_[bundle.faulty];
  const Part own{timetable_.set_at(port),
                 simulation_.topology->kind_of(port).rate.bytes_per_second(), 0};
  auto part = std::ranges::find_if(faulty.parts, [&](const Part& other) {
    return other.faults == own.faults && other.link_rate == own.link_rate;
  });
  if (part == faulty.parts.end()) part = faulty.parts.insert(part, own);
  ++part->links;
  for (const int fault : timetable_.members(own.faults)) {
    auto hit = std::ranges::find(faulty.hits, fault, &Hit::fault);
    if (hit == faulty.hits.end()) {
      hit = faulty.hits.insert(hit, {fault, 0});
      faulty_by_fault_[fault].push_back(bundle.faulty);
    }
    hit->share += own.link_rate / bundle.healthy_rate;
  }
}

std::vector<BundleId> LinkFaults::update(Instant now) {
  ++epoch_;
  next_change_ = kNever;
  std::vector<BundleId> changed;
  for (std::size_t fault = 0; fault < changes_.size(); ++fault) {
    if (changes_[fault] <= now) {
      changes_[fault] = next_change_of(simulation_.faults[fault], now);
      for (const int index : faulty_by_fault_[fault]) changed.push_back(faulty_[index].bundle);
    }
    next_change_ = std::min(next_change_, changes_[fault]);
  }
  for (const BundleId id : changed) {
    double rate = links_[id].healthy_rate;
    for (const auto& [faults, link_rate, links] : faulty_[links_[id].faulty].parts) {
      rate -= (link_rate - rate_of(faults, link_rate, now)) * links;
    }
    links_.set_rate(id, std::max(rate, 0.0));
  }
  return changed;
}

bool LinkFaults::is_dead(fabric::PortId port, Instant now) const {
  return rate_of(timetable_.set_at(port), 1, now) == 0;
}

double LinkFaults::loss_at(fabric::PortId port, Instant now) const {
  double delivered = 1;
  for (const int index : timetable_.members(timetable_.set_at(port))) {
    const Fault& fault = simulation_.faults[index];
    if (fault.is_active(now)) delivered *= 1 - fault.probability;
  }
  return 1 - delivered;
}

double LinkFaults::rate_of(fabric::FaultTimetable::SetId faults, double healthy,
                           Instant now) const {
  if (timetable_.is_down(faults, now)) return 0;
  double rate = healthy;
  double useful = 1;
  for (const int index : timetable_.members(faults)) {
    const Fault& fault = simulation_.faults[index];
    if (!fault.is_active(now)) continue;
    if (fault.kind == Fault::Kind::kSlow) rate = std::min(rate, fault.rate.bytes_per_second());
    if (fault.kind != Fault::Kind::kLoss) continue;
    useful *= 1 - fault.probability;
    if (!simulation_.transport->fluid().goes_back_n()) continue;
    // Go-back-N throws away the round trip of packets that follows each loss. A connection
    // between sites has a limit of its own for that.
    const transport::PacketSizes sizes = simulation_.sizes();
    const double in_flight =
        to_seconds(unloaded_round_trip(simulation_.topology->longest_route_in_site(), sizes)) *
        healthy / static_cast<double>(sizes.full_packet());
    useful /= 1 + fault.probability * in_flight;
  }
  return rate * useful;
}

Instant LinkFaults::next_change_of(const Fault& fault, Instant now) const {
  if (!fault.takes_link_down()) return now < fault.until ? fault.until : kNever;
  const Instant of_link = fault.next_change(now);
  const std::optional<Duration> lag = simulation_.routing.reconvergence;
  return lag ? std::min({of_link, fault.next_change(now - *lag) + *lag, kNever}) : of_link;
}

}  // namespace sennit::sim::flow
