#include "study/dci.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace sennit::study {
namespace {

/// Rounds up, to at least 1. A quotient that is whole but for a rounding error is not rounded up.
std::int64_t whole_needed(double quotient) {
  return std::max<std::int64_t>(std::llround(std::ceil(quotient * (1 - 1e-12))), 1);
}

/// Prefers an optic of the port's own rate, or else the nearest rate. Ties go to the fewest
/// regenerators, and then to the lowest power.
const scenario::Optic& choose_optic(const std::vector<scenario::Optic>& modules,
                                    const DciLinks& links) {
  return *std::ranges::min_element(modules, {}, [&](const scenario::Optic& optic) {
    return std::tuple(std::max(optic.rate / links.port_rate, links.port_rate / optic.rate),
                      whole_needed(links.route.metres / optic.reach_metres), optic.watts);
  });
}

}  // namespace

std::int64_t DciDemand::ports(Bandwidth port_rate, double oversubscription) const {
  return whole_needed(static_cast<double>(gpus) * (nic_rate / port_rate) / oversubscription);
}

DciPlan plan_dci(const DciDemand& demand, const DciLinks& links, const scenario::Optics& assumed) {
  DciPlan plan{demand, links, assumed, choose_optic(assumed.modules, links)};
  const scenario::Optic& optic = plan.optic;
  const double metres = links.route.metres;
  const std::int64_t waves =
      whole_needed(static_cast<double>(links.ports) * (links.port_rate / optic.rate));

  plan.ports = links.ports * links.peers;
  plan.oversubscription = static_cast<double>(demand.gpus) * (demand.nic_rate / links.port_rate) /
                          static_cast<double>(plan.ports);
  plan.optics = waves * links.peers;
  plan.optics_watts = static_cast<double>(plan.optics) * optic.watts;

  plan.waves_per_fibre_pair = static_cast<std::int64_t>(assumed.band_ghz / optic.grid_ghz);
  plan.fibre_pairs = ceil_div(waves, plan.waves_per_fibre_pair);
  if (metres > assumed.longest_span_metres) {
    plan.amplifier_sites = whole_needed(metres / assumed.amplifier_span_metres) - 1;
  }
  plan.regenerator_sites = whole_needed(metres / optic.reach_metres) - 1;
  // A regenerator has two modules for each wavelength: one receives it and one sends it on.
  plan.regenerator_watts =
      2 * static_cast<double>(waves) * static_cast<double>(plan.regenerator_sites) * optic.watts;

  plan.round_trip = 2 * links.route.delay();
  plan.in_flight = bytes_in(plan.round_trip, links.port_rate);
  plan.buffer = std::llround(static_cast<double>(plan.in_flight) * assumed.buffer_rtts);
  return plan;
}

}  // namespace sennit::study
