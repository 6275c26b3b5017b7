#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "core/strings.h"
#include "report/amounts.h"
#include "report/studies.h"
#include "report/text_table.h"

namespace sennit::report {
namespace {

using study::Goodput;

std::string format_percent(double share) { return fmt::format("{:.2f}%", share * 100); }

std::string format_amount(double amount) {
  if (amount == 0) return "-";
  if (amount < 0.005) return "<0.01";
  return amount >= 100 ? format_count(std::llround(amount))
                       : fmt::format("{:.3g}", std::round(amount * 100) / 100);
}

/// The mean over the places that were tried.
std::string describe_effects(const study::Hazard& hazard) {
  const auto count = static_cast<double>(hazard.effects.size());
  double crashes = 0;
  double pause_s = 0;
  double slowdown = 0;
  for (const study::Effect& effect : hazard.effects) {
    crashes += effect.crashes ? 1 : 0;
    pause_s += effect.pause_s / count;
    slowdown += effect.slowdown / count;
  }
  std::vector<std::string> parts;
  if (crashes > 0) {
    parts.push_back(crashes == count ? "crash" : fmt::format("crash at {} of {}", crashes, count));
  }
  if (pause_s >= 1e-6) parts.push_back(format_seconds(pause_s) + " once");
  if (slowdown >= 5e-5) parts.push_back(format_share(slowdown) + " slower");
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, ", "));
}

std::string hazard_table(const Goodput& goodput) {
  const std::vector<study::HazardCost>& costs = goodput.run->costs;
  std::vector<std::size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](auto index) { return std::pair(-costs[index].lost_s(), index); });
  TextTable table(3);
  table.add_row({"Fault", "where", "simulated effect", "parts", "faults", "GPU-hours lost"});
  for (const std::size_t index : order) {
    const study::Hazard& hazard = goodput.hazards[index];
    table.add_row({hazard.kind, hazard.place, describe_effects(hazard), format_count(hazard.parts),
                   format_amount(costs[index].faults),
                   format_amount(goodput.gpu_hours(costs[index].lost_s()))});
  }
  return table.render();
}

std::string loss_table(const Goodput& goodput) {
  TextTable table(1);
  table.add_row({"Lost to", "GPU-hours", "share"});
  const auto add = [&](std::string label, double seconds) {
    table.add_row({std::move(label), format_amount(goodput.gpu_hours(seconds)),
                   format_share(seconds / goodput.terms.period_s)});
  };
  const auto total = [&](double study::HazardCost::*part) {
    double sum = 0;
    for (const study::HazardCost& cost : goodput.run->costs) sum += cost.*part;
    return sum;
  };
  add("checkpoints", goodput.run->checkpoints_s);
  add("rollbacks", total(&study::HazardCost::rollback_s));
  add("restarts", total(&study::HazardCost::restart_s));
  add("waiting for repairs", total(&study::HazardCost::waiting_s));
  add("slow steps", total(&study::HazardCost::slowdown_s));
  return table.render();
}

std::string step_table(const Goodput& goodput) {
  const study::LongRun& run = *goodput.run;
  TextTable table(2);
  table.add_row({"Healthy step", format_seconds(goodput.terms.step_s)});
  table.add_row({"Slowdown of a step",
                 fmt::format("{} at the median, {} at p99", format_share(run.median_slowdown),
                             format_share(run.p99_slowdown))});
  table.add_row({"Best checkpoint interval",
                 run.young_daly_interval_s
                     ? fmt::format("{} (Young-Daly: {})", format_seconds(run.best_interval_s),
                                   format_seconds(*run.young_daly_interval_s))
                     : "none is needed, since nothing crashes"});
  table.add_row({"Goodput, 1 time in 20", "below " + format_percent(run.p5_goodput)});
  return table.render();
}

std::string assumption_list(const Goodput& goodput) {
  const scenario::Failures& failures = *goodput.scenario.failures;
  std::string text = fmt::format(
      "These are assumptions. A checkpoint takes {} and a restart {}, with {}:\n",
      format_seconds(goodput.terms.checkpoint_s), format_seconds(goodput.terms.restart_s),
      format_count(goodput.terms.spare_gpus, "spare GPU"));
  for (std::size_t kind = 0; kind < failures.rates.size(); ++kind) {
    text += fmt::format("  failures.{}: {:g} a year each, for {}\n",
                        scenario::Failures::kKindNames[kind], failures.rates[kind].per_year,
                        format_seconds(to_seconds(failures.rates[kind].repair)));
  }
  return text;
}

}  // namespace

std::string conclusion(const Goodput& goodput) {
  const std::string& job = goodput.healthy.jobs[goodput.job].name;
  if (!goodput.run) return fmt::format("{} does not finish even with nothing failing.", job);
  const study::LongRun& run = *goodput.run;
  const double lost = goodput.gpu_hours((1 - run.goodput) * goodput.terms.period_s);
  const bool saves = run.interval_s < goodput.terms.period_s;
  return fmt::format(
      "Goodput is {} over {}, with {}.\n{} loses {} GPU-hours on {}, or {} at assumed prices.",
      format_percent(run.goodput), format_seconds(goodput.terms.period_s),
      saves ? "a checkpoint every " + format_seconds(run.interval_s) : "no checkpoint", job,
      format_count(std::llround(lost)), format_count(goodput.gpus, "GPU"),
      format_usd(std::round(lost * goodput.usd_per_gpu_hour)));
}

std::string summarize(const Goodput& goodput) {
  if (!goodput.run) return conclusion(goodput) + '\n';
  return fmt::format("{}\n\n{}\n{}\n{}\nThe mean of {}; faults simulated on {}, {} engine.\n{}",
                     conclusion(goodput), step_table(goodput), loss_table(goodput),
                     hazard_table(goodput), format_count(goodput.run->periods, "sampled period"),
                     goodput.healthy.transport, goodput.healthy.engine, assumption_list(goodput));
}

}  // namespace sennit::report
