#pragma once

#include <string>

#include "sim/result.h"

namespace sennit::report {

/// What a job that trains or serves a model adds to the terminal's summary. Empty for any other.
std::string summarize_model(const sim::JobResult& job);

/// A value of `limited_by`, as it reads in a sentence.
std::string_view words_for(std::string_view loss);

}  // namespace sennit::report
