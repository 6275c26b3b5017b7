#include "sim/packet/host_block.h"

#include "core/prefetch.h"

namespace sennit::sim::packet {

Host& HostBlock::prepare(const Environment& env, NodeId gpu) {
  next_events_[gpu - first_] = {};
  return host_at(env, gpu - first_);
}

Instant HostBlock::run(std::span<const Arrival* const> arrivals, Instant end, Context& context) {
  const std::span<const BucketSorter::Entry> entries =
      context.sorter.sort(arrivals, end, kGpusPerRegion,
                          [](const Arrival& arrival) { return arrival.node % kGpusPerRegion; });
  auto entry = entries.begin();
  Instant next = kNever;
  for (NodeId gpu = 0; gpu < kGpusPerRegion; ++gpu) {
    const auto has_arrival = [&] { return entry != entries.end() && entry->bucket() == gpu; };
    if (next_events_[gpu] < end || has_arrival()) {
      Host& host = host_at(context.env, gpu);
      // A host is cold when its turn comes, and its first lines are read one after another.
      prefetch(hosts_[(gpu + 1) % kGpusPerRegion].get());
      for (; has_arrival(); ++entry) host.handle_arrival(*entry->arrival, context);
      host.advance(end - kTick, context);
      next_events_[gpu] = host.next_event();
    }
    next = std::min(next, next_events_[gpu]);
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

Host& HostBlock::host_at(const Environment& env, NodeId gpu) {
  if (!hosts_[gpu]) [[unlikely]] {
    hosts_[gpu] = std::make_unique<Host>(env, first_ + gpu);
  }
  return *hosts_[gpu];
}

}  // namespace sennit::sim::packet
