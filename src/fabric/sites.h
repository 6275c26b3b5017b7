#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fabric/clos.h"
#include "fabric/fibre.h"
#include "fabric/target.h"

namespace sennit::fabric {

inline constexpr int kMaxSites = 16;
inline constexpr int kMaxLongHaulPorts = 1 << 16;

/// The links between sites, as the user specifies them.
struct SitesDesign {
  int count = 2;
  int ports = 1;  // Long-haul links between each two sites.
  Bandwidth port_rate;
  std::vector<FibreRoute> routes;  // The route from site a to site b is entry a x count + b.
  /// The border routers in each site. The default is one for every 64 of its long-haul ports.
  std::optional<int> routers;
  /// The rate from each top switch to each router. The default is high enough that a queue forms at
  /// the long-haul port, where the deep buffer is, and not on the way there.
  std::optional<Bandwidth> trunk_rate;
};

/// Equal Clos fabrics, joined pair by pair. Every switch of every plane's top tier has a trunk to
/// each of its site's border routers. Long-haul link i between two sites joins router i modulo the
/// routers in one to the same router in the other. No traffic passes through a third site.
///
/// Nodes are the GPUs, then each site's switches, then each site's routers. A router's trunks come
/// first, plane by plane, and then its long-haul ports, site by site.
class Sites final : public Topology, private Gateway {
 public:
  /// `site` is the shape of one site's fabric. Throws a DesignError if the sites cannot be joined.
  Sites(const ClosShape& site, SitesDesign design);

  [[nodiscard]] int gpu_count() const override { return count_ * site_.gpu_count(); }
  [[nodiscard]] int planes() const override { return site_.planes(); }
  [[nodiscard]] int node_count() const override { return count_ * (site_.node_count() + routers_); }
  [[nodiscard]] int port_count(NodeId node) const override;
  [[nodiscard]] std::optional<Link> link(PortId from) const override;
  [[nodiscard]] const std::vector<LinkKind>& link_kinds() const override { return link_kinds_; }
  [[nodiscard]] Route route(NodeId from, NodeId to) const override;
  [[nodiscard]] std::pair<NodeId, NodeId> farthest_gpus() const override;
  [[nodiscard]] std::optional<Forwarder> forwarder(NodeId node, const Forwarding& forwarding,
                                                   std::uint64_t seed) const override;
  [[nodiscard]] NextHops next_hops(NodeId node, NodeId gpu,
                                   const LinkPredicate& is_withdrawn) const override;
  [[nodiscard]] std::optional<double> bisection() const override;
  [[nodiscard]] std::string node_name(NodeId node) const override;
  [[nodiscard]] std::string port_name(PortId port) const override;
  [[nodiscard]] std::vector<PortId> resolve(std::string_view target) const override;
  [[nodiscard]] NodeId representative(NodeId node) const override;
  [[nodiscard]] std::optional<int> plane_of(NodeId node) const override;
  [[nodiscard]] int site_count() const override { return count_; }
  [[nodiscard]] Bandwidth rate_between_sites() const override { return port_rate_ * ports_; }
  [[nodiscard]] bool is_border(NodeId node) const override { return node >= first_router(); }
  [[nodiscard]] Route longest_route_in_site() const override { return site_.longest_route(); }

  /// Returns the Clos that every site is a copy of. Its top switches' uplinks are the trunks.
  [[nodiscard]] const Clos& site() const { return site_; }
  [[nodiscard]] int ports() const { return ports_; }
  [[nodiscard]] Bandwidth port_rate() const { return port_rate_; }
  [[nodiscard]] int routers() const { return routers_; }
  [[nodiscard]] int trunks_per_router() const { return planes() * top_switches_; }
  /// The default number of routers never exceeds this, however many ports there are.
  [[nodiscard]] int max_default_routers() const { return max_default_routers_; }
  /// The most links to each other site that one router has ports for.
  [[nodiscard]] int max_links_per_router() const;
  [[nodiscard]] Bandwidth trunk_rate() const { return link_kinds_[trunk_up_].rate; }
  [[nodiscard]] const FibreRoute& fibre_between(int one, int other) const {
    return routes_[one * count_ + other];
  }
  /// Neighbouring ports share a fibre pair, as DWDM wavelengths.
  [[nodiscard]] int ports_per_fibre() const;

  /// The port at which long-haul link `index` leaves one site for another.
  [[nodiscard]] PortId long_haul_port(int from, int to, int index) const;

  /// Returns the long-haul link that an entropy value selects under source routing.
  [[nodiscard]] int link_of(Entropy entropy) const;

  /// A GPU or switch as its own site's fabric numbers it, or else a router's number in its site.
  struct Local {
    int site;
    NodeId node;
  };
  [[nodiscard]] Local local(NodeId node) const;

 private:
  /// Remembers which nodes can still reach one GPU.
  class Reachability;

  [[nodiscard]] std::uint32_t egress(std::uint32_t node, bool is_source_routed, std::uint64_t salt,
                                     const FlowLabel& flow) const override;

  [[nodiscard]] NodeId first_router() const { return count_ * site_.node_count(); }
  [[nodiscard]] NodeId router_at(int site, int index) const {
    return first_router() + site * routers_ + index;
  }
  [[nodiscard]] NodeId global(int site, NodeId node) const;
  [[nodiscard]] int top_tier() const { return static_cast<int>(site_.tiers().size()) - 1; }
  [[nodiscard]] bool is_top(NodeId local_node) const {
    return !site_.is_gpu(local_node) && site_.place_of(local_node).tier == top_tier();
  }
  [[nodiscard]] int links_at(int router) const { return ceil_div(ports_ - router, routers_); }
  /// The site at the far end of a router's long-haul port, and the link's number, which is too
  /// large if the port is empty.
  [[nodiscard]] std::pair<int, int> long_haul_at(PortId port) const;
  [[nodiscard]] NextHops healthy_hops(NodeId node, NodeId gpu) const;

  void add_site_ports(int site, std::span<const TargetPart> parts, std::vector<PortId>& out) const;
  void add_router_ports(int site, std::span<const TargetPart> parts,
                        std::vector<PortId>& out) const;
  void add_long_haul_ports(int site, std::span<const TargetPart> parts,
                           std::vector<PortId>& out) const;

  int count_;
  int ports_;
  Bandwidth port_rate_;
  std::vector<FibreRoute> routes_;
  int max_default_routers_;
  int routers_;
  Clos site_;
  int top_switches_;  // In one plane.
  /// The radix of a path number's highest digit, which picks the long-haul link.
  std::uint32_t link_digits_;
  std::vector<LinkKind> link_kinds_;
  int trunk_up_;  // The link kind of a trunk going up. The next kind is the way down.
  std::vector<int> long_haul_kinds_;  // Indexed as routes_ is.
};

}  // namespace sennit::fabric
