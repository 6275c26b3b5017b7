#include "study/figures.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace sennit::study {
namespace {

/// Adds figures under one prefix.
class FigureGroup {
 public:
  FigureGroup(std::vector<Figure>& figures, std::string prefix)
      : figures_(&figures), prefix_(std::move(prefix)) {}

  void number(std::string_view name, std::optional<double> value) const {
    if (value && !std::isfinite(*value)) value.reset();
    figures_->push_back({prefix_ + std::string(name), value});
  }
  void count(std::string_view name, std::int64_t value) const {
    number(name, static_cast<double>(value));
  }
  void time(std::string_view name, std::optional<Duration> value) const {
    number(name, value ? std::optional(to_seconds(*value)) : std::nullopt);
  }

 private:
  std::vector<Figure>* figures_;
  std::string prefix_;
};

void add_training_figures(const FigureGroup& group, const sim::TrainingResult& training) {
  constexpr std::size_t kMaxStepsListed = 16;
  group.time("training.step_s", training.step);
  group.time("training.exposed_s", training.breakdown.exposed());
  group.number("training.tokens_per_s", training.tokens_per_second);
  group.number("training.mfu", training.mfu);
  for (const auto& [part, time] : training.breakdown.named()) {
    group.time(fmt::format("training.breakdown_s.{}", part), time);
  }
  for (std::size_t step = 0; step < std::min(training.step_times.size(), kMaxStepsListed); ++step) {
    group.time(fmt::format("training.step_times_s.{}", step), training.step_times[step]);
  }
  group.count("training.fits_in_memory", training.model.memory <= training.model.capacity ? 1 : 0);
}

void add_job_figures(const FigureGroup& group, const sim::JobResult& job) {
  const auto percentile = [&](Duration sim::Percentiles::*which) {
    return job.flow_times ? std::optional(*job.flow_times.*which) : std::nullopt;
  };
  group.time("time_s", job.time);
  group.time("ideal_time_s", job.ideal_time);
  if (job.training && job.time) add_training_figures(group, *job.training);
  if (job.inference && job.time) {
    group.time("inference.prefill.time_s", job.inference->prefill.time);
    group.time("inference.token.time_s", job.inference->token.time);
    group.number("inference.tokens_per_s", job.inference->tokens_per_second);
  }
  if (job.is_collective) group.number("collective.bus_bytes_per_s", job.bus_bytes_per_second);
  if (!job.sla.empty()) {
    group.count("sla.met", std::ranges::all_of(job.sla, &sim::SlaCheck::met) ? 1 : 0);
  }
  group.count("flows.completed", job.completed_flows);
  group.time("flows.median_s", percentile(&sim::Percentiles::median));
  group.time("flows.p99_s", percentile(&sim::Percentiles::p99));
  group.time("flows.max_s", percentile(&sim::Percentiles::max));
}

void add_network_figures(const FigureGroup& group, const sim::Result& result) {
  const sim::Counters& network = result.network;
  group.count("data_packets", network.data_packets);
  group.count("retransmits", network.retransmits);
  group.count("trims", network.trims);
  group.count("drops", network.drops);
  group.count("ecn_marks", network.ecn_marks);
  group.count("pfc_pauses", network.pfc_pauses);
  group.count("inter_site_bytes", network.inter_site_bytes);
  if (result.hottest_links.empty()) return;
  group.number("hottest_links.0.utilization", result.hottest_links.front().utilization);
  group.count("hottest_links.0.peak_queue_bytes", result.hottest_links.front().peak_queue);
}

}  // namespace

std::vector<Figure> figures_of(const sim::Result& result, const Bill& bill) {
  std::vector<Figure> figures{{"time_s", to_seconds(result.time)}};
  for (std::size_t job = 0; job < result.jobs.size(); ++job) {
    add_job_figures({figures, fmt::format("jobs.{}.", job)}, result.jobs[job]);
  }
  add_network_figures({figures, "network."}, result);
  if (result.circuits) {
    FigureGroup(figures, "circuits.").count("reconfigurations", result.circuits->reconfigurations);
  }
  for (std::size_t fault = 0; fault < result.faults.size(); ++fault) {
    const FigureGroup group(figures, fmt::format("faults.{}.", fault));
    group.count("packets_lost", result.faults[fault].packets_lost);
    group.time("avoided_after_s", result.faults[fault].avoided_after);
  }
  const FigureGroup group(figures, "bill.");
  group.count("switches", bill.switches);
  group.count("optics", bill.optics);
  group.number("network_watts", std::round(bill.network_watts()));
  group.number("network_usd", std::round(bill.network_usd()));
  return figures;
}

}  // namespace sennit::study
