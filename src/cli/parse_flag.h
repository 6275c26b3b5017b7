#pragma once

#include <string>

#include <fmt/core.h>

#include "core/error.h"
#include "core/quantity.h"

namespace sennit::cli {

/// Runs `parse`, and prefixes any error that it throws with the flag and its value.
template <class Parse>
auto parse_flag(std::string_view flag, const std::string& text, Parse parse) {
  try {
    refuse_listed_quantity(text);
    return parse(text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} \"{}\" {}", flag, text, error.what()));
  }
}

inline Bandwidth parse_port_rate(std::string_view text) {
  const Bandwidth rate = parse_bandwidth(text);
  if (rate < 1_Mbps || rate > 100'000_Gbps) {
    throw InputError("is out of range; write 1Mbps to 100Tbps");
  }
  return rate;
}

inline double parse_cable_length(std::string_view text) {
  const double metres = parse_metres(text);
  if (metres > 4e7) throw InputError("would go round the Earth; write 40000km or less");
  return metres;
}

}  // namespace sennit::cli
