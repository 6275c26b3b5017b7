#pragma once

#include <string>
#include <string_view>

#include "sim/field_visitor.h"

// Formats, rounded for reading, the quantities that core/quantity.h does not cover.
namespace sennit::report {

/// "$412.3 M", "$2,925", "$0.0021".
std::string format_usd(double usd);

/// "12.3 MW".
std::string format_watts(double watts);

/// Picoseconds to days: "176.2 us", "14.5 min", "3.1 h".
std::string format_seconds(double seconds);

/// 0.0312 as "3.12%".
std::string format_share(double share);

/// Puts "~" before an estimate, and gives "n/a" for what is not modelled.
std::string marked(sim::Basis basis, const std::string& figure);

inline constexpr std::string_view kMarksNote =
    "A figure after ~ is an estimate, and n/a is not modelled.\n";

/// At most `width` bytes, ending in "..." if some were cut.
std::string shortened(std::string_view text, std::size_t width);

}  // namespace sennit::report
