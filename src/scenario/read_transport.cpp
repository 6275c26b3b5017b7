#include <algorithm>

#include <fmt/core.h>

#include "fabric/sites.h"
#include "scenario/transport_readers.h"

namespace sennit::scenario {
namespace {

constexpr auto kTransportKeys =
    words({"kind", "cc", "payload", "overhead", "control_size", "queue_pairs", "timeout", "retries",
           "paths", "forwarding", "psn_range", "reorder_window", "probe_interval", "dcqcn"});

/// A class that gets less of a port than this is taken to be starved, and timers do not allow for
/// it.
constexpr int kMaxSlowdown = 16;

}  // namespace

void fit_to_sites(sim::Simulation& simulation,
                  const std::function<sim::LongHaulTransport(const Crossing&)>& fit) {
  const auto* sites = dynamic_cast<const fabric::Sites*>(simulation.topology.get());
  if (sites == nullptr) return;
  const int gpus = sites->site().gpu_count();
  for (int from = 0; from < sites->site_count(); ++from) {
    for (int to = 0; to < sites->site_count(); ++to) {
      if (from == to) {
        simulation.long_haul.push_back({simulation.transport, simulation.queue_pairs});
        continue;
      }
      const fabric::LongHaulPort& port =
          simulation.switches.long_haul.at(sites->link(sites->long_haul_port(from, to, 0))->kind);
      const auto drain = [&](Bytes size) {
        return std::min<Duration>(serialization_time(size, sites->port_rate()), 10s);
      };
      // A lossless class queues at both ends of the link.
      const Bytes deepest = port.buffer * std::ssize(simulation.switches.classes) *
                            (simulation.switches.lossless_classes() > 0 ? 2 : 1);
      simulation.long_haul.push_back(fit(Crossing{
          Span(*sites, sites->route(from * gpus, to * gpus), simulation.sizes()), drain(deepest),
          drain(std::min(port.marking.max, port.buffer * 4 / 5)), sites->ports() == 1}));
    }
  }
}

/// A router measures for one interval and reports in the next, so two reports predate a cut.
Duration notice_gap(const fabric::SwitchConfig& switches) {
  return 3 * switches.notice_interval.value_or(0s);
}

transport::PacketSizes read_sizes(Section& section, const transport::PacketSizes& usual) {
  return {.payload = section.size("payload", {64, 32_KiB}, usual.payload),
          .overhead = section.size("overhead", {0, 1_KiB}, usual.overhead),
          .control = section.size("control_size", {1, 1_KiB}, usual.control)};
}

std::size_t read_controller(Section& section, Keys own, Keys others) {
  std::vector<std::string_view> all(own.begin(), own.end());
  std::ranges::copy_if(others, std::back_inserter(all),
                       [&](std::string_view name) { return std::ranges::count(own, name) == 0; });
  const std::size_t chosen = section.choice("cc", all, own[0]);
  if (chosen < own.size()) return chosen;
  section.warn("cc", fmt::format("is not applied: it is for the other transport, so \"{}\" is used",
                                 own[0]));
  section.resolve("cc", {std::string(own[0])});
  return 0;
}

Duration worst_queueing(const fabric::SwitchConfig& switches, const Span& span) {
  const auto depth = [&](Bytes limit) {
    if (switches.lossless_classes() > 0) return *switches.buffer;
    return switches.buffer ? std::min(limit, *switches.buffer) : limit;
  };
  int all_weights = 0;
  for (const fabric::TrafficClass& traffic_class : switches.classes) {
    all_weights += traffic_class.weight;
  }
  const int slowdown = std::min(
      ceil_div(all_weights,
               std::ranges::min(switches.classes, {}, &fabric::TrafficClass::weight).weight),
      kMaxSlowdown);
  const Bytes bytes =
      depth(switches.queue_limit) * (span.route.links - 2) + depth(switches.last_hop_queue_limit);
  return std::min<Duration>(serialization_time(bytes * slowdown, span.port), 10s);
}

void read_transport(Section& root, sim::Simulation& simulation) {
  Section section = root.section("transport", kTransportKeys);
  simulation.routing.seed = sim::seed_for(sim::Stream::kHashing, simulation.seed);
  const bool is_roce = section.choice("kind", words({"mrc", "roce"}), "mrc") == 1;
  (is_roce ? read_roce : read_mrc)(root, section, simulation);
  section.warn_of_unread(
      kTransportKeys, is_roce ? "is not applied: it is for MRC" : "is not applied: it is for RoCE");
}

}  // namespace sennit::scenario
