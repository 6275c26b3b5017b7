#include "study/calibration/minimize.h"

#include <exception>
#include <limits>
#include <memory>

#include <nlopt.h>

#include "core/check.h"

namespace sennit::study {
namespace {

constexpr double kTolerance = 5e-3;
constexpr int kMostTrialsOfAxis = 200;

struct Objective {
  const Cost& cost;
  nlopt_opt solver;
  std::exception_ptr failure{};  // An exception must not pass through the solver's C.

  static double at(unsigned count, const double* point, double* /*gradient*/, void* self) {
    auto& objective = *static_cast<Objective*>(self);
    try {
      return objective.cost({point, count});
    } catch (...) {
      objective.failure = std::current_exception();
      nlopt_force_stop(objective.solver);
      return std::numeric_limits<double>::infinity();
    }
  }
};

}  // namespace

std::vector<double> minimize(const Cost& cost, std::span<const Axis> axes) {
  std::vector<double> point;
  std::vector<double> mins;
  std::vector<double> maxes;
  for (const auto& [start, min, max] : axes) {
    point.push_back(start);
    mins.push_back(min);
    maxes.push_back(max);
  }
  if (axes.empty()) return point;
  // BOBYQA's quadratic models need two axes.
  const nlopt_algorithm algorithm = axes.size() > 1 ? NLOPT_LN_BOBYQA : NLOPT_LN_SBPLX;
  const std::unique_ptr<nlopt_opt_s, decltype(&nlopt_destroy)> solver(
      nlopt_create(algorithm, static_cast<unsigned>(axes.size())), nlopt_destroy);
  CHECK(solver != nullptr);
  Objective objective{cost, solver.get()};
  nlopt_set_min_objective(solver.get(), Objective::at, &objective);
  nlopt_set_lower_bounds(solver.get(), mins.data());
  nlopt_set_upper_bounds(solver.get(), maxes.data());
  nlopt_set_initial_step1(solver.get(), 1);
  nlopt_set_xtol_abs1(solver.get(), kTolerance);
  nlopt_set_maxeval(solver.get(), kMostTrialsOfAxis * static_cast<int>(axes.size()));
  double least = 0;
  const nlopt_result outcome = nlopt_optimize(solver.get(), point.data(), &least);
  if (objective.failure) std::rethrow_exception(objective.failure);
  // A search that rounding stopped still leaves its best point.
  CHECK(outcome > 0 || outcome == NLOPT_ROUNDOFF_LIMITED);
  return point;
}

}  // namespace sennit::study
