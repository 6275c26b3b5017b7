#pragma once

#include <span>
#include <string>

#include "collective/plan.h"
#include "workload/node.h"

// The settings that can be fitted to logs of collectives.
namespace sennit::study {

/// What a fit may change.
struct Figures {
  workload::Node node;
  Bandwidth nic;
};

/// What a test puts to work.
struct TestShape {
  collective::Operation operation;
  int nodes;
  int per_node;
  Bytes least_size;
  bool has_nvls;  // Its nodes' switches can reduce.
};

struct Knob {
  enum class Unit : std::uint8_t { kShare, kRate, kTime };

  /// Values are in shares, bits a second or seconds.
  struct Access {
    Unit unit;
    double (*get)(const Figures&);
    void (*set)(Figures&, double);
  };

  std::string_view key;
  Access access;
  double min;
  double max;
  bool (*is_exercised_by)(const TestShape&);
  /// The test that would determine it. This is empty for a detail, which is fitted last, and
  /// written only if the logs need it.
  std::string_view needs{};

  [[nodiscard]] bool is_detail() const { return needs.empty(); }
  /// To three figures.
  [[nodiscard]] std::string toml_of(double value) const;
};

/// Where two could explain the same data, the earlier one is used.
std::span<const Knob> knobs();

// The places of those that need more than a fit.
inline constexpr std::size_t kNicRateKnob = 0;
inline constexpr std::size_t kSwitchEfficiencyKnob = 2;
inline constexpr std::size_t kCollectiveLimitKnob = 3;
inline constexpr std::size_t kTreeBiasKnob = 10;

}  // namespace sennit::study
