#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "sennit/units.hpp"

namespace sennit::fabric {

inline constexpr int kMaxTiers = 4;

/// One tier's switches. Tier 0 is the leaves, whose children are GPUs.
struct Tier {
  int children = 0;
  int bundle = 1;  // Parallel links to each child.
  int uplinks = 0;
  Bandwidth rate;    // Of the links below.
  Duration delay{};  // Likewise.
  Duration switch_delay{};

  [[nodiscard]] int downlinks() const { return children * bundle; }
};

/// A folded Clos, once for each plane. Only switches with a GPU beneath them exist.
struct ClosShape {
  int gpus = 0;
  int planes = 1;
  int rails = 1;
  std::vector<Tier> tiers;
  bool circuits = false;  // Each plane is one optical circuit switch.

  /// Whether a plane has too many ports to go through, or room for too many GPUs to number. Only
  /// tiers far larger than the GPUs need come to that.
  [[nodiscard]] bool is_oversized() const;
};

/// What an architect states.
struct ClosDesign {
  int gpus = 0;
  int planes = 1;
  int rails = 1;
  std::optional<int> tiers;  // Default: the fewest that hold the GPUs.
  // Each list holds one value for all tiers, or one a tier. A lone oversubscription is the leaves'.
  std::vector<int> radix;
  std::vector<double> oversubscription{1};
  Bandwidth link_rate;
  Duration link_delay{};
  Duration switch_delay{};
};

/// A design that cannot be built. The message continues a sentence begun by the field at fault.
class DesignError : public InputError {
 public:
  DesignError(const char* field, const std::string& message) : InputError(message), field_(field) {}
  [[nodiscard]] const char* field() const { return field_; }

 private:
  const char* field_;
};

/// A partly filled fabric gets the fewest top switches that carry all its uplinks evenly.
ClosShape shape_of(const ClosDesign& design);

}  // namespace sennit::fabric
