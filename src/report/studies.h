#pragma once

#include <span>
#include <string>

#include "study/comparison.h"
#include "study/goodput.h"
#include "study/port_search.h"
#include "study/sweep.h"

// A study's outcome for a person at a terminal, and as JSON.
namespace sennit::report {

std::string summarize(const study::Comparison& comparison);
std::string summarize(const study::Sweep& sweep);
std::string summarize(const study::Goodput& goodput);
std::string summarize(const study::DciPlan& plan);
std::string summarize(const study::PortSearch& search);

/// The answer, in a sentence or two.
std::string conclusion(const study::Comparison& comparison);
std::string conclusion(const study::Goodput& goodput);

std::string to_json(const study::Comparison& comparison);
std::string to_json(const study::Sweep& sweep);
std::string to_json(const study::Goodput& goodput);
std::string to_json(const study::DciPlan& plan);
std::string to_json(const study::PortSearch& search);

/// A design's or a point's reasons not to be ranked, for a table: "does not fit, misses an SLA".
std::string in_words(std::span<const std::string> ruled_out);

/// "flow engine: it is too large for packets".
std::string describe(const study::CommonEngine& engine);

}  // namespace sennit::report
