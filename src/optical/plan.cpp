#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "optical/best.h"
#include "optical/bounds.h"
#include "optical/decompose.h"
#include "optical/less.h"
#include "optical/packing.h"
#include "optical/validate.h"
#include "sennit/optical.hpp"

namespace sennit::optical {
namespace {

Layout lay_out(const Matrix& matrix, Switches switches, double bound, const Options& options) {
  if (matrix.entries() == 0) return Layout(switches.count);
  Random random(options.seed);
  switch (options.algorithm) {
    case Algorithm::kBest:
      return schedule_best(matrix, switches, bound, options.effort * std::int64_t{1'000'000},
                           random);
    case Algorithm::kSpectra:
      return schedule_and_equalize(decompose_by_degree(matrix), switches);
    case Algorithm::kLess:
      return schedule_sparse_parts(matrix, switches.count, random);
    case Algorithm::kEclipse:
      return schedule_and_equalize(decompose_greedily(matrix, switches.delay), switches);
  }
  throw std::invalid_argument("the algorithm is not one that this library knows");
}

}  // namespace

Plan plan(const Problem& problem, const Options& options) {
  validate(problem);
  if (options.effort < 0 || options.effort > kMaxEffort) {
    throw std::invalid_argument(
        fmt::format("the effort is {}; it must be 0 to {}", options.effort, kMaxEffort));
  }
  const Matrix matrix(problem.ports, problem.demands);
  const Switches switches{problem.switches, problem.reconfiguration};
  const double bound = lower_bounds(matrix, switches).largest();
  const Layout layout = lay_out(matrix, switches, bound, options);

  Plan result{to_schedule(matrix, layout), makespan_of(layout, switches.delay)};
  if (const std::optional<std::string> fault = find_fault(problem, result.schedule)) {
    throw std::logic_error("the scheduler made a faulty schedule, which is a bug: " + *fault);
  }
  // Rounding may lift the bound just past an optimal makespan. More than that is a bug.
  if (bound > result.makespan * (1 + 1e-9)) {
    throw std::logic_error("a schedule beat the lower bound, which is a bug");
  }
  result.lower_bound = std::min(bound, result.makespan);
  return result;
}

}  // namespace sennit::optical
