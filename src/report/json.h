#pragma once

#include <string>

#include "fabric/headroom.h"
#include "fabric/inventory.h"
#include "io/value.h"
#include "sim/result.h"

// Plain numbers, in seconds and bytes. What is not known is null.
namespace sennit::report {

inline constexpr int kFormat = 1;

std::string to_json(const sim::Result& result, const Value& scenario);
std::string to_json(const fabric::Inventory& inventory);
std::string to_json(const fabric::HeadroomInputs& inputs, const fabric::HeadroomPlan& plan);

}  // namespace sennit::report
