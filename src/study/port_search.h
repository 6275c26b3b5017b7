#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scenario/scenario.h"
#include "study/batch.h"
#include "study/dci.h"

namespace sennit::study {

/// A search, by simulation, for the fewest long-haul ports that keep a share of the throughput that
/// the same GPUs would have in one site.
struct PortSearch {
  struct Trial {
    int ports = 0;                 // Between each two sites.
    std::optional<Duration> time;  // Absent if the work did not finish.
    double efficiency = 0;         // The lowest among the jobs that count.
  };

  scenario::Document document;  // With the engine that all runs use.
  scenario::Scenario scenario;
  double efficiency = 0;
  scenario::Scenario single_site;
  std::string baseline;  // What `single_site` is, in words.
  scenario::Optics assumed;
  bool has_fixed_trunks = false;  // If set, the trunks do not grow with the ports.

  sim::Result single_site_result;
  std::vector<Trial> trials;  // By ports. None if even one site does not finish.
  /// Absent if no number of ports is enough. Otherwise one port fewer was simulated and fell short.
  std::optional<DciPlan> plan;
};

/// Reads the scenario and simulates nothing.
PortSearch prepare_port_search(scenario::Document document, double efficiency,
                               scenario::Optics assumed);

/// Efficiency is measured on the training jobs, or on all jobs if none trains.
void run_port_search(PortSearch& search, const BatchOptions& options);

}  // namespace sennit::study
