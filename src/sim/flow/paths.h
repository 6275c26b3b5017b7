#pragma once

#include <memory>
#include <unordered_map>

#include "sim/flow/link_faults.h"
#include "sim/flow/network_model.h"

namespace sennit::sim::flow {

/// The links that a load takes. Its flow's rate is that of its busiest connection.
struct Path {
  std::vector<Use> uses;
  double limit = kUnlimited;
  double line_rate = kUnlimited;  // The rate that its senders' own ports would allow.
  /// The bundles that faults touch among those that it, or its acknowledgements, take or would.
  std::vector<BundleId> exposed;
  int bursts = 1;  // This is copied from the load.
  bool is_cut = false;
  // These two describe the longest connection, or within a site the site's longest route.
  const transport::Transport* transport = nullptr;
  Duration round_trip{};
  std::uint64_t epoch = 0;  // The path was found in this epoch of the faults.
  std::uint64_t ends = 0;   // The first flow's endpoints. Waves that share them share connections.
};

/// Finds and remembers the paths of loads: spread over bundles if the transport sprays, and
/// otherwise hashed link by link, just as the packet engine would hash them.
class Paths {
 public:
  Paths(const Simulation& simulation, Links& links, const LinkFaults& link_faults);

  /// The same object for as long as no fault changes it.
  std::shared_ptr<Path> find(Instant now, const Load& load);

  /// The bytes on the wire of the load's busiest connection.
  [[nodiscard]] double busiest_connection(std::span<const Flow> flows) const;

 private:
  struct Connections {
    int count = 1;
    double bytes_each = 0;
  };

  [[nodiscard]] Connections connections_of(const Flow& flow) const;
  std::shared_ptr<Path> build(Instant now, const Load& load);
  void spray(const Flow& flow, double weight, Path& path);
  void hash(Instant now, const fabric::FlowLabel& label, double weight, Path& path);
  [[nodiscard]] fabric::FlowLabel label_of(NodeId from, NodeId to, int job, int queue_pair) const;
  [[nodiscard]] double sprayed_limit(Instant now, const Flow& flow, int connections) const;
  [[nodiscard]] double go_back_limit(Instant now, Duration round_trip) const;
  [[nodiscard]] bool crosses_sites(const Flow& flow) const {
    return !simulation_.long_haul.empty() &&
           topology_.site_of(flow.from) != topology_.site_of(flow.to);
  }
  void add_weight(BundleId bundle, double weight, Path& path);

  const Simulation& simulation_;
  const fabric::Topology& topology_;
  Links& links_;
  const LinkFaults& link_faults_;
  Duration site_round_trip_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Path>> of_messages_;
  std::vector<std::shared_ptr<Path>> of_waves_;
  std::unordered_map<NodeId, fabric::Router> routers_;
  // These members describe the path being built.
  std::vector<double> weights_;
  std::vector<BundleId> weighted_;
  std::vector<std::pair<NodeId, double>> reached_;
  std::vector<fabric::PortId> ports_;
};

}  // namespace sennit::sim::flow
