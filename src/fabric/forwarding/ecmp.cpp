#include "fabric/forwarding/ecmp.h"

#include "core/built_in.h"

namespace sennit::fabric {

constexpr Forwarding kEcmp{
    .name = "ecmp",
    .help = "Each switch hashes the packet's addresses and entropy value to one of its ports.",
    .engines = Key::Engines::kBoth};

}  // namespace sennit::fabric

SENNIT_BUILT_IN(ecmp) { registry.add(sennit::fabric::kEcmp); }
