#pragma once

#include "sennit/units.hpp"

namespace sennit {

/// The least of the machine's memory, its container's limit and the process's own.
Bytes usable_memory();

}  // namespace sennit
