#pragma once

#include "study/calibration/calibration.h"
#include "study/calibration/measured_run.h"

namespace sennit::study {

struct StepCalibration {
  struct Run {
    std::string name;
    double measured = 0;  // Seconds, as the next two are.
    double before = 0;
    double after = 0;
  };

  std::string software;
  std::string start;  // The stack whose figures the undetermined ones are.
  std::vector<Run> runs;
  std::vector<Calibration::Setting> settings;
  training::ErrorRange range_before;  // For runs like the first.
  training::ErrorRange range_after;
  training::Software fitted;
  std::string file;  // The stack, for a scenario to include.

  /// The mean absolute relative error of `Run::before` or `Run::after`.
  [[nodiscard]] double mean_error(double Run::*predicted) const;
};

/// Starts from the runs' own stack, or from one of the presets `starts` if that explains them
/// better. Then fits the figures that they determine. Throws an InputError if the runs' stacks
/// differ.
StepCalibration calibrate_steps(std::span<MeasuredRun> runs, std::span<const std::string> starts,
                                std::vector<std::string>& warnings);

}  // namespace sennit::study
