#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace sennit::study {

/// What one fault does to a job.
struct Effect {
  /// A value of `lost_gpus` that no spares can cover, for a fault that partitions the job.
  static constexpr std::int64_t kIrreplaceable = std::numeric_limits<std::int32_t>::max();

  std::string target;  // Where it was simulated.
  bool crashes = false;
  double pause_s = 0;          // Paid once, while the transport reroutes.
  double slowdown = 0;         // Of each step until the repair: 0.1 is a tenth longer.
  std::int64_t lost_gpus = 0;  // Until the repair.
};

/// One kind of fault at one kind of place.
struct Hazard {
  std::string kind;   // Its table in [failures].
  std::string place;  // "leaf-spine", "spine"; empty for a GPU.
  std::int64_t parts = 0;
  double per_second = 0;  // Of all the parts together.
  double repair_s = 0;
  std::vector<Effect> effects;  // Equally likely.
};

}  // namespace sennit::study
