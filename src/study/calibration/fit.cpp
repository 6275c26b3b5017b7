#include "study/calibration/fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "study/calibration/minimize.h"

namespace sennit::study {
namespace {

/// The threshold of a Huber-like loss: smaller errors count quadratically, and larger ones
/// linearly.
constexpr double kOrdinaryError = 0.02;

/// The weight of the prior. It is too weak to move an unknown that any measurement depends on.
constexpr double kDrift = 1e-4;

constexpr int kScanPoints = 24;

/// The solver's first step, in the logarithm of an unknown.
constexpr double kFirstStep = 0.25;

/// Scans and searches take turns until a round gains less than this, or this many times.
constexpr double kLeastGain = 2e-4;
constexpr int kMaxRounds = 4;

/// An unknown is determined if its standard error is less than this share of it.
constexpr double kMaxStandardError = 0.3;

/// Moves along each axis in turn to the best of a few points. This crosses the flat stretches on
/// which a local search would stop.
void scan(const Cost& cost, std::span<const Axis> axes, std::vector<double>& point) {
  double least = cost(point);
  for (std::size_t index = 0; index < axes.size(); ++index) {
    std::vector<double> tried = point;
    for (int place = 0; place <= kScanPoints; ++place) {
      tried[index] = std::lerp(axes[index].min, axes[index].max, 1.0 * place / kScanPoints);
      if (const double now = cost(tried); now < least) {
        least = now;
        point = tried;
      }
    }
  }
}

double dot(const std::vector<double>& one, const std::vector<double>& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

/// A Gram-Schmidt step: removes from `effect` its projections on the orthogonal `basis`.
std::vector<double> orthogonal_part(const std::vector<std::vector<double>>& basis,
                                    std::vector<double> effect) {
  for (const std::vector<double>& known : basis) {
    const double share = dot(effect, known) / dot(known, known);
    for (std::size_t row = 0; row < effect.size(); ++row) effect[row] -= share * known[row];
  }
  return effect;
}

}  // namespace

double misfit(std::span<const double> residuals) {
  double sum = 0;
  for (const double residual : residuals) {
    sum += std::hypot(std::expm1(residual), kOrdinaryError);
  }
  return sum / static_cast<double>(residuals.size()) - kOrdinaryError;
}

std::vector<double> fit(const Residuals& residuals, std::span<const Unknown> unknowns,
                        std::vector<double> values) {
  const auto coordinate = [](double value) { return std::log(value) / kFirstStep; };
  std::vector<Axis> axes;
  std::vector<double> point;
  for (const auto& [index, min, max, prior] : unknowns) {
    point.push_back(coordinate(std::clamp(values[index], min, max)));
    axes.push_back({point.back(), coordinate(min), coordinate(max)});
  }
  // It leaves the point in `values`.
  const Cost cost = [&](std::span<const double> at) {
    double drift = 0;
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      const auto& [index, min, max, prior] = unknowns[axis];
      values[index] = std::clamp(std::exp(at[axis] * kFirstStep), min, max);
      drift += kDrift * std::abs(std::log(values[index] / prior));
    }
    return misfit(residuals(values)) + drift;
  };
  double least = cost(point);
  for (int round = 0; round < kMaxRounds; ++round) {
    scan(cost, axes, point);
    for (std::size_t axis = 0; axis < axes.size(); ++axis) axes[axis].start = point[axis];
    point = minimize(cost, axes);
    const double before = std::exchange(least, cost(point));
    if (least > before - kLeastGain) break;
  }
  // Too little is at stake for the solver to finish the drift of one that nothing depends on.
  const double fitted = misfit(residuals(values));
  for (const Unknown& unknown : unknowns) {
    std::vector<double> tried = values;
    tried[unknown.index] = std::clamp(unknown.prior, unknown.min, unknown.max);
    if (misfit(residuals(tried)) == fitted) values = std::move(tried);
  }
  return values;
}

std::vector<bool> which_are_determined(const Residuals& residuals,
                                       std::span<const Unknown> unknowns,
                                       const std::vector<double>& values) {
  constexpr double kStep = 0.1;
  const std::vector<double> here = residuals(values);
  const double noise = misfit(here) + kOrdinaryError;
  std::vector<std::vector<double>> basis;
  std::vector<bool> determined;
  for (const Unknown& unknown : unknowns) {
    // Take the slope a little way from the fit, which often stops on a kink of the model.
    const auto own_effect = [&](double step) {
      std::vector<double> moved = values;
      moved[unknown.index] *= std::exp(step / 4);
      const std::vector<double> near = residuals(moved);
      moved[unknown.index] *= std::exp(step);
      std::vector<double> effect = residuals(moved);
      for (std::size_t row = 0; row < effect.size(); ++row) {
        effect[row] = (effect[row] - near[row]) / step;
      }
      return orthogonal_part(basis, std::move(effect));
    };
    const auto is_clear = [&](const std::vector<double>& effect) {
      return noise < kMaxStandardError * std::sqrt(dot(effect, effect));
    };
    std::vector<double> below = own_effect(-kStep);
    determined.push_back(is_clear(below) && is_clear(own_effect(kStep)));
    if (is_clear(below)) basis.push_back(std::move(below));
  }
  return determined;
}

}  // namespace sennit::study
