#pragma once

#include <optional>

#include "scenario/keys.h"
#include "scenario/section.h"
#include "training/software.h"

namespace sennit::scenario {

/// The stacks of presets/software/.
std::span<const std::string_view> stack_names();

/// The software of one of stack_names().
training::Software preset_software(std::string_view stack);

/// The default stack, with the ranges of a job that names none.
training::Software unknown_software();

/// Reads [software], if the scenario has it.
std::optional<training::Software> read_software_table(Section& root);

/// The keys that [software] and a training job both have.
std::array<Key, 6> software_choice_keys(std::string_view default_source);

/// Replaces those of them that the section states, apart from `recompute_modules`.
void read_software_choices(Section& section, training::Software& software);

training::Modules read_recompute_modules(Section& section, training::Modules usual);

/// In the order of training::Sharding.
inline constexpr auto kShardings = words({"none", "optimizer", "full"});

/// In the order of training::AttentionKernel.
inline constexpr auto kAttentionKernels = words({"unfused", "portable", "native"});

inline constexpr std::string_view kDefaultStack = "nemo";

}  // namespace sennit::scenario
