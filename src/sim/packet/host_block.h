#pragma once

#include <array>
#include <memory>

#include "sim/packet/host.h"

namespace sennit::sim::packet {

/// Neighbouring hosts, which share a region so that their arrivals travel in bulk. A host comes
/// into being when it first has something to do.
class HostBlock final : public Region {
 public:
  explicit HostBlock(NodeId first) : first_(first) { next_events_.fill(kNever); }

  /// Before the run, for a host that must act unprompted.
  Host& prepare(const Environment& env, NodeId gpu);

  Instant run(std::span<const Arrival* const> arrivals, Instant end, Context& context) override;
  void visit_ports(const std::function<void(const PortLoad&)>& visit) const override;
  [[nodiscard]] PortLoad load_at(fabric::PortId port) const override;
  void visit_gpus(const std::function<void(const Gpu&)>& visit) const;

 private:
  Host& host_at(const Environment& env, NodeId gpu);

  NodeId first_;
  std::array<Instant, kGpusPerRegion> next_events_;
  std::array<std::unique_ptr<Host>, kGpusPerRegion> hosts_;
};

}  // namespace sennit::sim::packet
