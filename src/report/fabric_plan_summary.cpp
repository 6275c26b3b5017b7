#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "report/amounts.h"
#include "report/plans.h"
#include "report/text_table.h"

namespace sennit::report {
namespace {

using study::Condition;
using study::FabricPlan;
using study::JudgedFabric;

constexpr std::size_t kFabricsShown = 6;

std::string_view name_of(Condition condition) {
  return study::kConditionNames[static_cast<std::size_t>(condition)];
}

std::string in_conditions(const FabricPlan& plan) {
  constexpr auto kPhrases = std::to_array<std::string_view>({"tidy", "scattered", "with faults"});
  std::string text = "when";
  for (const Condition& condition : plan.conditions) {
    const bool is_last = &condition == &plan.conditions.back();
    text += condition == Condition::kTidy ? " " : (is_last ? " and " : ", ");
    text += kPhrases[static_cast<std::size_t>(condition)];
  }
  return text;
}

/// The designs that are cheaper than the answer and miss, without any that costs no less than
/// another and misses by more. The dearest comes first.
std::vector<const JudgedFabric*> near_misses(const FabricPlan& plan) {
  const auto answers = plan.answers();
  std::vector<const JudgedFabric*> list;
  for (const JudgedFabric& fabric : plan.fabrics) {
    if (!answers.empty() && fabric.usd() >= answers.front()->usd()) break;
    if (plan.standing(fabric) != FabricPlan::Standing::kMisses) continue;
    if (!list.empty() && plan.worst_excess(fabric) >= plan.worst_excess(*list.back())) continue;
    if (!list.empty() && list.back()->usd() == fabric.usd()) list.pop_back();
    list.push_back(&fabric);
  }
  std::ranges::reverse(list);
  return list;
}

void add_fabric_rows(const FabricPlan& plan, std::string_view title,
                     std::span<const JudgedFabric* const> fabrics, TextTable& table) {
  if (fabrics.empty()) return;
  std::vector<std::string> heading{std::string(title), "network",
                                   plan.is_training ? "step" : "time"};
  for (const Condition condition : plan.conditions) heading.emplace_back(name_of(condition));
  table.add_row(std::move(heading));
  for (const JudgedFabric* fabric : fabrics.first(std::min(fabrics.size(), kFabricsShown))) {
    const std::optional<double> step = fabric->step_s(Condition::kTidy);
    std::vector<std::string> row{"  " + fabric->design.name(), format_usd(fabric->usd()),
                                 step ? format_seconds(*step) : "-"};
    for (const Condition condition : plan.conditions) {
      if (!fabric->step_s(condition)) {
        row.emplace_back(fabric->run(condition) ? "fails" : "-");
      } else {
        row.push_back(fmt::format("+{:.2f}%", 100 * plan.excess(*fabric, condition)));
      }
    }
    table.add_row(std::move(row));
  }
}

std::string why_no_fabric(const FabricPlan& plan) {
  if (plan.is_interrupted)
    return "The search was stopped before a fabric had passed in every condition.";
  const std::string start =
      fmt::format("No fabric that was simulated stays within {:g}% of the best {}.",
                  100 * plan.within, in_conditions(plan));
  if (plan.nearest_miss() == nullptr || plan.is_out_of_runs)
    return start + "\nThe runs were used up first; raise --runs.";
  const JudgedFabric& nearest = *plan.nearest_miss();
  for (const auto& run : nearest.runs) {
    if (run && !run->problem.empty()) {
      return fmt::format("{}\nOn {}, {}.", start, nearest.design.name(), run->problem);
    }
  }
  return fmt::format("{}\nThe nearest, {}, takes {} longer in one of them; raise --within.", start,
                     nearest.design.name(), format_share(plan.worst_excess(nearest)));
}

}  // namespace

std::string conclusion(const FabricPlan& plan) {
  const auto answers = plan.answers();
  if (answers.empty()) return why_no_fabric(plan);
  const JudgedFabric& best = *answers.front();
  std::string text = fmt::format(
      "The cheapest fabric{} within {:g}% of the best {} is {}, at {}.\nIt holds that {}.",
      plan.is_interrupted ? " so far" : (plan.cheaper_untried() > 0 ? " found" : ""),
      100 * plan.within, plan.is_training ? "step" : "time", best.design.name(),
      format_usd(best.usd()), in_conditions(plan));
  const auto stated = std::ranges::find_if(
      plan.fabrics, [](const JudgedFabric& fabric) { return fabric.design.is_stated; });
  if (stated != plan.fabrics.end() && &*stated != &best) {
    const bool misses = plan.standing(*stated) == FabricPlan::Standing::kMisses;
    text += fmt::format("\nThe scenario's own, {}, costs {}{}.", stated->design.name(),
                        format_usd(stated->usd()), misses ? ", and misses" : "");
  }
  return text;
}

std::vector<std::string> notes_on(const FabricPlan& plan) {
  std::vector<std::string> notes{describe(plan.keys)};
  if (plan.jobs.size() > 1) {
    notes.push_back(fmt::format(
        "Times are those of {}, but every job must be within the tolerance.", plan.job_name));
  }
  const auto answers = plan.answers();
  if (!answers.empty() && plan.conditions.back() == Condition::kFaults) {
    const std::vector<std::string>& faults = answers.front()->design.faults;
    notes.push_back(faults.empty() ? "The first has one tier, so it has no spine or uplink to lose."
                                   : fmt::format("With faults, the first has lost {}.",
                                                 fmt::join(faults, ", ")));
  }
  const auto simulated = std::ranges::count_if(plan.fabrics, [](const JudgedFabric& fabric) {
    return fabric.run(Condition::kTidy).has_value();
  });
  const int untried = plan.cheaper_untried();
  notes.push_back(fmt::format(
      "{} of {} simulated, in {}{}. The best is the fastest of those. {}", format_count(simulated),
      format_count(std::ssize(plan.fabrics), "design"), format_count(plan.runs, "run"),
      plan.engine.empty() ? "" : fmt::format(" on the {} engine", plan.engine),
      untried == 0
          ? "Every cheaper design misses."
          : fmt::format("{} cheaper ones are undecided, of which {} have no more bisection "
                        "bandwidth than one that missed; raise --runs to try them.",
                        format_count(untried),
                        format_count(plan.cheaper_untried(/*only_doubtful=*/true)))));
  notes.emplace_back(study::kFabricNarrowing);
  notes.emplace_back("Prices are assumptions, which [prices] replaces.");
  return notes;
}

std::string summarize(const FabricPlan& plan) {
  TextTable table(1);
  add_fabric_rows(plan, "Within the tolerance", plan.answers(), table);
  add_fabric_rows(plan, plan.answers().empty() ? "Beyond it" : "Cheaper, but beyond it",
                  near_misses(plan), table);
  return fmt::format("{}\n\n{}\n{}\n", conclusion(plan), table.render(),
                     fmt::join(notes_on(plan), "\n"));
}

}  // namespace sennit::report
