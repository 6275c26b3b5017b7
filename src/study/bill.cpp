#include "study/bill.h"

#include "fabric/inventory.h"

namespace sennit::study {
namespace {

using scenario::Prices;

constexpr double kJoulesInKwh = 3.6e6;

double network_total(const Bill& bill, double Prices::Price::*measure) {
  double total = 0;
  for (std::size_t item = 0; item < bill.quantities.size(); ++item) {
    if (item != Prices::kGpu) total += bill.quantities[item] * (bill.prices.items[item].*measure);
  }
  return total;
}

/// An unused port is paid for too, at the mean rate of the switch's ports.
double capacity_in_switches(const fabric::Topology& topology, fabric::NodeId node) {
  const int ports = topology.port_count(node);
  Bandwidth rate;
  int wired = 0;
  for (int port = 0; port < ports; ++port) {
    const std::optional<fabric::Link> link = topology.link({node, port});
    if (!link) continue;
    rate = rate + topology.link_kinds()[link->kind].rate;
    ++wired;
  }
  return wired == 0 ? 0 : rate / Prices::kSwitchCapacity * ports / wired;
}

}  // namespace

double Bill::network_usd() const { return network_total(*this, &Prices::Price::usd); }

double Bill::network_watts() const { return network_total(*this, &Prices::Price::watts); }

double Bill::write_off_per_second(std::size_t item) const {
  return quantities[item] * prices.items[item].usd / (prices.years * kSecondsInYear);
}

double Bill::electricity_per_second() const {
  const double gpu_watts = quantities[Prices::kGpu] * prices.items[Prices::kGpu].watts;
  return (network_watts() + gpu_watts) * prices.usd_per_kwh / kJoulesInKwh;
}

double Bill::usd_per_second() const {
  double total = electricity_per_second();
  for (std::size_t item = 0; item < quantities.size(); ++item) total += write_off_per_second(item);
  return total;
}

Bill make_bill(const sim::Simulation& simulation, const Prices& prices) {
  const fabric::Topology& topology = *simulation.topology;
  const fabric::Inventory inventory = take_inventory(topology, *simulation.routing.forwarding);
  Bill bill{.switches = inventory.switches, .optics = inventory.optics, .prices = prices};
  for (int node = topology.gpu_count(); node < topology.node_count(); ++node) {
    if (simulation.circuits) {
      bill.quantities[Prices::kCircuitPort] += topology.port_count(node);
    } else {
      bill.quantities[Prices::kSwitch] += capacity_in_switches(topology, node);
    }
  }
  bill.quantities[Prices::kOptic] = static_cast<double>(bill.optics);
  if (const auto& long_haul = inventory.interconnect) {
    bill.quantities[Prices::kCoherentOptic] = static_cast<double>(long_haul->coherent_optics) *
                                              (long_haul->port_rate / fabric::kOpticRate);
    bill.optics += long_haul->coherent_optics;
  }
  bill.quantities[Prices::kNic] = inventory.gpus * (inventory.nic_rate / Prices::kNicRate);
  bill.quantities[Prices::kGpu] = inventory.gpus;
  return bill;
}

}  // namespace sennit::study
