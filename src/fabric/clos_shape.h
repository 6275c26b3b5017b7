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
  Bandwidth rate;    // The rate of the downlinks.
  Duration delay{};  // The propagation delay of the downlinks.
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

  /// Whether a plane has too many ports to iterate over, or more GPU slots than an int can number.
  /// That happens only if the tiers are far larger than the GPUs need.
  [[nodiscard]] bool is_oversized() const;
};

/// A Clos as the user specifies it. shape_of() works out the rest.
struct ClosDesign {
  int gpus = 0;
  int planes = 1;
  int rails = 1;
  std::optional<int> tiers;  // Default: the fewest that hold the GPUs.
  // Each list holds one value for all tiers, or one for each tier. A single oversubscription
  // applies to the leaves alone.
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
