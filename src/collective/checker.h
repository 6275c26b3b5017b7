#pragma once

#include <functional>
#include <optional>
#include <string>

#include "collective/compose.h"
#include "collective/plan.h"

// The checker runs collectives on symbols instead of numbers, and says what is wrong with them, if
// anything. No flaw means that every message is matched, and that each element of each rank's
// output holds each contribution that it should, exactly once.
namespace sennit::collective {

/// A symbol has a bit for each rank. Memory grows with ranks x elements.
inline constexpr int kMaxCheckedRanks = 64;

enum class Proof : std::uint8_t {
  /// What the simulator relies on: the results, and that waves carry the bytes of their steps.
  kForSimulator,
  /// Besides that, what the library relies on: the results in place, that an average divides once,
  /// that no hazard goes unmarked, and what the algorithm claims of its sums and chunks.
  kForLibrary,
};

std::optional<std::string> find_flaw(const Plan& plan, Proof proof = Proof::kForLibrary);

/// Checks only that messages are well formed and matched, and bring each rank enough, which is
/// affordable at any size and rank count. It stops once it has looked at about `budget` transfers.
std::optional<std::string> find_unmatched(const Plan& plan, std::int64_t budget);

/// These prove a composition for the library, with every plan that it runs, in and out of place.
/// For FP8 they also prove that no value is rounded more than twice. A padded composition
/// is proved for the simulator, which alone runs it.
std::optional<std::string> find_flaw(const Composition& composition, const Hierarchy& hierarchy);
std::optional<std::string> find_flaw(const Fp8Composition& composition, const Algorithm& exchange);

/// The same for any composer.
using Composer = std::function<void(int rank, CompositionListener&)>;
std::optional<std::string> find_flaw(const Composition& composition, const Hierarchy& hierarchy,
                                     const Composer& composer);

}  // namespace sennit::collective
