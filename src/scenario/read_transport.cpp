#include <algorithm>

#include <fmt/core.h>

#include "fabric/sites.h"
#include "scenario/transport_readers.h"

namespace sennit::scenario {
namespace {

constexpr auto kKinds = words({"mrc", "roce"});
constexpr auto kForwardings = words({"srv6", "ecmp"});
constexpr std::array kDcqcnKeys = {
    Key{"g", Key::Number{0, 1}, ""}.or_word("auto"),
    Key{"alpha_period", Key::Time{100ns}, ""}.or_word("auto"),
    Key{"cut_period", Key::Time{}, ""}.or_word("auto"),
    Key{"cnp_interval", Key::Time{}, ""}.or_word("auto"),
    Key{"least_kept", Key::Number{0, 1}, ""}.or_word("auto"),
    Key{"clamp_target", Key::Flag{}, ""}.or_word("auto"),
    Key{"min_rate", Key::Rate{}, ""},
    Key{"rate_timer", Key::Time{1us}, ""}.or_word("auto"),
    Key{"byte_counter", Key::Size{}, ""}.or_word("auto"),
    Key{"fast_recovery_steps", Key::Integer{0, 1000}, ""},
    Key{"additive_step", Key::Rate{}, ""}.or_word("auto"),
    Key{"hyper_step", Key::Rate{}, ""}.or_word("auto"),
};
constexpr std::array kTransportKeys = {
    Key{"kind", Key::Choice{kKinds, "mrc"}, ""},
    Key{"cc", Key::Text{}, ""},
    Key{"payload", Key::Size{64, 32_KiB}, ""},
    Key{"overhead", Key::Size{0, 1_KiB}, ""},
    Key{"control_size", Key::Size{1, 1_KiB}, ""},
    Key{"queue_pairs", Key::Integer{1, sim::kMaxQueuePairs}, ""}.or_word("auto"),
    Key{"timeout", Key::Time{}, ""}.or_word("auto"),
    Key{"retries", Key::Integer{0, 31}, ""},
    Key{"paths", Key::Integer{1, 4096}, ""}.only(Key::Engines::kPacketTransient),
    Key{"forwarding", Key::Choice{kForwardings}, ""},
    Key{"psn_range", Key::Integer{128, transport::mrc::kLargestPsnRange}, ""}.or_word("auto"),
    Key{"reorder_window", Key::Time{}, ""}.or_word("auto"),
    Key{"probe_interval", Key::Time{}, ""}.or_word("auto"),
    Key{"dcqcn", table_of(kDcqcnKeys), ""}.packets_only(),
};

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
  return {.payload = section.size("payload", {.fallback = usual.payload}),
          .overhead = section.size("overhead", {.fallback = usual.overhead}),
          .control = section.size("control_size", {.fallback = usual.control})};
}

std::size_t read_controller(Section& section, std::span<const std::string_view> own,
                            std::span<const std::string_view> others) {
  std::vector<std::string_view> all(own.begin(), own.end());
  std::ranges::copy_if(others, std::back_inserter(all),
                       [&](std::string_view name) { return std::ranges::count(own, name) == 0; });
  const std::size_t chosen = section.choice_among("cc", all, own[0]);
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

Keys transport_keys() { return kTransportKeys; }

void read_transport(Section& root, sim::Simulation& simulation) {
  Section& section = root.table("transport");
  simulation.routing.seed = sim::seed_for(sim::Stream::kHashing, simulation.seed);
  const bool is_roce = section.choice("kind") == 1;
  (is_roce ? read_roce : read_mrc)(root, section, simulation);
  for (const std::string_view key : section.unread()) {
    section.warn(key, is_roce ? "is not applied: it is for MRC" : "is not applied: it is for RoCE");
  }
}

}  // namespace sennit::scenario
