#pragma once

#include <string>
#include <string_view>

#include "io/value.h"
#include "sim/result.h"
#include "sim/simulation.h"

namespace sennit::study {
struct Comparison;
struct Goodput;
struct Sweep;
}  // namespace sennit::study

// One page that opens offline. The scripts in report/page/ draw it from the command's JSON result.
namespace sennit::report {

inline constexpr std::size_t kMaxPageBytes = 4'800'000;

/// A result needs its samples, and so do those of a comparison.
std::string to_html(const sim::Simulation& simulation, const sim::Result& result,
                    const Value& scenario);
std::string to_html(const study::Comparison& comparison);
std::string to_html(const study::Sweep& sweep);
std::string to_html(const study::Goodput& goodput);

/// For a command whose JSON holds all that is drawn. `kind` is one that page/start.js knows.
std::string to_html(std::string_view kind, const std::string& json);

}  // namespace sennit::report
