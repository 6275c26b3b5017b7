#include "study/fault_trials.h"

#include <algorithm>
#include <set>
#include <tuple>

#include <fmt/core.h>

#include "study/bill.h"
#include "study/parts.h"

namespace sennit::study {
namespace {

using scenario::Failures;

/// A job that a fault makes this many times slower, or slower than a restart, would be restarted.
constexpr int kMaxSlowdown = 10;

/// The longest job that fits in simulated time at the worst slowdown, after an equally slow
/// warm-up.
constexpr Duration kMaxSlowedTime = sim::kEndOfTime.time_since_epoch() / (2 * kMaxSlowdown + 1);

/// The links that a part's failure takes down, as one list for each fault. A circuit schedule
/// cannot route around one link, so an optical fabric loses the whole switch.
std::vector<std::vector<fabric::PortId>> links_lost_with(const Part& part,
                                                         const sim::Simulation& simulation) {
  if (!simulation.circuits) return {part.ports};
  std::set<int> planes;
  for (const fabric::PortId port : part.ports) planes.insert(port.port);
  std::vector<std::vector<fabric::PortId>> lists;
  lists.reserve(planes.size());
  for (const int plane : planes) {
    lists.push_back(simulation.topology->resolve(fmt::format("plane{}", plane)));
  }
  return lists;
}

/// Runs of one job under one outage each. An outage that is asked for twice is run once.
class Outages {
 public:
  Outages(sim::Simulation base, int job) : base_(std::move(base)), job_(job) {}

  std::size_t ask(const Part& part, Instant at, Instant until = kNever) {
    const Outage outage{part.ports, at, until};
    const auto known = std::ranges::find(outages_, outage);
    if (known != outages_.end()) return known - outages_.begin();
    outages_.push_back(outage);
    sim::Simulation& run = runs_.emplace_back(base_);
    for (std::vector<fabric::PortId>& ports : links_lost_with(part, base_)) {
      run.faults.push_back(
          {.target = part.target, .ports = std::move(ports), .at = at, .until = until});
    }
    if (until != kNever) *run.time_limit += until - at;
    return runs_.size() - 1;
  }

  void run_new(const BatchOptions& options) {
    for (const sim::Result& result : run_all(std::span(runs_).subspan(times_.size()), options)) {
      times_.push_back(result.jobs[job_].time);
    }
  }

  /// Absent if the job did not finish.
  [[nodiscard]] std::optional<Duration> time(std::size_t run) const { return times_[run]; }

 private:
  using Outage = std::tuple<std::vector<fabric::PortId>, Instant, Instant>;

  sim::Simulation base_;
  int job_;
  std::vector<Outage> outages_;
  std::vector<sim::Simulation> runs_;
  std::vector<std::optional<Duration>> times_;
};

/// The runs that tell what one part's fault does.
struct FaultTrial {
  const Part* part = nullptr;
  std::size_t hazard = 0;
  Duration repair{};
  Instant moment{};
  std::size_t struck = 0;            // The run with the part down from `moment` on.
  std::size_t settled = 0;           // The run with it down since long before the job.
  std::optional<std::size_t> brief;  // The run with a repair, if the job needs the part to finish.
};

/// Runs a copy of the job first, with time to be slow. Connections learn their dead paths and their
/// cwnd only once, so in a job of days that cost is negligible and must not be measured.
void add_warm_up(sim::Simulation& simulation, int job, Duration usual_time) {
  if (simulation.jobs.size() == sim::kMaxJobs || usual_time > kMaxSlowedTime) return;
  sim::Job warm_up = simulation.jobs[job];
  warm_up.name += " (warm-up)";
  delay_jobs(simulation, warm_up.start + usual_time * kMaxSlowdown);
  simulation.jobs.push_back(std::move(warm_up));
}

std::int64_t gpus_cut_off(const sim::Simulation& simulation, const Part& part, int job) {
  std::set<fabric::NodeId> nodes;
  for (const fabric::PortId port : part.ports) {
    if (!simulation.topology->is_gpu(port.node)) continue;
    if (simulation.jobs[job].placement.rank_of(port.node)) {
      nodes.insert(port.node / simulation.scale_up.gpus);
    }
  }
  return nodes.empty() ? Effect::kIrreplaceable : std::ssize(nodes) * simulation.scale_up.gpus;
}

Effect effect_of(const FaultTrial& trial, const Outages& outages, Duration healthy,
                 std::int64_t cut_off) {
  Effect effect{.target = trial.part->target};
  const std::optional<Duration> settled = outages.time(trial.settled);
  const std::optional<Duration> struck = outages.time(trial.brief.value_or(trial.struck));
  const Duration slowed = std::max(healthy, settled.value_or(healthy));
  effect.slowdown = to_seconds(slowed - healthy) / to_seconds(healthy);
  effect.crashes = !struck || (!settled && !trial.brief);
  if (!effect.crashes) {
    effect.pause_s = to_seconds(std::max<Duration>(*struck - slowed, 0s));
    // An outage that ends before routing reconverges costs at most its own length.
    if (!trial.brief) effect.pause_s = std::min(effect.pause_s, to_seconds(trial.repair));
  } else if (!settled) {
    effect.lost_gpus = cut_off;
  }
  return effect;
}

Hazard hazard_of(Failures::Kind kind, std::int64_t parts, const Failures& failures) {
  return {.kind = std::string(Failures::kKindNames[kind]),
          .parts = parts,
          .per_second = static_cast<double>(parts) * failures.rates[kind].per_year / kSecondsInYear,
          .repair_s = to_seconds(failures.rates[kind].repair)};
}

/// Adds a hazard for each group and kind that can fail, and returns a trial for each sample.
std::vector<FaultTrial> plan_trials(std::span<const PartGroup> groups, const Failures& failures,
                                    Instant start, Duration length, std::vector<Hazard>& hazards) {
  std::vector<FaultTrial> trials;
  for (const auto kind : {Failures::kLink, Failures::kFlap, Failures::kOptic, Failures::kSwitch}) {
    for (const PartGroup& group : groups) {
      if (group.kind != (kind == Failures::kFlap ? Failures::kLink : kind)) continue;
      if (failures.rates[kind].per_year == 0) continue;
      const std::int64_t count = std::ssize(group.samples);
      for (std::int64_t sample = 0; sample < count; ++sample) {
        trials.push_back({&group.samples[sample], hazards.size(), failures.rates[kind].repair,
                          start + length / (2 * count) * (2 * sample + 1)});
      }
      hazards.emplace_back(hazard_of(kind, group.count, failures)).place = group.place;
    }
  }
  return trials;
}

}  // namespace

void delay_jobs(sim::Simulation& simulation, Duration delay) {
  for (sim::Job& job : simulation.jobs) job.start += delay;
  if (simulation.time_limit) *simulation.time_limit += delay;
}

FaultTrials try_faults(sim::Simulation simulation, int job, const Failures& failures,
                       const BatchOptions& options) {
  const auto run_healthy = [&] { return std::move(run_all({&simulation, 1}, options).front()); };
  // Every job starts late, so that routing can reconverge around a fault before the job begins.
  delay_jobs(simulation, simulation.routing.reconvergence.value_or(0s) + 1ms);
  FaultTrials found{.healthy = run_healthy()};
  if (found.healthy.jobs[job].time && simulation.engine == sim::Engine::kPacket) {
    add_warm_up(simulation, job, *found.healthy.jobs[job].time);
    found.healthy = run_healthy();
  }
  const std::optional<Duration> healthy = found.healthy.jobs[job].time;
  if (healthy.value_or(0s) == 0s) return found;

  const sim::Job& priced = simulation.jobs[job];
  if (failures.rates[Failures::kGpu].per_year > 0) {
    found.hazards.push_back(hazard_of(Failures::kGpu, priced.placement.size(), failures));
    found.hazards.back().effects = {{.crashes = true, .lost_gpus = simulation.scale_up.gpus}};
  }
  const std::vector<PartGroup> groups = parts_above(simulation, job, failures.samples);
  std::vector<FaultTrial> trials =
      plan_trials(groups, failures, Instant(priced.start), *healthy, found.hazards);

  const Duration slowest = std::min(*healthy, 2 * kMaxSlowedTime) * kMaxSlowdown;
  simulation.time_limit = priced.start + std::max(*healthy + failures.restart_time, slowest);
  Outages outages(simulation, job);
  for (FaultTrial& trial : trials) {
    trial.struck = outages.ask(*trial.part, trial.moment);
    trial.settled = outages.ask(*trial.part, Instant{});
  }
  outages.run_new(options);
  for (FaultTrial& trial : trials) {
    const bool is_survived = outages.time(trial.struck) && outages.time(trial.settled);
    if (is_survived || trial.repair > *healthy + simulation.stall_timeout) continue;
    const Instant at = std::max(Instant(priced.start), trial.moment - trial.repair / 2);
    trial.brief = outages.ask(*trial.part, at, at + trial.repair);
  }
  outages.run_new(options);
  for (const FaultTrial& trial : trials) {
    found.hazards[trial.hazard].effects.push_back(
        effect_of(trial, outages, *healthy, gpus_cut_off(simulation, *trial.part, job)));
  }
  return found;
}

}  // namespace sennit::study
