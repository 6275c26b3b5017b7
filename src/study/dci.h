#pragma once

#include <optional>

#include "fabric/fibre.h"
#include "scenario/optics.h"

// Sizes a data centre interconnect (DCI) by arithmetic, with no simulation.
namespace sennit::study {

/// What one site could send.
struct DciDemand {
  std::int64_t gpus = 0;
  std::optional<double> megawatts;  // Set if the GPU count came from a power budget.
  Bandwidth nic_rate;

  /// The number of ports that carries the site's rate divided by `oversubscription`.
  [[nodiscard]] std::int64_t ports(Bandwidth port_rate, double oversubscription) const;
};

/// One site's links to each of `peers` others.
struct DciLinks {
  std::int64_t ports = 0;
  int peers = 1;
  Bandwidth port_rate;
  fabric::FibreRoute route;
};

struct DciPlan {
  DciDemand demand;
  DciLinks links;
  scenario::Optics assumed;
  scenario::Optic optic;

  // Of one site.
  std::int64_t ports = 0;
  double oversubscription = 0;
  std::int64_t optics = 0;
  double optics_watts = 0;

  // Of the route to one peer.
  std::int64_t waves_per_fibre_pair = 0;
  std::int64_t fibre_pairs = 0;
  std::int64_t amplifier_sites = 0;
  std::int64_t regenerator_sites = 0;  // Where the route outruns the optic's reach.
  double regenerator_watts = 0;

  // Of one port.
  Duration round_trip{};
  Bytes in_flight = 0;
  Bytes buffer = 0;
};

DciPlan plan_dci(const DciDemand& demand, const DciLinks& links, const scenario::Optics& assumed);

}  // namespace sennit::study
