#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "core/strings.h"
#include "report/amounts.h"
#include "report/studies.h"
#include "report/text_table.h"
#include "study/settings.h"

namespace sennit::report {
namespace {

constexpr std::int64_t kMaxPointsShown = 64;
constexpr std::size_t kMaxValueWidth = 40;

struct SweepColumn {
  std::string_view figure;
  std::string_view heading;
  std::string (*format)(double);
};

std::string format_whole(double count) { return format_count(std::llround(count)); }

/// Shown where they are not the same for every point.
constexpr auto kSweepColumns = std::to_array<SweepColumn>({
    {"jobs.0.training.exposed_s", "exposed", format_seconds},
    {"jobs.0.training.mfu", "MFU", format_share},
    {"network.drops", "dropped", format_whole},
    {"network.trims", "trimmed", format_whole},
    {"network.pfc_pauses", "pauses", format_whole},
    {"bill.network_usd", "assumed cost", format_usd},
});

/// Shown if there are several jobs, since the run's time is only that of the last job to end.
constexpr auto kJobColumns = std::to_array<SweepColumn>({
    {"jobs.0.time_s", "job 0", format_seconds},
    {"jobs.1.time_s", "job 1", format_seconds},
    {"jobs.2.time_s", "job 2", format_seconds},
    {"jobs.3.time_s", "job 3", format_seconds},
});

bool differs(const study::Sweep& sweep, std::string_view figure) {
  std::optional<double> first;
  return std::ranges::any_of(sweep.points, [&](const std::optional<study::Point>& point) {
    const std::optional<double> value = point ? point->figure(figure) : std::nullopt;
    if (!first) first = value;
    return value && value != first;
  });
}

std::vector<SweepColumn> columns_of(const study::Sweep& sweep) {
  const std::vector<std::string> figures = study::figure_names(sweep);
  std::vector<SweepColumn> columns;
  for (const SweepColumn& column : kJobColumns) {
    if (std::ranges::count(figures, column.figure) > 0) columns.push_back(column);
  }
  if (columns.size() == 1) columns.clear();
  std::ranges::copy_if(kSweepColumns, std::back_inserter(columns),
                       [&](const SweepColumn& column) { return differs(sweep, column.figure); });
  return columns;
}

std::string cell_of(const study::Point& point, const SweepColumn& column) {
  const auto figure = std::ranges::find(point.figures, column.figure, &study::Figure::name);
  if (figure == point.figures.end() || !figure->value) return "-";
  return marked(figure->is_estimate ? sim::Basis::kEstimated : sim::Basis::kSimulated,
                column.format(*figure->value));
}

/// Counts all the points that are ruled out, since the table may not reach them.
std::string ruled_out_line(const study::Sweep& sweep) {
  std::map<std::string, std::int64_t> counts;
  for (std::int64_t index = 0; index < sweep.grid.size(); ++index) {
    if (sweep.points[index]) ++counts[in_words(sweep.ruled_out(index))];
  }
  counts.erase("");
  std::string line;
  for (const auto& [words, count] : counts) {
    line += fmt::format("{} {} ({})", line.empty() ? "Ruled out:" : ",",
                        format_count(count, "point"), words);
  }
  return line.empty() ? line : line + ".\n";
}

}  // namespace

std::string summarize(const study::Sweep& sweep) {
  const study::Grid& grid = sweep.grid;
  const std::vector<SweepColumn> columns = columns_of(sweep);

  TextTable table(grid.axes().size() + 1);
  std::vector<std::string> headings{"Point"};
  for (const study::Grid::Axis& axis : grid.axes()) headings.push_back(axis.key);
  headings.emplace_back("time");
  for (const SweepColumn& column : columns) headings.emplace_back(column.heading);
  const std::string ruled_out = ruled_out_line(sweep);
  if (!ruled_out.empty()) headings.emplace_back("ruled out");
  table.add_row(std::move(headings));

  std::int64_t rows = 0;
  for (std::int64_t index = 0; index < grid.size(); ++index) {
    const std::optional<study::Point>& point = sweep.points[index];
    if (!point || ++rows > kMaxPointsShown) continue;
    std::vector<std::string> row{std::to_string(index)};
    for (std::size_t axis = 0; axis < grid.axes().size(); ++axis) {
      row.push_back(shortened(study::to_text(grid.choice(index, axis).value), kMaxValueWidth));
    }
    row.push_back(point->is_complete() ? format_seconds(point->figure("time_s").value_or(0))
                                       : point->status);
    for (const SweepColumn& column : columns) row.push_back(cell_of(*point, column));
    row.push_back(in_words(sweep.ruled_out(index)));
    table.add_row(std::move(row));
  }
  std::string text = table.render();
  if (rows > kMaxPointsShown) text += fmt::format("and {} more\n", rows - kMaxPointsShown);
  return text + fmt::format("\n{}Simulated on the {}.\n", ruled_out, describe(sweep.engine));
}

}  // namespace sennit::report
