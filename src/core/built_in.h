#pragma once

#include "sennit/plugin/registry.hpp"

/// Begins the function in which a file adds its components to `registry`. The build finds this
/// macro at the start of a line and calls the function from the module's add_built_in(), in the
/// order of the files' paths, so that no list of components is kept by hand. It stands outside any
/// namespace, and `id` is unique in the tree.
#define SENNIT_BUILT_IN(id) void sennit_add_##id(::sennit::Registry& registry)

// Each is defined in its own module, so a program links only the ones that it calls.
namespace sennit::collective {
void add_built_in(Registry& registry);
}
namespace sennit::transport {
void add_built_in(Registry& registry);
}
namespace sennit::fabric {
void add_built_in(Registry& registry);
}
namespace sennit::training {
void add_built_in(Registry& registry);
}
namespace sennit::scenario {
void add_built_in(Registry& registry);
}
