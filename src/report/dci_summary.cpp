#include <algorithm>

#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "report/amounts.h"
#include "report/studies.h"
#include "report/text_table.h"

namespace sennit::report {
namespace {

std::string kilometres(double metres) { return fmt::format("{:g} km", metres / 1000); }

std::string dci_hardware(const study::DciPlan& plan) {
  const study::DciLinks& links = plan.links;
  const char* each_route = links.peers > 1 ? " to each other site" : "";
  TextTable table(2);
  table.add_row({"Ports a site",
                 fmt::format("{} x {}, which is {:.4g}:1; {} in all sites",
                             format_count(plan.ports), format_bandwidth(links.port_rate),
                             plan.oversubscription, format_count(plan.ports * (links.peers + 1)))});
  table.add_row({"Optics a site", fmt::format("{} x {}, drawing {}", format_count(plan.optics),
                                              plan.optic.name, format_watts(plan.optics_watts))});
  table.add_row({"Fibre pairs", format_count(plan.fibre_pairs) + each_route});
  table.add_row({"Amplifier sites", format_count(plan.amplifier_sites) + each_route});
  if (plan.regenerator_sites > 0) {
    table.add_row({"Regenerator sites",
                   fmt::format("{}{}, whose optics draw {}", format_count(plan.regenerator_sites),
                               each_route, format_watts(plan.regenerator_watts))});
  }
  table.add_row({"Round trip", format_duration(plan.round_trip)});
  table.add_row({"In flight a port", format_bytes(plan.in_flight) +
                                         " before feedback can act, which is also PFC's headroom"});
  table.add_row({"Buffer a port", format_bytes(plan.buffer)});
  return table.render();
}

std::string dci_assumptions(const study::DciPlan& plan) {
  const auto& [demand, links, assumed] = std::tie(plan.demand, plan.links, plan.assumed);
  const std::string from_power = demand.megawatts
                                     ? fmt::format(" ({:g} MW at {:g} GPUs each)",
                                                   *demand.megawatts, assumed.gpus_per_megawatt)
                                     : "";
  TextTable table(2);
  table.add_row({"  GPUs a site", fmt::format("{}{}, each with {}", format_count(demand.gpus),
                                              from_power, format_bandwidth(demand.nic_rate))});
  table.add_row(
      {links.peers > 1 ? "  Every route, as the longest" : "  Route",
       fmt::format("{} of {} fibre at {} a km, with no spare ports or second route",
                   kilometres(links.route.metres), name(links.route.fibre),
                   format_duration(fabric::FibreRoute{1000, links.route.fibre}.delay()))});
  table.add_row({"  " + plan.optic.name,
                 fmt::format("{}, reaches {}, {:g} W", format_bandwidth(plan.optic.rate),
                             kilometres(plan.optic.reach_metres), plan.optic.watts)});
  table.add_row({"  A fibre pair", fmt::format("{} of {:g} GHz in {:g} GHz",
                                               format_count(plan.waves_per_fibre_pair, "wave"),
                                               plan.optic.grid_ghz, assumed.band_ghz)});
  table.add_row({"  Amplifiers", fmt::format("every {}, and none on a route of up to {}",
                                             kilometres(assumed.amplifier_span_metres),
                                             kilometres(assumed.longest_span_metres))});
  table.add_row({"  Buffer", fmt::format("{:g} round trips", assumed.buffer_rtts)});
  return "Assumed (--print-optics shows the data, and --optics replaces it)\n" + table.render();
}

std::string port_trials(const study::PortSearch& search) {
  TextTable table(1);
  table.add_row({"Ports between two sites", "time", "throughput", ""});
  table.add_row({"one site", format_duration(search.single_site_result.time), format_share(1), ""});
  for (const auto& [ports, time, efficiency] : search.trials) {
    const bool is_answer = search.plan && search.plan->links.ports == ports;
    // An efficiency just below the target must not be shown rounded up to it.
    const double shown = efficiency < search.efficiency
                             ? std::min(efficiency, search.efficiency - 1e-4)
                             : efficiency;
    table.add_row({format_count(ports), time ? format_duration(*time) : "unfinished",
                   time ? fmt::format("{:.2f}%", shown * 100) : "-", is_answer ? "<" : ""});
  }
  return table.render();
}

std::string port_verdict(const study::PortSearch& search) {
  const std::string goal = fmt::format("{:g}% of one site's throughput", search.efficiency * 100);
  if (search.plan) {
    return fmt::format("The fewest that keep {}: {} a site", goal,
                       format_count(search.plan->ports, "port"));
  }
  if (!search.trials.back().time) return "The work does not finish with any number of ports";
  return fmt::format(
      "No number of ports keeps {}: with enough for every NIC, {} {}", goal,
      search.has_fixed_trunks ? "distance and sites.trunk_rate leave" : "distance alone leaves",
      format_share(search.trials.back().efficiency));
}

}  // namespace

std::string summarize(const study::DciPlan& plan) {
  return dci_hardware(plan) + '\n' + dci_assumptions(plan);
}

std::string summarize(const study::PortSearch& search) {
  if (search.trials.empty()) return "The work does not finish even in one site.\n";
  const sim::Result& single = search.single_site_result;
  std::string text =
      fmt::format("{} (simulated: {}, {} engine)\n\n{}\"One site\" is {}.\n", port_verdict(search),
                  single.transport, single.engine, port_trials(search), search.baseline);
  if (std::ranges::max(search.trials, {}, &study::PortSearch::Trial::efficiency).efficiency >
      1.01) {
    text +=
        "Several sites beat it, so its own fabric holds it back, and the answer may be too low.\n";
  }
  if (!single.engine_leaves_out.empty()) {
    text += fmt::format("The {} engine leaves out {}.\n", single.engine,
                        fmt::join(single.engine_leaves_out, "; "));
  }
  return search.plan ? text + '\n' + summarize(*search.plan) : text;
}

}  // namespace sennit::report
