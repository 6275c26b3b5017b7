#include "scenario/components.h"

#include <algorithm>
#include <set>

#include <dlfcn.h>
#include <fmt/format.h>

#include "core/built_in.h"
#include "core/strings.h"
#include "core/version.h"
#include "sennit/plugin.hpp"

namespace sennit::scenario {
namespace {

void check_abi(const PluginAbi& theirs) {
  constexpr PluginAbi kOurs;
  if (theirs.version != kOurs.version) {
    throw InputError(
        fmt::format("was built for version {} of the plug-in interface, and Sennit {} has version "
                    "{}; rebuild it against this Sennit's headers",
                    theirs.version, version(), kOurs.version));
  }
  if (theirs.string_size != kOurs.string_size || theirs.registry_size != kOurs.registry_size) {
    throw InputError(
        "was built with another C++ standard library than Sennit, or in its debug mode; rebuild it "
        "with the same compiler");
  }
}

void add_components_of(const std::filesystem::path& library, Registry& registry) {
  // An absolute path keeps dlopen from searching the system's folders. The library is never closed,
  // since simulations point to its components.
  void* handle = dlopen(absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (handle == nullptr) throw InputError(fmt::format("cannot be loaded: {}", dlerror()));
  const auto* abi = static_cast<const PluginAbi*>(dlsym(handle, "sennit_plugin_abi"));
  if (abi != nullptr) check_abi(*abi);
  auto* add = reinterpret_cast<void (*)(Registry&)>(dlsym(handle, "sennit_plugin_add"));
  if (abi == nullptr || add == nullptr) {
    throw InputError("is no Sennit plug-in; its source must have a SENNIT_PLUGIN function");
  }
  const std::size_t known = registry.entries().size();
  add(registry);
  for (const Registry::Entry& entry : std::span(registry.entries()).subspan(known)) {
    // A scenario's choices are read in any letter case.
    if (!entry.name.empty() && entry.name != "auto" && entry.name == lower_case(entry.name))
      continue;
    throw InputError(
        fmt::format(R"(names a {} "{}"; write a name in lower case, other than "auto")", entry.kind,
                    entry.name));
  }
}

}  // namespace

Registry built_in_components() {
  Registry registry;
  collective::add_built_in(registry);
  fabric::add_built_in(registry);
  transport::add_built_in(registry);
  training::add_built_in(registry);
  scenario::add_built_in(registry);
  return registry;
}

void load_plugin(const std::filesystem::path& library, Registry& registry) {
  try {
    add_components_of(library, registry);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} {}", library.string(), error.what()));
  } catch (const std::exception& error) {
    throw InputError(
        fmt::format("{} cannot add its components: {}", library.string(), error.what()));
  }
}

void add_plugins(Section& root, bool has_consent, Registry& registry) {
  if (!root.has("plugins")) return;
  std::set<std::filesystem::path> loaded;
  for (const std::filesystem::path& library : root.locations_of("plugins")) {
    if (!has_consent) {
      root.refuse("plugins", fmt::format("would run the code in {}; if you trust it, add "
                                         "--allow-plugins (in Python, allow_plugins=True)",
                                         library.string()));
    }
    if (!loaded.insert(library.lexically_normal()).second) continue;
    root.findings().inputs.push_back(library);
    try {
      load_plugin(library, registry);
    } catch (const InputError& error) {
      root.refuse("plugins", fmt::format("is refused: {}", error.what()));
    }
  }
}

}  // namespace sennit::scenario
