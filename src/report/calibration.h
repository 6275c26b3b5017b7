#pragma once

#include <string>
#include <vector>

#include "study/calibration/calibration.h"
#include "study/calibration/steps.h"

namespace sennit::report {

/// Measured and predicted times side by side, then the settings and the errors.
std::string summarize(const study::Calibration& calibration);

std::string to_json(const study::Calibration& calibration,
                    const std::vector<std::string>& warnings);

std::string summarize(const study::StepCalibration& calibration);

std::string to_json(const study::StepCalibration& calibration,
                    const std::vector<std::string>& warnings);

}  // namespace sennit::report
