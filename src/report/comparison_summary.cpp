#include <algorithm>
#include <cmath>
#include <functional>

#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "report/amounts.h"
#include "report/model_summary.h"
#include "report/studies.h"
#include "report/text_table.h"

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

  using Cell = std::function<std::string(const Design&)>;

  /// A refused design's cell is empty.
  void add(std::string label, const Cell& cell) {
    add_for_all(std::move(label),
                [&](const Design& design) { return design.is_refused() ? "" : cell(design); });
  }
  /// Leaves out a row that no design has anything in.
  void add_for_all(std::string label, const Cell& cell) {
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
    table.add_for_all("  " + difference.key, [&](const Design& design) {
      return shortened(difference.values[table.index_of(design)].value_or(""), kMaxSettingWidth);
    });
  }
  if (shown == 0) table.add_heading("No setting differs");
  return std::ssize(comparison.differences) - shown;
}

/// `add` takes a label, and a function that gives a job's cell.
void add_training_rows(const auto& add) {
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
  add_training("mean step of a long run", [](const Training& training) {
    return training.diloco ? format_duration(training.step) : "";
  });
  add_training("DiLoCo", [](const Training& training) {
    return std::string(training.diloco ? "times steps, not convergence" : "");
  });
  add_training("exposed communication", [](const Training& training) {
    return format_duration(training.breakdown.exposed());
  });
  add_training("tokens a second", [](const Training& training) {
    return format_count(std::llround(training.tokens_per_second));
  });
  add_training("MFU", [](const Training& training) { return format_share(training.mfu); });
  add_training("limited by", [](const Training& training) {
    return std::string(words_for(training.limited_by()));
  });
}

void add_job_rows(SideBySide& table, std::size_t index, const std::string& indent) {
  const auto add = [&](const std::string& label, const auto& cell,
                       sim::Basis sim::Coverage::*kind = nullptr) {
    table.add(indent + label, [&](const Design& design) -> std::string {
      if (index >= design.result.jobs.size()) return "";
      const std::string text = cell(design.result.jobs[index]);
      return kind == nullptr || text.empty() ? text : marked(design.result.coverage.*kind, text);
    });
  };
  using Job = sim::JobResult;
  add_training_rows(add);
  add("memory a GPU", [](const Job& job) {
    const sim::ModelSummary* model = job.model();
    return model != nullptr ? marked(sim::Basis::kEstimated, format_bytes(model->total_memory))
                            : "";
  });
  add("time a token", [](const Job& job) {
    return job.inference && job.time ? format_duration(job.inference->token.time) : "";
  });
  add("bus bandwidth", [](const Job& job) {
    const auto& rate = job.bus_bytes_per_second;
    return rate ? fmt::format("{:.4g} GB/s", *rate / 1e9) : "";
  });
  add(
      "p99 flow time",
      [](const Job& job) {
        return job.flow_times && !job.training ? format_duration(job.flow_times->p99) : "";
      },
      &sim::Coverage::flow_times);
  add("SLA", [](const Job& job) {
    if (job.sla.empty()) return "";
    return job.meets_sla() ? "met" : "MISSED";
  });
}

std::string format_change(double ratio) {
  return fmt::format("{}{}", ratio - 1 >= 5e-5 ? "+" : "", format_share(ratio - 1));
}

void add_jobs(SideBySide& table, const std::vector<Design>& designs) {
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

bool runs_diloco(const Design& design) {
  return std::ranges::any_of(design.result.jobs, [](const sim::JobResult& job) {
    return job.training && job.training->diloco;
  });
}

/// The few steps that stand for a long run of DiLoCo say little by their time.
std::string change_by_token(const Design& design, const Design& first) {
  const auto only_trains = [](const Design& one) {
    return one.result.jobs.size() == 1 && one.result.jobs.front().training;
  };
  if (!only_trains(design) || !only_trains(first)) return "";
  return format_change(first.result.jobs.front().training->tokens_per_second /
                       design.result.jobs.front().training->tokens_per_second) +
         " a token";
}

void add_times(SideBySide& table, const Comparison& comparison) {
  const std::vector<Design>& designs = comparison.designs;
  table.add_for_all("  time", [&](const Design& design) -> std::string {
    if (design.is_refused()) return "REFUSED";
    if (design.is_complete()) return format_duration(design.result.time);
    return design.result.status == sim::Status::kStalled ? "STALLED" : "UNFINISHED";
  });
  const auto could_run = [](const Design& design) {
    return design.is_complete() &&
           std::ranges::all_of(design.result.jobs, &sim::JobResult::fits_in_memory);
  };
  const Design& first = designs.front();
  table.add("  against the first", [&](const Design& design) -> std::string {
    if (&design == &first || !could_run(design) || !could_run(first)) return "";
    if (first.result.time == 0s) return "";
    if (runs_diloco(design) || runs_diloco(first)) return change_by_token(design, first);
    return format_change(to_seconds(design.result.time) / to_seconds(first.result.time));
  });
  table.add("  against no fault", [&](const Design& design) {
    const std::optional<double> cost = slowdown_of(comparison, design);
    return cost && design.without_fault != 0 ? format_change(1 + *cost) : "";
  });
  add_jobs(table, designs);
}

void add_losses(SideBySide& table, const std::vector<Design>& designs) {
  using sim::Counters;
  for (const auto& [label, member] : {std::pair("  packets dropped", &Counters::drops),
                                      std::pair("  packets trimmed", &Counters::trims),
                                      std::pair("  packets resent", &Counters::retransmits),
                                      std::pair("  PFC pauses", &Counters::pfc_pauses)}) {
    const auto& field = *std::ranges::find(sim::kCounterFields, member, &sim::CounterField::member);
    const auto count = [&](const Design& design) { return design.result.network.*field.member; };
    if (member != &Counters::drops && std::ranges::none_of(designs, count)) continue;
    table.add(label, [&](const Design& design) {
      return marked(field.basis(design.result.coverage), format_count(count(design)));
    });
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
  const auto add_costs = [&](const study::Contest& contest, std::string_view terms) {
    if (!contest.verdict) return;
    table.add(fmt::format("  a {}, with GPUs{}", contest.verdict->work, terms),
              [&](const Design& design) {
                const std::optional<double>& usd = contest.verdict->usd[table.index_of(design)];
                return usd ? format_usd(*usd) : "";
              });
  };
  add_costs(comparison.contest, "");
  for (const study::Contest& contest : comparison.under_faults)
    add_costs(contest, ", under a fault");
}

/// The prices of the first design that ran. Prices that differ between designs are listed with the
/// settings.
std::string price_list(const Comparison& comparison) {
  const scenario::Prices& prices =
      std::ranges::find(comparison.designs, false, &Design::is_refused)->bill.prices;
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
  const std::optional<study::Verdict>& verdict = comparison.contest.verdict;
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

}  // namespace

std::string describe(const study::CommonEngine& engine) {
  return fmt::format("{}: {}", engine.name.empty() ? "two engines" : engine.name + " engine",
                     engine.reason);
}

std::string summarize(const Comparison& comparison) {
  SideBySide table(comparison.designs);
  table.add_for_all("", [](const Design& design) { return design.name; });
  table.add_for_all("Ruled out", [](const Design& design) { return in_words(design.ruled_out); });
  const std::int64_t unshown = add_differences(table, comparison);
  table.add_heading("Simulated");
  add_times(table, comparison);
  add_losses(table, comparison.designs);
  add_bills(table, comparison);

  std::string text =
      fmt::format("{}\n\n{}\n{}Simulated on the {}.\n", conclusion(comparison), table.render(),
                  ranked_changes(comparison), describe(comparison.engine));
  if (std::ranges::any_of(comparison.designs,
                          [](const Design& design) { return !design.result.estimates.empty(); })) {
    text += kMarksNote;
  }
  if (unshown > 0) {
    text += fmt::format("--json lists {}, such as defaults that follow from those above.\n",
                        format_count(unshown, "more difference"));
  }
  return text + price_list(comparison);
}

}  // namespace sennit::report
