#include <algorithm>
#include <cmath>
#include <functional>

#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "report/amounts.h"
#include "report/studies.h"
#include "report/text_table.h"
#include "study/verdict.h"

namespace sennit::report {
namespace {

using study::Comparison;
using study::Design;

constexpr int kMaxDifferencesShown = 30;
constexpr std::size_t kMaxJobsShown = 8;
constexpr std::size_t kMaxStepsShown = 8;
constexpr std::size_t kMaxSettingWidth = 28;

/// A label, then a cell for each design.
class SideBySide {
 public:
  explicit SideBySide(const std::vector<Design>& designs) : designs_(&designs) {}

  /// Leaves out a row that no design has anything in.
  void add(std::string label, const std::function<std::string(const Design&)>& cell) {
    std::vector<std::string> row{std::move(label)};
    for (const Design& design : *designs_) row.push_back(cell(design));
    if (std::all_of(row.begin() + 1, row.end(), std::mem_fn(&std::string::empty))) return;
    std::replace(row.begin() + 1, row.end(), std::string(), std::string("-"));
    table_.add_row(std::move(row));
  }
  void add_heading(std::string text) {
    table_.add_row({});
    table_.add_row({std::move(text)});
  }
  [[nodiscard]] std::size_t index_of(const Design& design) const {
    return &design - designs_->data();
  }
  [[nodiscard]] std::string render() const { return table_.render(); }

 private:
  const std::vector<Design>* designs_;
  TextTable table_{1};
};

/// Returns how many it left out.
std::int64_t add_differences(SideBySide& table, const Comparison& comparison) {
  int shown = 0;
  for (const study::Difference& difference : comparison.differences) {
    if (difference.is_implied || shown == kMaxDifferencesShown) continue;
    if (shown++ == 0) table.add_heading("Settings that differ");
    table.add("  " + difference.key, [&](const Design& design) {
      return shortened(difference.values[table.index_of(design)].value_or(""), kMaxSettingWidth);
    });
  }
  if (shown == 0) table.add_heading("No setting differs");
  return std::ssize(comparison.differences) - shown;
}

void add_job_rows(SideBySide& table, std::size_t index, const std::string& indent) {
  const auto add = [&](const std::string& label, const auto& cell) {
    table.add(indent + label, [&](const Design& design) -> std::string {
      return index < design.result.jobs.size() ? cell(design.result.jobs[index]) : "";
    });
  };
  using Job = sim::JobResult;
  const auto add_training = [&](const std::string& label, const auto& cell) {
    add(label, [&](const Job& job) { return job.training && job.time ? cell(*job.training) : ""; });
  };
  using Training = sim::TrainingResult;
  for (std::size_t step = 0; step < kMaxStepsShown; ++step) {
    add_training(fmt::format("step {}", step + 1), [&](const Training& training) {
      const std::vector<Duration>& times = training.step_times;
      return times.size() > std::max<std::size_t>(step, 1) ? format_duration(times[step]) : "";
    });
  }
  add_training("exposed communication", [](const Training& training) {
    return format_duration(training.breakdown.exposed());
  });
  add_training("tokens a second", [](const Training& training) {
    return format_count(std::llround(training.tokens_per_second));
  });
  add_training("MFU", [](const Training& training) { return format_share(training.mfu); });
  add("time a token", [](const Job& job) {
    return job.inference && job.time ? format_duration(job.inference->token.time) : "";
  });
  add("bus bandwidth", [](const Job& job) {
    const auto& rate = job.bus_bytes_per_second;
    return rate ? fmt::format("{:.4g} GB/s", *rate / 1e9) : "";
  });
  add("p99 flow time", [](const Job& job) {
    return job.flow_times && !job.training ? format_duration(job.flow_times->p99) : "";
  });
  add("SLA", [](const Job& job) {
    if (job.sla.empty()) return "";
    return job.meets_sla() ? "met" : "MISSED";
  });
}

std::string format_change(double ratio) {
  return fmt::format("{}{}", ratio - 1 >= 5e-5 ? "+" : "", format_share(ratio - 1));
}

void add_times(SideBySide& table, const std::vector<Design>& designs) {
  const auto is_complete = [](const Design& design) {
    return design.result.status == sim::Status::kComplete;
  };
  table.add("  time", [&](const Design& design) {
    if (is_complete(design)) return format_duration(design.result.time);
    return std::string(design.result.status == sim::Status::kStalled ? "STALLED" : "UNFINISHED");
  });
  const Design& first = designs.front();
  table.add("  against the first", [&](const Design& design) -> std::string {
    if (&design == &first || !is_complete(design) || !is_complete(first)) return "";
    if (first.result.time == 0s) return "";
    return format_change(to_seconds(design.result.time) / to_seconds(first.result.time));
  });

  const auto job_count = [](const Design& design) { return design.result.jobs.size(); };
  const auto& jobs = std::ranges::max_element(designs, {}, job_count)->result.jobs;
  for (std::size_t index = 0; index < std::min(jobs.size(), kMaxJobsShown); ++index) {
    if (jobs.size() > 1) {
      table.add("  " + jobs[index].name, [&](const Design& design) -> std::string {
        if (index >= job_count(design)) return "";
        const std::optional<Duration>& time = design.result.jobs[index].time;
        return time ? format_duration(*time) : "unfinished";
      });
    }
    add_job_rows(table, index, jobs.size() > 1 ? "    " : "  ");
  }
}

void add_losses(SideBySide& table, const std::vector<Design>& designs) {
  table.add("  packets dropped", [](const Design& design) { return marked(design.result.coverage.losses, format_count(design.result.network.drops)); });
  for (const auto& row : {std::pair("  packets trimmed", &sim::Counters::trims),
                          std::pair("  packets resent", &sim::Counters::retransmits),
                          std::pair("  PFC pauses", &sim::Counters::pfc_pauses)}) {
    const auto count = [&](const Design& design) { return design.result.network.*row.second; };
    if (std::ranges::none_of(designs, count)) continue;
    table.add(row.first, [&](const Design& design) { return format_count(count(design)); });
  }
}

void add_bills(SideBySide& table, const Comparison& comparison) {
  table.add_heading("Counted");
  table.add("  switches", [](const Design& design) { return format_count(design.bill.switches); });
  table.add("  optics", [](const Design& design) { return format_count(design.bill.optics); });
  table.add_heading("Assumed, from [prices]");
  table.add("  network power",
            [](const Design& design) { return format_watts(design.bill.network_watts()); });
  table.add("  network cost",
            [](const Design& design) { return format_usd(design.bill.network_usd()); });
  if (const auto& verdict = comparison.verdict) {
    table.add(fmt::format("  a {}, with GPUs", verdict->work), [&](const Design& design) {
      const std::optional<double>& usd = verdict->usd[table.index_of(design)];
      return usd ? format_usd(*usd) : "";
    });
  }
}

/// The first design's prices. Prices that differ between designs are listed with the settings.
std::string price_list(const Comparison& comparison) {
  const scenario::Prices& prices = comparison.designs.front().bill.prices;
  std::vector<std::string> parts;
  for (std::size_t item = 0; item < prices.items.size(); ++item) {
    const auto is_bought = [&](const Design& design) { return design.bill.quantities[item] > 0; };
    if (std::ranges::none_of(comparison.designs, is_bought)) continue;
    parts.push_back(fmt::format("  prices.{}: {}, {}\n", scenario::Prices::kItemNames[item],
                                format_usd(prices.items[item].usd),
                                format_watts(prices.items[item].watts)));
  }
  return fmt::format("Prices are assumptions, not quotes. Over {:g} years, at ${:g} a kWh:\n{}",
                     prices.years, prices.usd_per_kwh, fmt::join(parts, ""));
}

std::string reversal_line(const Comparison& comparison) {
  const auto& reversals = comparison.verdict->reversals;
  if (reversals.empty()) return "No single price would reverse that.";
  const auto& [key, factor, rival] = reversals.front();
  return fmt::format("{} would draw level if {} were {:.3g} times as much.",
                     comparison.designs[rival].name, key, factor);
}

/// Designs within 0.01% of the cheapest count as tied with it.
std::string ranking_lines(const Comparison& comparison) {
  constexpr std::size_t kMaxNamed = 3;
  const study::Verdict& verdict = *comparison.verdict;
  const double least = *verdict.usd[verdict.cheapest];
  std::vector<std::string> level;
  std::optional<std::size_t> next;
  for (std::size_t index = 0; index < verdict.usd.size(); ++index) {
    const std::optional<double>& usd = verdict.usd[index];
    if (!usd) continue;
    if (least >= *usd * 0.9999) {
      level.push_back(comparison.designs[index].name);
    } else if (!next || *usd < *verdict.usd[*next]) {
      next = index;
    }
  }
  if (level.size() > kMaxNamed) {
    level[kMaxNamed - 1] = fmt::format("{} others", level.size() - kMaxNamed + 1);
    level.resize(kMaxNamed);
  }
  const std::string names =
      level.size() == 1
          ? level.front()
          : fmt::format("{} and {}", fmt::join(level.begin(), level.end() - 1, ", "), level.back());
  if (!next) return names + " do the work for the same cost.";
  const std::string lead =
      fmt::format("the work for the least, {} less than {}.",
                  format_share(1 - least / *verdict.usd[*next]), comparison.designs[*next].name);
  // Any change of price would break a tie, so no reversal is given for one.
  if (level.size() > 1) return fmt::format("{} do {}", names, lead);
  return fmt::format("{} does {}\n{}", names, lead, reversal_line(comparison));
}

std::string changes_from_first(const Comparison& comparison, int design) {
  constexpr std::size_t kMaxChangesWidth = 72;
  std::vector<std::string> changes;
  for (const auto& [key, values, is_implied] : comparison.differences) {
    if (is_implied || values[design] == values[0]) continue;
    changes.push_back(fmt::format("{}={}", key, values[design].value_or("(none)")));
  }
  return changes.empty() ? "-"
                         : shortened(fmt::to_string(fmt::join(changes, " ")), kMaxChangesWidth);
}

/// Ranks the designs in a table, if there are more than two.
std::string ranked_changes(const Comparison& comparison) {
  const std::optional<study::Verdict>& verdict = comparison.verdict;
  if (!verdict || verdict->ranking.size() < 3) return "";
  TextTable table(2);
  table.add_row({"Ranked", "changes from the first", "time", "cost"});
  for (const int index : verdict->ranking) {
    const Design& design = comparison.designs[index];
    const double usd = *verdict->usd[index];
    const std::optional<double> first = verdict->usd[0];
    table.add_row({design.name, changes_from_first(comparison, index),
                   format_duration(design.result.time),
                   first > 0 && index != 0 ? format_change(usd / *first) : format_usd(usd)});
  }
  return table.render() + '\n';
}

bool has_sla(const Design& design) {
  return std::ranges::any_of(design.result.jobs,
                             [](const sim::JobResult& job) { return !job.sla.empty(); });
}

}  // namespace

std::string conclusion(const Comparison& comparison) {
  const std::vector<Design>& designs = comparison.designs;
  const auto acceptable = std::ranges::count_if(designs, study::is_acceptable);
  const std::string_view terms = std::ranges::any_of(designs, has_sla) ? " with no SLA missed" : "";
  if (acceptable == 0) return fmt::format("None finishes{}.", terms);
  if (acceptable == 1) {
    return fmt::format("Only {} finishes{}.",
                       std::ranges::find_if(designs, study::is_acceptable)->name, terms);
  }
  if (!comparison.verdict) return "They are not ranked, since their work differs.";
  return ranking_lines(comparison);
}

std::string describe(const study::CommonEngine& engine) {
  return fmt::format("{}: {}", engine.name.empty() ? "two engines" : engine.name + " engine",
                     engine.reason);
}

std::string summarize(const Comparison& comparison) {
  SideBySide table(comparison.designs);
  table.add("", [](const Design& design) { return design.name; });
  const std::int64_t unshown = add_differences(table, comparison);
  table.add_heading("Simulated");
  add_times(table, comparison.designs);
  add_losses(table, comparison.designs);
  add_bills(table, comparison);

  std::string text =
      fmt::format("{}\n\n{}\n{}Simulated on the {}.\n", conclusion(comparison), table.render(),
                  ranked_changes(comparison), describe(comparison.engine));
  if (unshown > 0) {
    text += fmt::format("--json lists {}, such as defaults that follow from those above.\n",
                        format_count(unshown, "more difference"));
  }
  return text + price_list(comparison);
}

}  // namespace sennit::report
