#include "study/ruled_out.h"

#include <algorithm>
#include <iterator>

#include "study/settings.h"

namespace sennit::study {

std::vector<std::string> reasons_against(std::string_view status, std::span<const Figure> figures,
                                         bool has_own_fault) {
  const auto any_job_fails = [&](std::string_view flag) {
    return std::ranges::any_of(figures, [&](const Figure& figure) {
      return figure.value == 0 && figure.name.ends_with(flag);
    });
  };
  std::vector<std::string> reasons;
  if (status != name(sim::Status::kComplete)) reasons.emplace_back(status);
  if (any_job_fails(".fits_in_memory")) reasons.emplace_back(kDoesNotFit);
  if (any_job_fails(".sla.met")) reasons.emplace_back(kMissedSla);
  if (has_own_fault) reasons.emplace_back(kOwnFault);
  return reasons;
}

Faults faults_of(const Value& resolved) {
  const Value* listed = resolved.find("fault");
  if (listed == nullptr || listed->as<Value::Array>() == nullptr) return {};
  Faults faults;
  std::ranges::transform(*listed->as<Value::Array>(), std::back_inserter(faults), to_text);
  std::ranges::sort(faults);
  return faults;
}

Faults common_to(const Faults& one, const Faults& other) {
  Faults common;
  std::ranges::set_intersection(one, other, std::back_inserter(common));
  return common;
}

}  // namespace sennit::study
