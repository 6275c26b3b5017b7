#pragma once

#include "fabric/forwarding/forwarding.h"

namespace sennit::fabric {

extern const Forwarding kEcmp;

}  // namespace sennit::fabric
