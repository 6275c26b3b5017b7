#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/value.h"
#include "study/figures.h"

// Why a comparison's design or a sweep's point is shown but not ranked. A reason is a status other
// than "complete", or one of the three below.
namespace sennit::study {

inline constexpr std::string_view kDoesNotFit = "does-not-fit";
inline constexpr std::string_view kMissedSla = "missed-sla";
/// It has a fault that some of the others lack. A fault is a condition, and nobody's choice.
inline constexpr std::string_view kOwnFault = "fault";

/// It reads the figures and not the result, since they are all that a sweep stores.
std::vector<std::string> reasons_against(std::string_view status, std::span<const Figure> figures,
                                         bool has_own_fault);

/// A scenario's faults as text, sorted, so that their order in the file does not count.
using Faults = std::vector<std::string>;

Faults faults_of(const Value& resolved);
Faults common_to(const Faults& one, const Faults& other);

}  // namespace sennit::study
