#include "sim/flow/paths.h"

#include <algorithm>

#include "sim/exec/unloaded.h"

namespace sennit::sim::flow {
namespace {

/// Where every pair talks once, remembering gains nothing and would fill the memory.
constexpr std::size_t kMaxRemembered = 1 << 21;

}  // namespace

Paths::Paths(const Simulation& simulation, Links& links, const LinkFaults& link_faults)
    : simulation_(simulation),
      topology_(*simulation.topology),
      links_(links),
      link_faults_(link_faults),
      site_round_trip_(unloaded_round_trip(topology_.longest_route_in_site(), simulation.sizes())) {
}

std::shared_ptr<Path> Paths::find(Instant now, const Load& load) {
  std::shared_ptr<Path>* known = nullptr;
  if (load.wave >= 0) {
    of_waves_.resize(std::max<std::size_t>(of_waves_.size(), load.wave + 1));
    known = &of_waves_[load.wave];
  } else {
    if (of_messages_.size() == kMaxRemembered) of_messages_.clear();
    const Flow& flow = load.flows.front();
    const auto traffic_class = static_cast<std::uint64_t>(simulation_.jobs[load.job].traffic_class);
    const auto connections = static_cast<std::uint64_t>(connections_of(flow).count);
    static_assert(fabric::kMaxGpus <= 1 << 24);
    known = &of_messages_[traffic_class << 56 | connections << 48 | std::uint64_t{flow.from} << 24 |
                          flow.to];
  }
  if (!*known || (!(*known)->exposed.empty() && (*known)->epoch != link_faults_.epoch())) {
    *known = build(now, load);
  }
  return *known;
}

double Paths::busiest_connection(std::span<const Flow> flows) const {
  double most = 1;
  for (const Flow& flow : flows) most = std::max(most, connections_of(flow).bytes_each);
  return most;
}

Paths::Connections Paths::connections_of(const Flow& flow) const {
  if (simulation_.scale_up.joins(flow.from, flow.to)) {
    return {1, static_cast<double>(std::max<Bytes>(flow.size, 1))};
  }
  const transport::PacketSizes sizes = simulation_.sizes();
  const std::int64_t packets = sizes.packets_for(flow.size);
  const int shares = simulation_.transport_between(flow.from, flow.to).fluid().shares();
  const auto count = static_cast<int>(std::min<std::int64_t>(shares, packets));
  return {count, static_cast<double>(std::max<Bytes>(sizes.on_wire(flow.size), 1)) / count};
}

std::shared_ptr<Path> Paths::build(Instant now, const Load& load) {
  auto path = std::make_shared<Path>(Path{.transport = simulation_.transport.get(),
                                          .round_trip = site_round_trip_,
                                          .epoch = link_faults_.epoch(),
                                          .ends = hash_of(load.flows[0].from, load.flows[0].to)});
  path->bursts = load.bursts;
  const double busiest = busiest_connection(load.flows);
  for (const Flow& flow : load.flows) {
    const auto [from, to, size] = flow;
    const auto [count, bytes_each] = connections_of(flow);
    const double weight = bytes_each / busiest;
    std::optional<Duration> long_trip;
    bool goes_back_over_long_haul = false;
    if (crosses_sites(flow)) {
      goes_back_over_long_haul = simulation_.transport->fluid().goes_back_n();
      long_trip = unloaded_round_trip(topology_.route(from, to), simulation_.sizes());
      if (*long_trip > path->round_trip) {
        path->round_trip = *long_trip;
        path->transport = &simulation_.transport_between(from, to);
      }
    }
    if (simulation_.scale_up.joins(from, to)) {
      add_weight(links_.scale_up_bundle(from, true), weight, *path);
      add_weight(links_.scale_up_bundle(to, false), weight, *path);
    } else if (links_.sprays()) {
      spray(flow, weight * count, *path);
      path->limit = std::min(path->limit, sprayed_limit(now, flow, count) / weight);
    } else {
      for (int piece = 0; piece < count; ++piece) {
        const int queue_pair = queue_pair_for(from, to, piece, simulation_);
        hash(now, label_of(from, to, load.job, queue_pair), weight, *path);
        if (simulation_.faults.empty()) continue;
        if (goes_back_over_long_haul) {
          path->limit = std::min(path->limit, go_back_limit(now, *long_trip) / weight);
        }
        hash(now, label_of(to, from, load.job, queue_pair), 0, *path);
      }
    }
  }

  const int traffic_class = simulation_.jobs[load.job].traffic_class;
  double unhindered = kUnlimited;
  path->uses.reserve(weighted_.size());
  for (const BundleId bundle : weighted_) {
    const double weight = std::exchange(weights_[bundle], 0);
    path->uses.push_back({links_.link_of(bundle, traffic_class), static_cast<float>(weight)});
    unhindered = std::min(unhindered, links_[bundle].healthy_rate / weight);
    if (links_.is_senders(bundle)) {
      path->line_rate = std::min(path->line_rate, links_[bundle].healthy_rate / weight);
    }
  }
  weighted_.clear();
  std::ranges::sort(path->exposed);
  path->exposed.erase(std::ranges::unique(path->exposed).begin(), path->exposed.end());
  path->is_cut |= path->limit == 0;
  if (path->limit >= unhindered) path->limit = kUnlimited;
  return path;
}

void Paths::spray(const Flow& flow, double weight, Path& path) {
  const auto take = [&](fabric::PortId port, double share) {
    const BundleId bundle = links_.bundle_at(port);
    add_weight(bundle, share, path);
    path.is_cut |= links_[bundle].rate == 0;
    const NodeId next = topology_.link(port)->far.node;
    if (topology_.is_gpu(next)) return;
    const auto same = std::ranges::find(reached_, next, &std::pair<NodeId, double>::first);
    if (same == reached_.end()) {
      reached_.emplace_back(next, share);
    } else {
      same->second += share;
    }
  };
  const fabric::LinkPredicate is_unusable = [&](fabric::PortId port) {
    const BundleId bundle = links_.bundle_at(port);
    if (links_[bundle].faulty >= 0) path.exposed.push_back(bundle);
    return links_[bundle].rate == 0;
  };

  take({flow.from, 0}, weight);
  while (!reached_.empty()) {
    const auto [node, share] = reached_.front();
    reached_.erase(reached_.begin());
    // A computed fabric is symmetric, so any one of its paths meets every bundle.
    if (const auto forwarder = topology_.forwarder(node, *simulation_.routing.forwarding, 0)) {
      take({node, static_cast<int>(forwarder->egress({flow.from, flow.to, {0, 0}}))}, share);
      continue;
    }
    fabric::NextHops ports;
    if (!simulation_.faults.empty()) ports = topology_.next_hops(node, flow.to, is_unusable);
    if (ports.empty()) ports = topology_.next_hops(node, flow.to, {});
    for (const int port : ports) take({node, port}, share / static_cast<double>(ports.size()));
  }
}

/// For one connection: what its window of sequence numbers allows, and the planes alive at both
/// its ends.
double Paths::sprayed_limit(Instant now, const Flow& flow, int connections) const {
  const std::optional<Bytes> in_flight =
      simulation_.transport_between(flow.from, flow.to).fluid().max_in_flight();
  const Duration round_trip =
      unloaded_round_trip(topology_.route(flow.from, flow.to), simulation_.sizes());
  const double of_window =
      in_flight ? static_cast<double>(*in_flight) / to_seconds(round_trip) : kUnlimited;
  if (simulation_.faults.empty()) return of_window;
  double of_planes = 0;
  for (int plane = 0; plane < topology_.planes(); ++plane) {
    if (link_faults_.is_dead({flow.from, plane}, now) ||
        link_faults_.is_dead({flow.to, plane}, now)) {
      continue;
    }
    of_planes += topology_.kind_of({flow.from, plane}).rate.bytes_per_second();
  }
  return std::min(of_window, of_planes / connections);
}

/// For the connection between sites that was last hashed. Each loss costs it a round trip of its
/// own, so however many share the link, the loss and the distance cap its rate.
double Paths::go_back_limit(Instant now, Duration round_trip) const {
  double delivered = 1;
  double rate = kUnlimited;
  for (const fabric::PortId port : ports_) {
    delivered *= 1 - link_faults_.loss_at(port, now);
    rate = std::min(rate, topology_.kind_of(port).rate.bytes_per_second());
  }
  if (delivered == 1 || delivered == 0) return kUnlimited;
  const double in_flight =
      rate * to_seconds(round_trip) / static_cast<double>(simulation_.sizes().full_packet());
  return rate * delivered / (1 + (1 - delivered) * in_flight);
}

fabric::FlowLabel Paths::label_of(NodeId from, NodeId to, int job, int queue_pair) const {
  const std::uint64_t seed =
      connection_seed(simulation_, from, to, simulation_.jobs[job].traffic_class, queue_pair);
  return {from, to, {queue_pair % topology_.planes(), static_cast<std::uint16_t>(seed)}};
}

/// A weight of 0 is for acknowledgements, which need a live path and no room on it.
void Paths::hash(Instant now, const fabric::FlowLabel& label, double weight, Path& path) {
  const fabric::Routing& routing = simulation_.routing;
  const auto trace = [&](bool with_faults) {
    ports_.assign(1, {label.source, label.entropy.plane()});
    for (NodeId node = 0; !topology_.is_gpu(node = topology_.link(ports_.back())->far.node);) {
      const auto forwarder =
          with_faults ? std::nullopt : topology_.forwarder(node, *routing.forwarding, routing.seed);
      const std::uint32_t port =
          forwarder ? forwarder->egress(label)
                    : routers_.try_emplace(node, topology_, link_faults_.timetable(), node, routing)
                          .first->second.egress(label, now);
      ports_.push_back({node, static_cast<int>(port)});
    }
  };
  const auto note_exposure = [&] {
    const std::size_t before = path.exposed.size();
    for (const fabric::PortId port : ports_) {
      if (link_faults_.timetable().set_at(port) == fabric::FaultTimetable::kHealthy) continue;
      path.exposed.push_back(links_.bundle_at(port));
    }
    return path.exposed.size() > before;
  };

  // Hashing is resilient, so only a flow whose usual path has a fault is ever moved.
  trace(false);
  if (note_exposure()) {
    trace(true);
    note_exposure();
    path.is_cut |= std::ranges::any_of(
        ports_, [&](fabric::PortId port) { return link_faults_.is_dead(port, now); });
  }
  if (weight == 0) return;
  for (const fabric::PortId port : ports_) add_weight(links_.bundle_at(port), weight, path);
}

void Paths::add_weight(BundleId bundle, double weight, Path& path) {
  if (bundle >= weights_.size()) weights_.resize(links_.bundles().size());
  if (weights_[bundle] == 0) {
    weighted_.push_back(bundle);
    if (links_[bundle].faulty >= 0) path.exposed.push_back(bundle);
  }
  weights_[bundle] += weight;
}

}  // namespace sennit::sim::flow
