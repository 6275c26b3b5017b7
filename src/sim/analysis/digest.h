#pragma once

#include <cstdint>

#include "sim/result.h"

namespace sennit::sim {

/// A hash of the result's hashed fields, and of `flow_digest`, which covers every flow's ends, size
/// and times.
std::uint64_t digest_of(const Result& result, std::uint64_t flow_digest);

}  // namespace sennit::sim
