#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/result.h"
#include "study/bill.h"

namespace sennit::study {

/// One number of a run, named by its path in the run's JSON: "jobs.0.flows.p99_s".
struct Figure {
  std::string name;
  std::optional<double> value;  // Absent if it never happened, or is not modelled.
  bool is_estimate = false;

  bool operator==(const Figure&) const = default;
};

/// Every number and flag of the result, and of the bill under "bill.". A flag is 0 or 1.
std::vector<Figure> figures_of(const sim::Result& result, const Bill& bill);

}  // namespace sennit::study
