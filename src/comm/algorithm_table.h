#pragma once

#include <array>
#include <span>
#include <vector>

#include "collective/names.h"
#include "collective/tuner.h"
#include "comm/call.h"

namespace sennit::comm {

/// A row of the library's table of costs. Only differences between the rows of one operation
/// matter, and the unit is the time to read one byte from a peer.
struct CostRow {
  Operation operation;
  std::string_view algorithm;
  std::int64_t fixed = 0;
  std::int64_t per_byte = 0;
  bool carries_fp8 = true;
  /// Whether every message is a call's whole `count`, so that one plan serves all counts.
  bool sends_whole_counts = false;
};

std::vector<CostRow> cpu_costs(int ranks, bool spans_hosts);
std::vector<CostRow> gpu_costs(int ranks);

/// The tuner's decisions for one communicator. They are made once, for all sizes, since a small
/// call takes less time than a decision.
class AlgorithmTable {
 public:
  AlgorithmTable(const Registry& registry, std::vector<CostRow> costs);

  /// Sets the call's algorithm and its way through hosts, from a SENNIT_ALGORITHM_ value. Throws
  /// an InputError that names an algorithm that cannot run the call.
  void choose(Call& call, int wanted, std::size_t bytes) const {
    if (wanted != SENNIT_ALGORITHM_AUTO) return choose_by_name(call, wanted, bytes);
    call.algorithm = automatic(call, bytes);
  }

  /// The algorithm of a call that has been through choose().
  [[nodiscard]] const collective::Algorithm& operator[](int number) const {
    return *by_number_[number];
  }

  /// Whether the call's plan is that of one element, if the element is as wide as its `count`.
  [[nodiscard]] bool sends_whole_counts(const Call& call) const {
    return whole_counts_[static_cast<std::size_t>(call.operation)][call.algorithm];
  }

 private:
  /// An algorithm, and the largest size for which it is the best.
  struct Band {
    std::size_t last_size;
    int algorithm;
  };

  [[nodiscard]] int automatic(const Call& call, std::size_t bytes) const {
    const Band* band = bands_[static_cast<std::size_t>(call.operation)][call.fp8 ? 1 : 0].data();
    while (bytes > band->last_size) ++band;
    return band->algorithm;
  }

  [[nodiscard]] std::vector<Band> find_bands(Operation operation, bool fp8) const;
  void choose_by_name(Call& call, int wanted, std::size_t bytes) const;
  [[noreturn]] void refuse_for(Operation operation, std::string_view name) const;

  collective::Tuner tuner_;
  std::vector<CostRow> costs_;
  /// Null for a number that names no plan.
  std::array<const collective::Algorithm*, kAlgorithmNames.size()> by_number_{};
  std::array<std::array<bool, kAlgorithmNames.size()>, collective::kOperations.size()>
      whole_counts_{};
  /// By operation, for native precision and for FP8.
  std::array<std::array<std::vector<Band>, 2>, collective::kOperations.size()> bands_;
};

/// The API's number for an algorithm.
int number_of(const collective::Algorithm& algorithm);

}  // namespace sennit::comm
