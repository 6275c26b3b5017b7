#include "study/calibration/fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sennit::study {
namespace {

/// The threshold of a Huber-like loss: smaller errors count quadratically, and larger ones
/// linearly.
constexpr double kOrdinaryError = 0.02;

/// The weight of the prior. It is too weak to move an unknown that any measurement depends on.
constexpr double kDrift = 1e-4;

constexpr int kScanPoints = 24;
constexpr double kFinestStep = 5e-4;
constexpr int kMaxSweeps = 300;

/// An unknown is determined if its standard error is less than this share of it.
constexpr double kMaxStandardError = 0.3;

/// Hooke and Jeeves's pattern search in log space, after a coarse scan that escapes flat regions.
class PatternSearch {
 public:
  PatternSearch(const Residuals& residuals, std::span<const Unknown> unknowns)
      : residuals_(residuals), unknowns_(unknowns) {}

  [[nodiscard]] std::vector<double> from(std::vector<double> values) const {
    Point best = point_at(std::move(values));
    scan(best);
    scan(best);
    double step = 0.2;
    for (int sweep = 0; sweep < kMaxSweeps && step > kFinestStep; ++sweep) {
      Point next = explored(best, step);
      if (next.cost >= best.cost) step /= 2;
      for (; next.cost < best.cost && sweep < kMaxSweeps; ++sweep) {
        std::vector<double> onward = next.values;
        for (const Unknown& unknown : unknowns_) {
          onward[unknown.index] *= next.values[unknown.index] / best.values[unknown.index];
        }
        best = std::move(next);
        next = explored(point_at(std::move(onward)), step);
      }
    }
    return best.values;
  }

 private:
  struct Point {
    std::vector<double> values;
    double cost;
  };

  [[nodiscard]] Point point_at(std::vector<double> values) const {
    double drift = 0;
    for (const auto& [index, min, max, prior] : unknowns_) {
      values[index] = std::clamp(values[index], min, max);
      drift += kDrift * std::abs(std::log(values[index] / prior));
    }
    const double cost = misfit(residuals_(values)) + drift;
    return {std::move(values), cost};
  }

  bool improve(Point& best, std::size_t index, double value) const {
    std::vector<double> values = best.values;
    values[index] = value;
    Point other = point_at(std::move(values));
    // Gains that are only rounding would keep the search going for ever.
    if (other.cost > best.cost - 1e-8) return false;
    best = std::move(other);
    return true;
  }

  void scan(Point& best) const {
    for (const auto& [index, min, max, prior] : unknowns_) {
      for (int point = 0; point <= kScanPoints; ++point) {
        improve(best, index, min * std::pow(max / min, 1.0 * point / kScanPoints));
      }
    }
  }

  [[nodiscard]] Point explored(Point point, double step) const {
    for (const Unknown& unknown : unknowns_) {
      const double value = point.values[unknown.index];
      if (!improve(point, unknown.index, value * std::exp(step))) {
        improve(point, unknown.index, value / std::exp(step));
      }
    }
    return point;
  }

  const Residuals& residuals_;
  std::span<const Unknown> unknowns_;
};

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
  for (const double residual : residuals) sum += std::hypot(residual, kOrdinaryError);
  return sum / static_cast<double>(residuals.size()) - kOrdinaryError;
}

std::vector<double> fit(const Residuals& residuals, std::span<const Unknown> unknowns,
                        std::vector<double> values) {
  return PatternSearch(residuals, unknowns).from(std::move(values));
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
