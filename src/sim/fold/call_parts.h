#pragma once

#include <optional>
#include <vector>

#include "workload/lowered_collective.h"

namespace sennit::sim {

/// What a library call consists of. Its ranks are the members of the call's group.
struct CallParts {
  /// A team that meets, or a sender and a receiver.
  struct Part {
    workload::Group group;
    bool is_channel = false;
    std::uint64_t use = 0;
    std::optional<workload::Collective> collective;  // Set if the team uses the fabric.
  };

  std::vector<std::uint64_t> kinds;  // Members that do the same have the same.
  std::vector<Part> parts;
};

CallParts parts_of(const workload::LoweredCollective& lowered);

/// A sender and a receiver, as a group of two.
inline workload::Group channel_of(workload::Rank from, workload::Rank to) {
  return {from, to - from, 2};
}

}  // namespace sennit::sim
