#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "report/amounts.h"
#include "report/plans.h"
#include "report/studies.h"
#include "report/text_table.h"
#include "study/plan/layout_space.h"

namespace sennit::report {
namespace {

std::string layout_table(const study::LayoutPlan& plan) {
  TextTable table(6);
  table.add_row({"", "Degrees", "micro-batch", "schedule", "recompute", "sharding", "step",
                 "expect", "memory", "MFU"});
  int place = 0;
  for (const study::TimedLayout& timed : plan.layouts) {
    const study::Layout& layout = timed.layout;
    const auto figure = [&](std::string_view name) {
      return timed.trial.figure(plan.job, fmt::format("training.{}", name)).value_or(0);
    };
    table.add_row({fmt::format("{}{}", ++place, plan.is_too_close_to_call(timed) ? "=" : ""),
                   layout.degrees(), std::to_string(layout.micro_batch),
                   layout.grid.pp > 1 ? layout.pipeline() : "-", layout.recomputation(),
                   layout.shards(), format_seconds(timed.step_s),
                   fmt::format("{} to {}", format_seconds(figure("step_range_s.0")),
                               format_seconds(figure("step_range_s.1"))),
                   '~' + format_bytes(std::llround(figure("memory_bytes"))),
                   format_share(figure("mfu"))});
  }
  return table.render();
}

/// It has a column for each part that some layout has.
std::string breakdown_table(const study::LayoutPlan& plan) {
  std::vector<std::vector<std::pair<std::string, double>>> rows;
  rows.reserve(plan.layouts.size());
  for (const study::TimedLayout& timed : plan.layouts) {
    rows.push_back(parts_of(timed.trial, plan.job, "breakdown_s"));
  }
  std::vector<std::vector<std::string>> cells{{"Of a step"}};
  for (std::size_t row = 1; row <= rows.size(); ++row) cells.push_back({std::to_string(row)});
  for (std::size_t part = 0; part < rows.front().size(); ++part) {
    if (std::ranges::none_of(rows, [&](const auto& row) { return row[part].second > 0; })) continue;
    cells.front().push_back(rows.front()[part].first);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      cells[row + 1].push_back(
          fmt::format("{:.1f}%", 100 * rows[row][part].second / plan.layouts[row].step_s));
    }
  }
  TextTable table(1);
  for (std::vector<std::string>& row : cells) table.add_row(std::move(row));
  return table.render();
}

std::string against_stated(const study::LayoutPlan& plan) {
  const study::TimedLayout& stated = *plan.stated;
  const std::string start = fmt::format("The scenario's own layout, {}, ", stated.layout.degrees());
  if (const auto against = stated.trial.ruled_out(); !against.empty()) {
    return fmt::format("{}is ruled out: it {}.", start, in_words(against));
  }
  const double excess = stated.step_s / plan.layouts.front().step_s - 1;
  if (excess == 0) return start + "is as fast.";
  return fmt::format("{}takes {}, which is {} {}.", start, format_seconds(stated.step_s),
                     format_share(std::abs(excess)), excess > 0 ? "longer" : "less");
}

std::string describe_proof(const study::LayoutPlan& plan) {
  const std::string runs = format_count(plan.runs, "layout") + (plan.runs == 1 ? " was" : " were");
  if (plan.untried_bound_s == study::kUnknownTime) {
    return runs + " tried. Lower bounds and memory rule out the rest.";
  }
  if (plan.is_proven()) {
    return fmt::format(
        "{} tried. Lower bounds show that no other beats the first, but one may belong below it; "
        "raise --runs to know.",
        runs);
  }
  return fmt::format(
      "{} tried, in the order of estimates. The bounds of the rest leave room for a step of {}, "
      "which is {} less; raise --runs to narrow that.",
      runs, format_seconds(plan.untried_bound_s),
      format_share(1 - plan.untried_bound_s / plan.layouts.front().step_s));
}

}  // namespace

std::vector<std::pair<std::string, double>> parts_of(const study::Trial& trial, int job,
                                                     std::string_view table) {
  const std::string prefix = fmt::format("jobs.{}.training.{}.", job, table);
  std::vector<std::pair<std::string, double>> parts;
  for (const study::Figure& figure : trial.point.figures) {
    if (!figure.name.starts_with(prefix)) continue;
    parts.emplace_back(figure.name.substr(prefix.size()), figure.value.value_or(0));
  }
  return parts;
}

std::string describe(const study::OpenKeys& keys) {
  std::string text = keys.searched.empty()
                         ? "No key is open."
                         : fmt::format("Searched: {}.", fmt::join(keys.searched, ", "));
  if (keys.fixed.empty()) return text;
  std::vector<std::string> fixed;
  fixed.reserve(keys.fixed.size());
  for (const auto& [key, value] : keys.fixed) fixed.push_back(key + " = " + shortened(value, 40));
  return fmt::format("{} Fixed, until --free names them: {}.", text, fmt::join(fixed, ", "));
}

std::string conclusion(const study::LayoutPlan& plan) {
  if (plan.layouts.empty()) return plan.why_none;
  const study::TimedLayout& best = plan.layouts.front();
  std::string text = fmt::format(
      "The fastest layout{} is {}{}, at {} a step.",
      plan.is_interrupted ? " so far" : (plan.is_proven() ? "" : " found"), best.layout.degrees(),
      best.layout.grid.pp > 1 ? " with " + best.layout.pipeline() : "",
      format_seconds(best.step_s));
  if (plan.stated) text += '\n' + against_stated(plan);
  const auto close = std::ranges::count_if(plan.layouts, [&](const study::TimedLayout& timed) {
    return plan.is_too_close_to_call(timed);
  });
  if (close == 0) return text;
  return fmt::format("{}\nThe first {} are within {:g}%, which is too close to call: measure them.",
                     text, close + 1, 100 * study::kTooCloseToCall);
}

std::vector<std::string> notes_on(const study::LayoutPlan& plan) {
  std::vector<std::string> notes;
  if (plan.frees_whole_layout) {
    notes.emplace_back(
        "The scenario states tp, cp and pp, which leaves no degree open, so its layout was taken "
        "as "
        "the one to beat. --free none keeps it, and --set fixes a key.");
  }
  notes.push_back(describe(plan.keys));
  if (!plan.kept_out.empty()) {
    notes.push_back(fmt::format("Left out, since {} lacks them: {}.", plan.framework,
                                fmt::join(plan.kept_out, "; ")));
  }
  if (plan.layouts.empty()) return notes;
  const study::Trial& best = plan.layouts.front().trial;
  const Value* software = study::value_at(best.scenario, fmt::format("job.{}.software", plan.job));
  notes.push_back(fmt::format(
      "Simulated on the {} engine{}.{}", best.point.engine,
      study::to_text(*software) == "auto" ? "" : ", with software = " + study::to_text(*software),
      plan.framework.empty()
          ? " Not every framework has every schedule and sharding; --export keeps to one's."
          : ""));
  notes.push_back(describe_proof(plan));
  notes.emplace_back(study::kLayoutNarrowing);
  return notes;
}

std::string summarize(const study::LayoutPlan& plan) {
  std::string text = conclusion(plan) + "\n\n";
  if (!plan.layouts.empty()) {
    text += layout_table(plan) + '\n' + breakdown_table(plan) + '\n';
    const study::Layout& best = plan.layouts.front().layout;
    if (best.grid.pp > 1) {
      text +=
          fmt::format("The first has stage_layers = [{}].\n", fmt::join(best.stage_layers, ", "));
    }
  }
  return fmt::format("{}{}\n", text, fmt::join(notes_on(plan), "\n"));
}

}  // namespace sennit::report
