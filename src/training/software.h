#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

namespace sennit::training {

/// What data parallelism splits among its ranks: nothing, the optimizer's state (ZeRO-1), or
/// parameters and gradients as well (ZeRO-3, FSDP).
enum class Sharding : std::uint8_t { kNone, kOptimizer, kFull };

/// Unfused attention passes its scores through memory. A portable kernel is fused, but was written
/// for an older GPU, as FlashAttention 2 was. A native one uses all that its GPU has.
enum class AttentionKernel : std::uint8_t { kUnfused, kPortable, kNative };

/// A token is sent once for each of its experts, or as DeepEP does, once for each node.
enum class Dispatch : std::uint8_t { kAllToAll, kDeepEp };

/// Keys and values pass round a ring, or an all-to-all trades tokens for heads, as in Ulysses.
enum class ContextExchange : std::uint8_t { kRing, kAllToAll };

/// The parts of a layer that can be recomputed.
enum Module : std::uint8_t { kNorms, kAttention, kProjections, kMlp, kExperts };

inline constexpr auto kModuleNames =
    std::to_array<std::string_view>({"norms", "attention", "projections", "mlp", "experts"});

using Modules = std::bitset<kModuleNames.size()>;

/// Which kinds of communication overlap compute.
struct Overlap {
  double tensor = 0;  // The share that is hidden, inside a node.
  bool context = false;
  bool expert = false;
  bool data = false;
};

/// The kinds of run whose errors differ enough to need a range of their own.
enum class RunKind : std::uint8_t { kDense, kExperts, kTensorBetweenNodes, kUnknown, kCalibrated };

/// Those that a job can be of.
inline constexpr std::array kKindsOfRun = {RunKind::kDense, RunKind::kExperts,
                                           RunKind::kTensorBetweenNodes};

inline constexpr auto kRunKindNames = std::to_array<std::string_view>(
    {"dense", "experts", "tensor_between_nodes", "unknown", "calibrated"});

/// Where 80% of measured steps fell, as multiples of the predicted ones.
struct ErrorRange {
  /// It is from the runs of a preset's stack, from those of stacks that were taken for another, or
  /// from the scenario, as after a calibration.
  enum class Basis : std::uint8_t { kPreset, kUnknownStacks, kStated };

  double low = 1;
  double high = 1;
  Basis basis = Basis::kPreset;
};

/// What a training stack does, and how fast. The tables in scenario/read_software.cpp and
/// scenario/figures.cpp describe each member, and presets/software/ has the values. These defaults
/// are those of a stack that costs nothing.
struct Software {
  std::string name;
  std::string preset;  // The one that it starts from.
  AttentionKernel attention_kernel = AttentionKernel::kNative;
  bool sequence_parallel = false;
  Sharding sharding = Sharding::kNone;
  Overlap overlap;
  Dispatch dispatch = Dispatch::kAllToAll;
  ContextExchange context_exchange = ContextExchange::kRing;
  Modules recompute_modules;
  bool fused_accumulation = true;
  bool fp8_gather = false;

  double speed = 1;
  double attention_speed = 1;
  double elementwise_speed = 1;
  double expert_speed = 1;
  double cast_speed = 1;
  double loss_speed = 1;
  double optimizer_speed = 1;
  double misaligned_speed = 1;
  double fabric_speed = 1;
  double interference = 0;
  double expert_spread = 0;

  // In seconds.
  double launch = 0;
  double call = 0;
  double routing = 0;
  double step_overhead = 0;
  double fabric_call = 0;

  double activation_memory = 1;
  double logit_bytes = 4;
  double optimizer_bytes = 12;
  double fragmentation = 0;
  double buffers = 0;  // Bytes.

  std::array<ErrorRange, kRunKindNames.size()> errors{};

  /// Returns what it adds to an exchange between nodes that takes `seconds` in a benchmark. The
  /// members arrive at different times, and wait for the last.
  [[nodiscard]] double fabric_overhead(double seconds, int members) const {
    return fabric_call * std::log2(members) + seconds * (1 / fabric_speed - 1);
  }
  [[nodiscard]] ErrorRange error(RunKind kind) const {
    return errors[static_cast<std::size_t>(kind)];
  }
  /// Makes each kind's range hold that of an unknown stack, for runs that the figures were not
  /// fitted to.
  void widen_ranges() {
    const ErrorRange unknown = error(RunKind::kUnknown);
    for (const RunKind kind : kKindsOfRun) {
      ErrorRange& range = errors[static_cast<std::size_t>(kind)];
      range = {std::min(range.low, unknown.low), std::max(range.high, unknown.high),
               unknown.basis == ErrorRange::Basis::kStated ? unknown.basis
                                                           : ErrorRange::Basis::kUnknownStacks};
    }
  }
};

}  // namespace sennit::training
