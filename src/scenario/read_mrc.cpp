#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "fabric/srv6.h"
#include "scenario/read_switches.h"
#include "scenario/transport_readers.h"

namespace sennit::scenario {
namespace {

namespace mrc = transport::mrc;

/// Between sites, the sequence ranges cover this many round trips by default: one for the path,
/// and the rest for its queue and for a loss to be mended while the sender goes on.
constexpr double kRangeRtts = 2.5;

fabric::Forwarding read_forwarding(Section& section, const fabric::Topology& topology) {
  const bool has_srv6 = fits_srv6(topology);
  const auto mode =
      static_cast<fabric::Forwarding>(section.choice("forwarding", has_srv6 ? "srv6" : "ecmp"));
  if (mode == fabric::Forwarding::kSrv6 && !has_srv6) {
    section.refuse("forwarding",
                   "needs a Clos whose switches 16 bits can name; write forwarding = \"ecmp\"");
  }
  return mode;
}

void read_mrc_timers(Section& section, PerPath derived, mrc::Config& config) {
  config.timeout = derived.duration("timeout", config.base_rtt + config.sack_delay, config.timeout);
  const int retries = section.integer("retries", {.fallback = config.retries()});
  config.steady_retries = std::min(retries, config.steady_retries);
  config.doubling_retries = retries - config.steady_retries;
  if (config.timeout > 1min) section.refuse("timeout", "is too large; write \"60s\" or less");
  config.reorder_window = derived.duration("reorder_window", 0s, config.reorder_window);
  // A round of probes must have time to finish before the next begins.
  config.probe_interval = derived.duration(
      "probe_interval", config.base_rtt * (config.probe_successes + 1), config.probe_interval);
}

/// `config` comes as that of connections within a site.
sim::LongHaulTransport fit_mrc(Section& section, const sim::Simulation& simulation,
                               const Crossing& crossing, mrc::Config config) {
  const fabric::Topology& topology = *simulation.topology;
  PerPath derived(section, topology);
  mrc::LongHaul long_haul{config.base_rtt, config.nic_rate, crossing.marking_queue,
                          notice_gap(simulation.switches)};
  config.base_rtt = crossing.span.base_rtt;
  config.nic_rate = std::min(config.nic_rate, topology.rate_between_sites());
  const Duration in_sites = worst_queueing(simulation.switches, crossing.span);
  config.derive_timers(in_sites + crossing.longest_queue);
  // Neither grows with the fibre, and a longer wait would only put off a resend.
  config.sack_delay = long_haul.site_rtt / 2;
  config.reorder_window =
      config.sack_delay +
      (in_sites + (crossing.has_one_queue ? 0s : crossing.longest_queue)) * 2 / 3;
  read_mrc_timers(section, derived, config);

  const Bytes held = bytes_in(config.base_rtt, config.nic_rate) / config.sizes.full_packet();
  config.psn_range = derived.integer("psn_range", mrc::kLargestPsnRange);
  const double wanted = std::ceil(kRangeRtts * static_cast<double>(held) / config.psn_range);
  long_haul.queue_pairs = derived.integer(
      "queue_pairs", static_cast<int>(std::clamp<double>(wanted, 1, sim::kMaxQueuePairs)));
  config.long_haul = long_haul;
  return {config, long_haul.queue_pairs};
}

void warn_of_short_range(Section& section, const sim::Simulation& simulation) {
  const auto [from, to] = simulation.topology->farthest_gpus();
  const auto& config = std::get<mrc::Config>(simulation.transport_between(from, to));
  const Bytes needed = bytes_in(config.base_rtt, config.nic_rate) / config.sizes.full_packet();
  if (needed <= config.psn_range * simulation.queue_pairs_between(from, to)) return;
  if (config.psn_range == mrc::kLargestPsnRange && simulation.topology->site_count() > 1) {
    return section.warn("queue_pairs",
                        fmt::format("is too few for the {} packets that the longest path holds, "
                                    "at {} each, which caps a flow's rate",
                                    needed, config.psn_range));
  }
  section.warn("psn_range",
               fmt::format("is less than the {} packets that the longest path holds, which caps "
                           "a flow's rate; raise it or queue_pairs",
                           needed));
}

}  // namespace

void read_mrc(Section& root, Section& section, sim::Simulation& simulation) {
  const fabric::Topology& topology = *simulation.topology;
  auto& config = simulation.transport.emplace<mrc::Config>();
  const std::size_t controller = read_controller(section, kMrcControllers, kRoceControllers);
  config.controller = static_cast<mrc::Controller>(controller);
  config.sizes = read_sizes(section, mrc::kPacketSizes);
  config.planes = topology.planes();
  config.paths = section.integer("paths", {.min = config.planes, .fallback = config.paths});
  PerPath derived(section, topology);
  simulation.queue_pairs = derived.integer("queue_pairs", 1);
  simulation.routing.mode = read_forwarding(section, topology);
  simulation.transport_name = fmt::format("MRC with cc = {}", kMrcControllers[controller]);

  const Span span(topology, topology.longest_route_in_site(), config.sizes);
  read_switches(root,
                {.full_packet = config.sizes.full_packet(),
                 .bdp = bytes_in(span.base_rtt, span.port),
                 .heeds_notices = config.controller == mrc::Controller::kNscc},
                simulation);
  config.nic_rate = topology.nic_rate(0);
  config.base_rtt = span.base_rtt;
  config.switches_trim = simulation.switches.trim && simulation.switches.lossless_classes() == 0;
  if (config.controller == mrc::Controller::kFixedWindow &&
      simulation.switches.lossless_classes() == 0) {
    section.warn(
        "cc", "leaves MRC with nothing to slow it, not even PFC; its own controller is \"nscc\"");
  }
  config.derive_timers(worst_queueing(simulation.switches, span));
  read_mrc_timers(section, derived, config);

  config.psn_range = derived.integer("psn_range", config.psn_range);
  fit_to_sites(simulation, [&](const Crossing& crossing) {
    return fit_mrc(section, simulation, crossing, config);
  });
  warn_of_short_range(section, simulation);
}

}  // namespace sennit::scenario
