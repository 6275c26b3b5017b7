#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "sennit/units.hpp"

namespace sennit::fabric {

enum class Fibre : std::uint8_t { kStandard, kHollowCore };

inline constexpr auto kFibreNames = std::to_array<std::string_view>({"standard", "hollow-core"});

/// This is the Earth's circumference.
inline constexpr double kMaxFibreMetres = 4e7;

/// What one fibre pair carries with DWDM in the C band: 64 wavelengths of 400G, or 32 of 800G.
inline constexpr Bandwidth kFibrePairRate = 25'600_Gbps;

constexpr std::string_view name(Fibre fibre) {
  return kFibreNames[static_cast<std::size_t>(fibre)];
}

/// The fibre between two sites.
struct FibreRoute {
  double metres = 0;
  Fibre fibre = Fibre::kStandard;

  /// Returns the one-way delay: 5 us a kilometre in glass, and 3.3 us in a hollow core.
  [[nodiscard]] Duration delay() const {
    return Duration(std::llround(metres * (fibre == Fibre::kStandard ? 5000 : 3300)));
  }
};

}  // namespace sennit::fabric
