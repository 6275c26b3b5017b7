#include <fmt/core.h>

#include "scenario/read_switches.h"
#include "scenario/transport_readers.h"

namespace sennit::scenario {
namespace {

namespace roce = transport::roce;

constexpr Duration kLongestRoceTimeout = 4096ns * (1 << 24);

roce::DcqcnConfig read_dcqcn(Section& section, const fabric::Topology& topology,
                             const roce::DcqcnConfig& preset) {
  PerPath derived(section, topology);
  return {.cnp_interval = derived.duration("cnp_interval", 0s, preset.cnp_interval),
          .g = derived.number("g", preset.g),
          .alpha_period = derived.duration("alpha_period", 100ns, preset.alpha_period),
          .cut_period = derived.duration("cut_period", 0s, preset.cut_period),
          .least_kept = derived.number("least_kept", preset.least_kept),
          .clamp_target = derived.is_left_open("clamp_target")
                              ? preset.clamp_target
                              : section.flag("clamp_target", preset.clamp_target),
          .min_rate = section.rate("min_rate", preset.min_rate),
          .rate_timer = derived.duration("rate_timer", 1us, preset.rate_timer),
          .byte_counter = derived.is_left_open("byte_counter")
                              ? preset.byte_counter
                              : section.size("byte_counter", {.fallback = preset.byte_counter}),
          .fast_recovery_steps =
              section.integer("fast_recovery_steps", {.fallback = preset.fast_recovery_steps}),
          .additive_step = derived.rate("additive_step", preset.additive_step),
          .hyper_step = derived.rate("hyper_step", preset.hyper_step)};
}

void read_roce_timeout(Section& section, const fabric::Topology& topology, const Span& span,
                       Duration queueing, roce::Config& config) {
  // Timeouts are 4.096 us times a power of two. Well-tuned clusters use milliseconds.
  const Duration longest_wait = 2 * span.base_rtt + queueing;
  for (config.timeout = 4096ns * 1024; config.timeout < longest_wait;) config.timeout *= 2;
  config.timeout = PerPath(section, topology)
                       .duration("timeout", span.base_rtt + config.ack_delay, config.timeout);
  if (config.timeout > kLongestRoceTimeout) {
    section.refuse("timeout", "is too large; write \"60s\" or less");
  }
}

/// A preset's constants and the marking that goes with them, in the order of kRoceControllers.
std::pair<std::optional<roce::DcqcnConfig>, fabric::Marking> roce_preset(std::size_t controller,
                                                                         Bandwidth port) {
  // NVIDIA leaves marking to the switch, so its preset takes SONiC's template.
  if (controller == 0) return {roce::DcqcnConfig::nvidia(), {1_MiB, 2_MiB, 0.05}};
  if (controller == 1) return {roce::DcqcnConfig::paper(), {5_kB, 200_kB, 0.01}};
  if (controller == 2) {
    return {roce::DcqcnConfig::hpcc(port), {bytes_in(32us, port), bytes_in(128us, port), 0.2}};
  }
  return {std::nullopt, {kLargestBuffer, kLargestBuffer, 1}};
}

}  // namespace

void read_roce(Section& root, Section& section, sim::Simulation& simulation) {
  const fabric::Topology& topology = *simulation.topology;
  auto& config = simulation.transport.emplace<roce::Config>();
  const std::size_t controller = read_controller(section, kRoceControllers, kMrcControllers);
  config.sizes = read_sizes(section, roce::kPacketSizes);
  config.planes = topology.planes();
  simulation.queue_pairs = section.integer("queue_pairs", {.fallback = config.planes});
  if (simulation.queue_pairs % config.planes != 0) {
    section.warn("queue_pairs", fmt::format("does not load the {} planes evenly", config.planes));
  }
  simulation.routing.mode = fabric::Forwarding::kEcmp;
  simulation.transport_name = fmt::format("RoCE with cc = {}", kRoceControllers[controller]);

  const Span span(topology, topology.longest_route_in_site(), config.sizes);
  const auto [preset, marking] = roce_preset(controller, span.port);
  if (preset) config.dcqcn = read_dcqcn(section.table("dcqcn"), topology, *preset);
  section.warn_of_unread({"dcqcn"}, "is not applied: cc is \"none\"");
  read_switches(root,
                {true, config.sizes.full_packet(), bytes_in(span.base_rtt, span.port), marking,
                 preset.has_value()},
                simulation);

  config.ack_delay = span.base_rtt;
  read_roce_timeout(section, topology, span, worst_queueing(simulation.switches, span), config);
  config.retries = section.integer("retries", {.max = 7, .fallback = config.retries});
  fit_to_sites(simulation, [&](const Crossing& crossing) {
    roce::Config fitted = config;
    if (preset) {
      fitted.dcqcn = read_dcqcn(section.table("dcqcn"), topology,
                                preset->stretched_to(crossing.span.base_rtt, span.port));
      fitted.dcqcn->notice_gap = notice_gap(simulation.switches);
    }
    read_roce_timeout(section, topology, crossing.span,
                      worst_queueing(simulation.switches, crossing.span) + crossing.longest_queue,
                      fitted);
    return sim::LongHaulTransport{fitted, simulation.queue_pairs};
  });
}

}  // namespace sennit::scenario
