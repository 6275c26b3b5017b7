#pragma once

#include <functional>
#include <span>
#include <vector>

// Fits a few positive numbers to a model that has kinks and flat stretches.
namespace sennit::study {

/// The logarithm of predicted over measured, for each measurement.
using Residuals = std::function<std::vector<double>(const std::vector<double>& values)>;

struct Unknown {
  std::size_t index;  // Among the values.
  double min;
  double max;
  double prior;  // The fit falls back to it if no measurement depends on this unknown.
};

/// Nearly the mean relative error. A measurement that spikes adds at most 1 to the sum, so a few of
/// those do not drag the fit.
double misfit(std::span<const double> residuals);

/// Returns `values` with the unknowns at their best.
std::vector<double> fit(const Residuals& residuals, std::span<const Unknown> unknowns,
                        std::vector<double> values);

/// For each unknown, whether the measurements bound it from above and below, once the earlier
/// unknowns have explained all that they can.
std::vector<bool> which_are_determined(const Residuals& residuals,
                                       std::span<const Unknown> unknowns,
                                       const std::vector<double>& values);

}  // namespace sennit::study
