#include "report/calibration.h"

#include <fmt/core.h>

#include "collective/names.h"
#include "core/quantity.h"
#include "core/strings.h"
#include "report/text_table.h"

namespace sennit::report {
namespace {

std::string side_by_side(const study::Calibration::Series& series) {
  const study::NcclTest& test = series.test;
  TextTable table(0);
  table.add_row({"size", "measured", "predicted", "error", ""});
  for (const study::Calibration::Row& row : series.rows) {
    table.add_row({format_bytes(row.size), format_duration(row.measured),
                   format_duration(row.predicted), fmt::format("{:+.1f}%", row.error() * 100),
                   row.is_held_out ? "held out" : ""});
  }
  return fmt::format("{} on {} of {} ({})\n{}\n", name(test.operation),
                     format_count(test.gpus, "GPU"), format_count(test.hosts, "host"),
                     to_string(test.where), table.render());
}

std::string settings_table(std::span<const study::Calibration::Setting> settings) {
  TextTable table(4);
  table.add_row({"setting", "value", "basis", ""});
  for (const auto& [key, value, basis, note] : settings) {
    table.add_row({key, value.empty() ? "-" : value, std::string(name(basis)), note});
  }
  return table.render();
}

}  // namespace

std::string summarize(const study::Calibration& calibration) {
  std::string text;
  for (const auto& series : calibration.series) text += side_by_side(series);

  const std::optional<double> held_out = calibration.mean_error(true);
  return fmt::format("{}{}\nMean error: {:.1f}% on the fitted sizes{}.\n", text,
                     settings_table(calibration.settings), *calibration.mean_error(false) * 100,
                     held_out ? fmt::format(", and {:.1f}% on those held out", *held_out * 100)
                              : ". One size a test leaves none to hold out");
}

std::string summarize(const study::StepCalibration& calibration) {
  using Run = study::StepCalibration::Run;
  TextTable table(1);
  table.add_row({"run", "measured", "before", "error", "after", "error"});
  for (const auto& [name, measured, before, after] : calibration.runs) {
    const auto time = [](double seconds) { return format_duration(scale(1s, seconds)); };
    table.add_row({name, time(measured), time(before),
                   fmt::format("{:+.1f}%", 100 * (before / measured - 1)), time(after),
                   fmt::format("{:+.1f}%", 100 * (after / measured - 1))});
  }
  return fmt::format(
      "{}\n{}\nThe undetermined figures are those of {}, the nearest stack.\n"
      "Mean error on these runs, which the fit saw: {:.1f}% before, and {:.1f}% after.\n"
      "Expect other steps like them on {} to take {:.2f} to {:.2f} times their prediction, where "
      "it "
      "was {:.2f} to {:.2f}.\n",
      table.render(), settings_table(calibration.settings), calibration.start,
      100 * calibration.mean_error(&Run::before), 100 * calibration.mean_error(&Run::after),
      calibration.software, calibration.range_after.low, calibration.range_after.high,
      calibration.range_before.low, calibration.range_before.high);
}

}  // namespace sennit::report
