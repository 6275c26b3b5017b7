#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "study/plan/layout.h"

namespace sennit::study {

/// A layout in a framework's own settings.
struct Export {
  std::string text;
  std::vector<std::string> warnings;  // What the user must add, for the run to be the planned one.
};

/// A training framework that a layout can be written for.
struct Framework {
  std::string_view name;            // It is also the name of its `software`.
  std::string_view gradient_dtype;  // If it has only one.
  /// What the framework lacks for the part of the setup that is settled in this step, if anything.
  std::string_view (*lacks)(const training::TrainingSetup& setup, Settled step);
  /// `job` is the job's table with its defaults filled in. The framework lacks nothing for `setup`.
  Export (*write)(const training::TrainingSetup& setup, const Value& job);
};

extern const Framework kMegatron;
extern const Framework kTorchtitan;

/// Throws an InputError if there is none of that name.
const Framework& find_framework(std::string_view name);

/// The same as Framework::write, with the warnings that every framework needs.
Export export_layout(const Framework& framework, const training::TrainingSetup& setup,
                     const Value& job, bool spans_sites);

/// A thing that a framework lacks, and whether a setup needs it.
struct Need {
  bool is_needed = false;
  std::string_view what;
};

std::string_view first_needed(std::initializer_list<Need> needs);

}  // namespace sennit::study
