#include "sim/flow/engine.h"

#include <algorithm>

#include "sim/analysis/summarize.h"
#include "sim/flow/circuit_model.h"
#include "sim/flow/driver.h"
#include "sim/flow/empty_carrier.h"
#include "sim/flow/max_min_model.h"
#include "sim/sampling/fabric_load.h"

namespace sennit::sim::flow {
namespace {

using Tell = std::function<void(Instant, double)>;

/// The share of a run's time that goes to finding the ideals.
constexpr double kShareOfIdeals = 0.3;

Ideal ideal_as_fluid(const Simulation& simulation, CollectiveFlowCache& flow_cache, int job,
                     const Tell& tell) {
  EmptyCarrier carrier(simulation);
  RunStats stats(simulation, false);
  Driver driver(simulation, flow_cache, carrier, stats);
  driver.add_job(job, nullptr);
  const Duration start = simulation.jobs[job].start;
  // Some way past the limit, to say how far beyond it the job lies.
  const Instant limit = simulation.time_limit && *simulation.time_limit < 1h
                            ? Instant(start + *simulation.time_limit * 100)
                            : kEndOfTime;
  const Status status = driver.run(limit, tell);
  Ideal ideal{.flows = stats.jobs[job].started_flows, .fabric_bytes = driver.delivered_bytes()};
  if (status != Status::kComplete) return ideal;
  const Duration end = stats.jobs[job].last_rank_done.time_since_epoch();
  ideal.time = std::max({end, carrier.busiest_nic(), start}) - start;
  return ideal;
}

std::unique_ptr<NetworkModel> carrier_for(const Simulation& simulation, Throughput* throughput) {
  if (simulation.circuits) return std::make_unique<CircuitModel>(simulation, throughput);
  return std::make_unique<MaxMinModel>(simulation, throughput);
}

std::vector<std::string> left_out_of(const Simulation& simulation) {
  if (simulation.circuits) {
    return {"the time that scheduling takes", "circuits for acknowledgements"};
  }
  std::vector<std::string> left_out{"queueing delay", "congestion control's transients"};
  if (simulation.switches.lossless_classes() > 0) left_out.emplace_back("PFC's victim flows");
  return left_out;
}

}  // namespace

Result run(const Simulation& simulation, const RunOptions& options) {
  // A run may have millions of instants that each take less than a look at the clock.
  std::uint8_t instants = 0;
  const auto teller = [&](auto progress_at) -> Tell {
    return [&, progress_at](Instant now, double bytes) {
      if (options.on_progress && instants++ % 16 == 0) options.on_progress(progress_at(now, bytes));
    };
  };

  CollectiveFlowCache flow_cache(simulation);
  std::vector<Ideal> ideals;
  double total_bytes = 1;
  for (int job = 0; job < std::ssize(simulation.jobs); ++job) {
    const Tell tell = teller([](Instant /*now*/, double /*bytes*/) { return Progress{}; });
    total_bytes +=
        ideals.emplace_back(ideal_as_fluid(simulation, flow_cache, job, tell)).fabric_bytes;
  }

  Throughput throughput(simulation.switches.classes.size(), 1ns);
  const std::unique_ptr<NetworkModel> carrier =
      carrier_for(simulation, options.keep_samples ? &throughput : nullptr);
  RunStats stats(simulation, options.keep_flows);
  Driver driver(simulation, flow_cache, *carrier, stats);
  std::vector<int> busy_ranks;
  busy_ranks.reserve(simulation.jobs.size());
  for (int job = 0; job < std::ssize(simulation.jobs); ++job) {
    busy_ranks.push_back(driver.add_job(job, &options));
  }
  const Instant limit = simulation.limit();
  Result result{.engine = "flow",
                .engine_leaves_out = left_out_of(simulation),
                .transport = simulation.transport_name};
  result.status = driver.run(
      limit, teller([&](Instant now, double bytes) {
        const double share = std::min(bytes / total_bytes, 1.0);
        return Progress{now.time_since_epoch(), kShareOfIdeals + (1 - kShareOfIdeals) * share};
      }));

  result.time = stats.end_of(result.status, limit);
  carrier->report(stats, result);
  if (options.keep_samples) {
    result.samples = throughput.samples_until(Instant(result.time));
    result.samples->fabric = fold_fabric(
        simulation, result.time, [&](fabric::PortId port) { return carrier->sent_by(port); });
  }
  if (result.status != Status::kComplete) {
    explain_stall(
        simulation, [&](const auto& report) { driver.report_unfinished(report); }, result);
  }
  summarize(simulation, ideals, busy_ranks, std::move(stats), result);
  for (JobResult& job : result.jobs) {
    // The two are rounded differently, and a job must not seem to beat its ideal.
    if (job.time && job.ideal_time > job.time && job.ideal_time < scale(*job.time, 1 + 1e-5)) {
      job.ideal_time = job.time;
    }
  }
  return result;
}

}  // namespace sennit::sim::flow
