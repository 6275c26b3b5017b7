#pragma once

#include <array>
#include <optional>
#include <span>

#include "fabric/switch_config.h"
#include "io/value.h"

namespace sennit::fabric {

/// What SONiC config_db.json fragments say that the simulator models. Every switch here is set
/// alike, so where a file's ports differ, the commonest setting is taken.
struct SonicSettings {
  struct Queue {
    std::optional<int> weight;
    std::optional<bool> strict;
    std::optional<bool> lossless;
    std::optional<Marking> marking;
  };

  std::array<Queue, 8> queues;
  int default_queue = 3;  // The first with PFC.
  std::optional<Bytes> shared_pool;
  std::optional<double> alpha;
  std::optional<Bytes> headroom;
  std::optional<Bytes> resume_offset;
  std::optional<Watchdog> watchdog;

  // For the user: what was taken, and what was not.
  std::vector<std::string> taken;
  std::vector<std::string> ignored;
};

/// A later fragment's field replaces an earlier one's. Throws an InputError that names the table
/// and key.
SonicSettings read_sonic(std::span<const Value> fragments);

}  // namespace sennit::fabric
