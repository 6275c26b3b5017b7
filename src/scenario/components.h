#pragma once

#include <filesystem>

#include "scenario/section.h"

// These fill a registry with built-in components and with plug-ins.
namespace sennit::scenario {

Registry built_in_components();

/// Runs a shared library's code, which stays loaded. Throws an InputError that names the library if
/// it is no plug-in for this version of Sennit.
void load_plugin(const std::filesystem::path& library, Registry& registry);

/// Loads the libraries that `plugins` names, or refuses them if the user has not consented.
void add_plugins(Section& root, bool has_consent, Registry& registry);

}  // namespace sennit::scenario
