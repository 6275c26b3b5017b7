#include "sim/packet/host_block.h"

#include "core/prefetch.h"

namespace sennit::sim::packet {

Host& HostBlock::prepare(const Environment& env, NodeId gpu) {
  next_events_[gpu - first_] = {};
  return host_at(env, gpu - first_);
}

Instant HostBlock::run(std::span<const Arrival* const> arrivals, Instant end, Context& context) {
  const std::span<const LaneSorter::Entry> entries =
      context.sorter.sort(arrivals, end, kGpusPerRegion,
                          [](const Arrival& arrival) { return arrival.node % kGpusPerRegion; });
  auto entry = entries.begin();
  Instant next = kNever;
  for (NodeId lane = 0; lane < kGpusPerRegion; ++lane) {
    const auto has_arrival = [&] { return entry != entries.end() && entry->lane() == lane; };
    if (next_events_[lane] < end || has_arrival()) {
      Host& host = host_at(context.env, lane);
      // A host is cold when its turn comes, and its first lines are read one after another.
      prefetch(hosts_[(lane + 1) % kGpusPerRegion].get());
      for (; has_arrival(); ++entry) host.handle_arrival(*entry->arrival, context);
      host.advance(end - kTick, context);
      next_events_[lane] = host.next_event();
    }
    next = std::min(next, next_events_[lane]);
  }
  return next;
}

void HostBlock::visit_ports(const std::function<void(const PortLoad&)>& visit) const {
  for (const std::unique_ptr<Host>& host : hosts_) {
    if (host) host->visit_ports(visit);
  }
}

PortLoad HostBlock::load_at(fabric::PortId port) const {
  const std::unique_ptr<Host>& host = hosts_[port.node - first_];
  return host ? host->load_at(port.port) : PortLoad{port};
}

void HostBlock::visit_gpus(const std::function<void(const Gpu&)>& visit) const {
  for (const std::unique_ptr<Host>& host : hosts_) {
    if (host) visit(host->gpu());
  }
}

Host& HostBlock::host_at(const Environment& env, NodeId lane) {
  if (!hosts_[lane]) [[unlikely]] {
    hosts_[lane] = std::make_unique<Host>(env, first_ + lane);
  }
  return *hosts_[lane];
}

}  // namespace sennit::sim::packet
