#pragma once

#include "sennit/optical.hpp"

namespace sennit::optical {

inline constexpr int kMaxPorts = 4096;
inline constexpr int kMaxDemands = 1 << 20;
inline constexpr int kMaxSwitches = 1024;
inline constexpr int kMaxEffort = 1'000'000;
/// Leaves room to add and weight times without overflow.
inline constexpr double kMaxTime = 1e100;

/// Throws std::invalid_argument if the problem is malformed or past a limit.
void validate(const Problem& problem);

}  // namespace sennit::optical
