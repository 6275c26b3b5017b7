#include "sim/packet/environment.h"

#include "sim/packet/bucket_sorter.h"

namespace sennit::sim::packet {
namespace {

/// Hashed paths cannot be told apart, so values are drawn as UDP source ports are.
constexpr std::uint32_t kHashedValues = 1 << 16;

constexpr Bytes kNeverMarked = std::numeric_limits<Bytes>::max();

/// The most that a queue's counter is trusted with.
constexpr Bytes kDeepestQueue = 1_GiB;

/// Makes the scenario's kind of connection, fitted to the fabric between its ends.
class ProtocolOverFabric final : public transport::Protocol {
 public:
  explicit ProtocolOverFabric(const Simulation& simulation) : simulation_(simulation) {}

  [[nodiscard]] std::unique_ptr<transport::Connection> connect(
      NodeId self, transport::ConnectionKey key) const override {
    const fabric::Topology& topology = *simulation_.topology;
    const bool is_source_routed = simulation_.routing.forwarding->is_source_routed;
    return simulation_.transport_between(self, key.peer)
        .connect({.self = self,
                  .key = key,
                  .port_rate = topology.kind_of({self, 0}).rate,
                  .routes = is_source_routed ? topology.route(self, key.peer).paths : kHashedValues,
                  .seed = connection_seed(simulation_, self, key.peer, key.traffic_class,
                                          key.queue_pair)});
  }

 private:
  const Simulation& simulation_;
};

LinkModel model_of(const fabric::LinkKind& kind, const Simulation& simulation) {
  const fabric::SwitchConfig& switches = simulation.switches;
  const double scale = kind.rate / simulation.topology->kind_of({0, 0}).rate;
  const auto scaled = [&](Bytes size) {
    return static_cast<Bytes>(static_cast<double>(size) * scale);
  };
  const Bytes limit = scaled(kind.to_gpu ? switches.last_hop_queue_limit : switches.queue_limit);
  LinkModel model{.time_per_byte = static_cast<std::uint64_t>(
                      serialization_time(1 << LinkModel::kFractionBits, kind.rate).count()),
                  .delay = kind.delay + kind.switch_delay,
                  .pause = transport::PauseFrame::pause_at(kind.rate),
                  .queue_limit = std::clamp(limit, simulation.sizes().full_packet(), kDeepestQueue),
                  .to_gpu = kind.to_gpu};
  for (const fabric::TrafficClass& traffic_class : switches.classes) {
    const auto [min, max, probability] = traffic_class.marking;
    const bool marks = switches.mark_last_hop || !kind.to_gpu;
    model.markings.push_back(marks ? fabric::Marking{scaled(min), scaled(max), probability}
                                   : fabric::Marking{kNeverMarked, kNeverMarked});
  }
  return model;
}

transport::ClassPolicy policy_of(const std::vector<fabric::TrafficClass>& classes,
                                 Bytes full_packet) {
  transport::ClassPolicy policy{.count = static_cast<int>(classes.size())};
  const int lightest = std::ranges::min(classes, {}, &fabric::TrafficClass::weight).weight;
  for (int index = 0; index < policy.count; ++index) {
    if (classes[index].strict) policy.strict |= transport::class_bit(index);
    policy.quantum[index] =
        static_cast<std::int32_t>(full_packet * classes[index].weight / lightest);
  }
  return policy;
}

}  // namespace

Environment::Environment(const Simulation& described)
    : simulation(described),
      topology(*described.topology),
      gpus(topology.gpu_count()),
      gpus_per_site(gpus / topology.site_count()),
      gpu_regions(ceil_div(gpus, kGpusPerRegion)),
      full_packet(described.sizes().full_packet()),
      lookahead(std::min(BucketSorter::kLongestWindow, described.trigger_delay)),
      classes(policy_of(described.switches.classes, full_packet)),
      faults(topology, described.faults),
      protocol(std::make_unique<ProtocolOverFabric>(described)) {
  for (const fabric::LinkKind& kind : topology.link_kinds()) {
    lookahead = std::min(lookahead, links.emplace_back(model_of(kind, simulation)).delay);
  }
  for (const auto& [kind, port] : simulation.switches.long_haul) {
    links[kind].queue_limit = port.buffer;
    std::ranges::fill(links[kind].markings, port.marking);
  }
  if (simulation.scale_up.gpus > 1) lookahead = std::min(lookahead, simulation.scale_up.delay);
  for (int index = 0; index < classes.count; ++index) {
    if (simulation.switches.classes[index].lossless) lossless |= transport::class_bit(index);
  }
}

}  // namespace sennit::sim::packet
