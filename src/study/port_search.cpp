#include "study/port_search.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "fabric/sites.h"

namespace sennit::study {
namespace {

bool erase_key(Value& table, std::string_view key) {
  return table.as<Value::Table>()->remove_if(
             [&](const Value::Member& member) { return member.key == key; }) > 0;
}

const fabric::Sites& sites_of(const scenario::Scenario& scenario) {
  return dynamic_cast<const fabric::Sites&>(*scenario.simulation.topology);
}

DciDemand demand_of(const fabric::Sites& sites) {
  return {.gpus = sites.site().gpu_count(), .nic_rate = sites.nic_rate(0)};
}

bool fixes_routers(const PortSearch& search) {
  return search.scenario.resolved.find("sites")->find("routers")->as<std::int64_t>() != nullptr;
}

/// If the scenario fixes the number of routers, each needs a port.
int min_ports(const PortSearch& search) {
  return fixes_routers(search) ? sites_of(search.scenario).routers() : 1;
}

/// Enough ports to carry every NIC of a site at full rate, up to what the routers can hold.
int max_ports(const PortSearch& search) {
  const fabric::Sites& sites = sites_of(search.scenario);
  const std::int64_t routers =
      fixes_routers(search) ? sites.routers() : sites.max_default_routers();
  const std::int64_t room =
      std::min<std::int64_t>(routers * sites.max_links_per_router(), fabric::kMaxLongHaulPorts);
  return static_cast<int>(std::clamp<std::int64_t>(demand_of(sites).ports(sites.port_rate(), 1),
                                                   min_ports(search), room));
}

/// Reads the single-site baseline. One site's fabric may be too small for all the GPUs, so this
/// falls back to more tiers, and then to sites at zero distance.
void read_single_site(PortSearch& search) {
  const auto is_readable = [&](const scenario::Document& document) {
    try {
      search.single_site = scenario::read_scenario(document);
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  scenario::Document document = search.document;
  erase_key(document.root, "sites");
  search.baseline = "the same fabric, with all the GPUs in one site";
  if (is_readable(document)) return;
  if (erase_key(document.root["fabric"], "tiers") && is_readable(document)) {
    search.baseline +=
        fmt::format(", on the {} tiers that they need",
                    search.single_site.resolved.find("fabric")->find("tiers")->brief());
    return;
  }
  document = search.document;
  erase_key(document.root["sites"], "pair");
  document.root["sites"]["distance"].data = "0km";
  document.root["sites"]["ports"].data = std::int64_t{max_ports(search)};
  search.single_site = scenario::read_scenario(document);
  search.baseline = "the sites side by side and fully joined, since no one such fabric holds them";
}

/// Under DiLoCo, the steps that are simulated are not in the proportions of a long run.
Duration pace_of(const sim::JobResult& job) {
  return job.training ? job.training->step : *job.time;
}

class Searcher {
 public:
  Searcher(PortSearch& search, const BatchOptions& options)
      : search_(search),
        options_(options),
        max_runs_(2 + static_cast<int>(std::log2(2.0 * max_ports(search)))) {}

  void run() && {
    search_.single_site_result = simulate(search_.single_site.simulation);
    if (search_.single_site_result.status != sim::Status::kComplete) return;
    int too_few = min_ports(search_) - 1;
    int enough = max_ports(search_);
    if (!is_enough(enough)) return;
    if (const double guess = ports_to_hide_traffic(); guess > too_few && guess < enough) {
      const auto ports = static_cast<int>(guess);
      (is_enough(ports) ? enough : too_few) = ports;
      max_runs_ = runs_ + 1 + static_cast<int>(std::log2(enough - too_few));
    }
    while (enough - too_few > 1) {
      // Bisects at the geometric mean, since the answer may span four orders of magnitude.
      const auto middle = static_cast<int>(std::sqrt((too_few + 1.0) * enough));
      const int ports = std::clamp(middle, too_few + 1, enough - 1);
      (is_enough(ports) ? enough : too_few) = ports;
    }
    std::ranges::sort(search_.trials, {}, &PortSearch::Trial::ports);

    const fabric::Sites& sites = sites_of(search_.scenario);
    const auto [from, to] = sites.farthest_gpus();
    search_.plan = plan_dci(demand_of(sites),
                            {enough, sites.site_count() - 1, sites.port_rate(),
                             sites.fibre_between(sites.site_of(from), sites.site_of(to))},
                            search_.assumed);
  }

 private:
  sim::Result simulate(const sim::Simulation& simulation) {
    max_runs_ = std::max(max_runs_, runs_ + 1);
    const auto tell = [&](const sim::Progress& progress) {
      if (options_.on_progress) options_.on_progress(runs_ + progress.fraction, max_runs_);
    };
    sim::Result result = sim::run(simulation, {.threads = options_.threads, .on_progress = tell});
    ++runs_;
    return result;
  }

  /// So many would carry the last trial's bytes in the time that it had to spare. They are mostly
  /// enough, and far fewer than the most.
  [[nodiscard]] double ports_to_hide_traffic() const {
    const PortSearch::Trial& trial = search_.trials.back();
    const fabric::Sites& sites = sites_of(search_.scenario);
    const double spare = to_seconds(*trial.time) * (trial.efficiency / search_.efficiency - 1);
    const double each_way =
        static_cast<double>(inter_site_bytes_) / (sites.site_count() * (sites.site_count() - 1));
    return std::ceil(each_way / sites.port_rate().bytes_per_second() / spare);
  }

  bool is_enough(int ports) {
    scenario::Document document = search_.document;
    document.root["sites"]["ports"].data = std::int64_t{ports};
    const sim::Result result = simulate(scenario::read_scenario(document).simulation);
    PortSearch::Trial& trial = search_.trials.emplace_back(PortSearch::Trial{ports});
    if (result.status != sim::Status::kComplete) return false;
    inter_site_bytes_ = result.network.inter_site_bytes;
    trial.time = result.time;
    trial.efficiency = efficiency_of(result);
    return trial.efficiency >= search_.efficiency;
  }

  [[nodiscard]] double efficiency_of(const sim::Result& result) const {
    const Value::Array& jobs = *search_.scenario.resolved.find("job")->as<Value::Array>();
    const auto trains = [](const Value& job) {
      return *job.find("kind")->as<std::string>() == "training";
    };
    const bool any_trains = std::ranges::any_of(jobs, trains);
    std::optional<double> least;
    for (std::size_t job = 0; job < result.jobs.size(); ++job) {
      const Duration time = pace_of(result.jobs[job]);
      if (time == 0s || trains(jobs[job]) != any_trains) continue;
      const double share =
          to_seconds(pace_of(search_.single_site_result.jobs[job])) / to_seconds(time);
      least = std::min(least.value_or(share), share);
    }
    return least.value_or(1);
  }

  PortSearch& search_;
  const BatchOptions& options_;
  int max_runs_;
  int runs_ = 0;
  Bytes inter_site_bytes_ = 0;
};

}  // namespace

PortSearch prepare_port_search(scenario::Document document, double efficiency,
                               scenario::Optics assumed) {
  PortSearch search{.scenario = scenario::read_scenario(document),
                    .efficiency = efficiency,
                    .assumed = std::move(assumed)};
  const sim::Simulation& simulation = search.scenario.simulation;
  if (simulation.topology->site_count() == 1) {
    throw InputError(document.root.location(),
                     "the scenario has one site, and so no ports to count; add [sites] with count "
                     "= 2 and distance = \"100km\"");
  }
  if (!simulation.faults.empty()) {
    search.scenario.findings.warnings.emplace_back(
        "faults are not applied: the search sizes a healthy network, so add ports to spare");
  }
  search.has_fixed_trunks =
      *search.scenario.resolved.find("sites")->find("trunk_rate")->as<std::string>() != "auto";
  erase_key(document.root, "fault");
  // All runs use one engine, or the engines' difference would look like the cost of distance.
  document.root["engine"].data = simulation.engine == sim::Engine::kFlow ? "flow" : "packet";
  search.document = std::move(document);
  read_single_site(search);
  if (std::ranges::any_of(*search.scenario.resolved.find("job")->as<Value::Array>(),
                          [](const Value& job) { return job.find("diloco") != nullptr; })) {
    search.baseline +=
        ". Under DiLoCo, time is that of the few steps simulated, and throughput is that of a long "
        "run. It counts steps, and not convergence";
  }
  return search;
}

void run_port_search(PortSearch& search, const BatchOptions& options) {
  Searcher(search, options).run();
}

}  // namespace sennit::study
