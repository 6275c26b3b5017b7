#pragma once

#include <array>
#include <span>
#include <string_view>

#include "sennit/units.hpp"

namespace sennit::training {

/// What data parallelism splits among its ranks: nothing, the optimizer's state (ZeRO-1), or
/// parameters and gradients as well (ZeRO-3, FSDP).
enum class Sharding : std::uint8_t { kNone, kOptimizer, kFull };

inline constexpr auto kShardingNames =
    std::to_array<std::string_view>({"none", "optimizer", "full"});

/// Which kinds of communication overlap compute.
struct Overlap {
  double tensor = 0;  // The share that is hidden, inside a node.
  bool context = false;
  bool expert = false;
  bool data = false;

  bool operator==(const Overlap&) const = default;
};

/// The optimisations that a training framework uses.
struct Software {
  std::string_view name;
  /// As in FlashAttention, scores never reach memory, and masked ones are skipped.
  bool fused_attention = false;
  bool sequence_parallel = false;
  Sharding sharding = Sharding::kNone;
  Overlap overlap;
};

/// The first is the default.
std::span<const Software> known_software();

/// The shares of a GPU's peaks that kernels reach.
struct Efficiency {
  double matmul = 1;
  double fp8_matmul = 1;
  double attention = 1;  // For fused attention.
  double memory = 1;
  Duration kernel{};  // The fixed overhead of each kernel.

  bool operator==(const Efficiency&) const = default;
};

Efficiency default_efficiency(std::string_view gpu);

}  // namespace sennit::training
