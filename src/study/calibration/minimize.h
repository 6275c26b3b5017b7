#pragma once

#include <functional>
#include <span>
#include <vector>

namespace sennit::study {

using Cost = std::function<double(std::span<const double> point)>;

/// One coordinate of a search, in units in which 1 is a fair first step.
struct Axis {
  double start;
  double min;
  double max;
};

/// Returns the point near the start at which `cost` is least, by NLopt. It needs no derivatives.
std::vector<double> minimize(const Cost& cost, std::span<const Axis> axes);

}  // namespace sennit::study
