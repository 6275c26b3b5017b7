#include "study/calibration/calibration.h"

#include <cmath>

#include <fmt/core.h>

#include "core/quantity.h"
#include "sim/analysis/cluster.h"
#include "sim/run.h"
#include "study/calibration/fit.h"
#include "study/calibration/testbed.h"

namespace sennit::study {
namespace {

using Values = std::vector<double>;  // By knob, in seconds, bits a second or shares.

/// The settings that can be fitted. Where two could explain the same data, the earlier one is used.
enum Knob : std::uint8_t {
  kNicRate,
  kScaleUpEfficiency,
  kSwitchEfficiency,
  kCollectiveLimit,
  kScaleUpStep,
  kFabricStep,
  kLaunch,
  kKnobCount
};

struct KnobSpec {
  enum class Unit : std::uint8_t { kShare, kRate, kTime };

  std::string_view key;
  Unit unit;
  double min;
  double max;
  std::string_view needs;
};

constexpr double kNoLimit = 1e14;

constexpr std::array<KnobSpec, kKnobCount> kKnobs = {{
    {"fabric.link_rate", KnobSpec::Unit::kRate, 1e8, 6.4e12, "a test across nodes"},
    {"node.scale_up_efficiency", KnobSpec::Unit::kShare, 0.01, 1,
     "a large all-gather inside one node"},
    {"node.switch_efficiency", KnobSpec::Unit::kShare, 0.05, 1,
     "a large all-reduce inside one node, reduced in its switches"},
    {"node.collective_limit", KnobSpec::Unit::kRate, 1e10, kNoLimit,
     "a ring across whole nodes that falls short of the NICs' known rate"},
    {"node.scale_up_step", KnobSpec::Unit::kTime, 1e-8, 2e-4,
     "sizes below 16MiB with several GPUs a node"},
    {"node.fabric_step", KnobSpec::Unit::kTime, 1e-8, 2e-3, "sizes below 16MiB across nodes"},
    {"node.launch", KnobSpec::Unit::kTime, 1e-7, 2e-3, "sizes from a few bytes up"},
}};

constexpr Bytes kMaxLatencyBoundSize = 64_KiB;

/// A default is kept if its misfit is within this much of the best value's.
constexpr double kNegligibleMisfit = 0.005;

Bandwidth rate_of(double bits) { return Bandwidth::from_bits_per_second(std::llround(bits)); }
Duration time_of(double seconds) { return Duration(std::llround(seconds * 1e12)); }
double bits_of(Bandwidth rate) { return static_cast<double>(rate.bits_per_second()); }

std::string toml_of(Knob knob, double value) {
  const double grain = std::pow(10, std::floor(std::log10(value)) - 2);
  const double rounded = std::round(value / grain) * grain;
  switch (kKnobs[knob].unit) {
    case KnobSpec::Unit::kRate:
      return '"' + exact_bandwidth(rate_of(rounded)) + '"';
    case KnobSpec::Unit::kTime:
      return fmt::format("\"{:g}us\"", rounded * 1e6);
    case KnobSpec::Unit::kShare:
      break;
  }
  return fmt::format("{:g}", rounded);
}

std::string file_of(const std::vector<Calibration::Setting>& settings) {
  std::string text =
      "# Fitted to nccl-tests logs by `sennit calibrate`, on a non-blocking fabric of one plane.\n"
      "# Name this file in a scenario's `include`.\n";
  for (const std::string_view table : {"node.", "fabric."}) {
    text += fmt::format("\n[{}]\n", table.substr(0, table.size() - 1));
    if (table == "node.") text += "tuner = \"nccl\"  # the logs are of NCCL's choices\n";
    for (const auto& [key, value, basis, note] : settings) {
      if (!key.starts_with(table)) continue;
      const std::string_view own = std::string_view(key).substr(table.size());
      text += value.empty()
                  ? fmt::format("# {} is undetermined: {}\n", own, note)
                  : fmt::format("{} = {}{}{}\n", own, value, note.empty() ? "" : "  # ", note);
    }
  }
  return text;
}

class Calibrator {
 public:
  Calibrator(const std::vector<NcclTest>& tests, const KnownOfCluster& known,
             std::vector<std::string>& warnings)
      : tests_(tests), known_(known), testbed_(tests, known, warnings) {
    const workload::Node& node = testbed_.node();
    defaults_ = {bits_of(known.nic_rate.value_or(400_Gbps)),
                 node.scale_up_efficiency,
                 node.switch_efficiency,
                 node.collective_limit ? bits_of(*node.collective_limit) : kNoLimit,
                 to_seconds(node.scale_up_step),
                 to_seconds(node.fabric_step),
                 to_seconds(node.launch)};
    values_ = defaults_;
    choose_unknowns();
    determined_.assign(unknowns_.size(), true);
    const std::string file = file_of(settings());
    for (const NcclTest& test : tests) {
      const sim::Simulation simulation = testbed_.scenario_of(file, test, 1).simulation;
      clusters_.push_back(sim::cluster_of(simulation, simulation.jobs[0].placement,
                                          collective::built_in_algorithms()));
      payload_share_ = clusters_.back().fabric.rate / simulation.topology->nic_rate(0);
      // The largest size is fitted, and every other one below it.
      for (std::size_t row = (test.rows.size() - 1) % 2; row < test.rows.size(); row += 2) {
        samples_.push_back({clusters_.size() - 1, test.rows[row]});
      }
    }
  }

  Calibration run() && {
    values_ = fit(residuals(), unknowns_, values_);
    correct_by_simulation();
    values_ = fit(residuals(), unknowns_, values_);
    drop_the_undetermined();
    snap_nic_rate();

    Calibration calibration{.settings = settings()};
    calibration.file = file_of(calibration.settings);
    for (const NcclTest& test : tests_) {
      std::vector<Calibration::Row>& rows = calibration.series.emplace_back(test).rows;
      for (const auto& [size, time] : test.rows) {
        const bool is_held_out = (test.rows.size() - rows.size()) % 2 == 0;
        rows.push_back({size, time, simulate(calibration.file, test, size), is_held_out});
      }
    }
    return calibration;
  }

 private:
  struct Sample {
    std::size_t test;
    NcclTest::Row row;
    double correction = 1;  // The simulator's time over the library's estimate.
  };

  /// Chooses the settings that at least one test depends on, since no other can be fitted.
  void choose_unknowns() {
    std::array<bool, kKnobCount> exercised{};
    bool shows_nic = known_.nic_rate.has_value();
    for (const NcclTest& test : tests_) {
      const int per_node = testbed_.per_node(test);
      const bool is_inside = per_node == test.gpus;
      const bool uses_nics_alone =
          per_node == 1 || test.operation == collective::Operation::kAllToAll;
      exercised[kNicRate] |= !is_inside && !known_.nic_rate;
      // An impossible ring efficiency could mimic NVLS, so such a test fits only NVLS's efficiency.
      const bool may_use_switch =
          defaults_[kSwitchEfficiency] > 0 && test.operation == collective::Operation::kAllReduce;
      exercised[may_use_switch ? kSwitchEfficiency : kScaleUpEfficiency] |= is_inside;
      exercised[kCollectiveLimit] |= !is_inside && !uses_nics_alone;
      exercised[kScaleUpStep] |= per_node > 1;
      exercised[kFabricStep] |= !is_inside;
      exercised[kLaunch] |= test.rows.front().size <= kMaxLatencyBoundSize;
      shows_nic |= !is_inside && uses_nics_alone;
    }
    nic_stands_for_limit_ = exercised[kCollectiveLimit] && !shows_nic;
    exercised[kCollectiveLimit] &= shows_nic;
    for (std::size_t knob = 0; knob < kKnobCount; ++knob) {
      if (!exercised[knob]) continue;
      // If the NIC never limits a test, the logs give only a lower bound on its rate.
      const double prior = knob == kNicRate ? kKnobs[knob].min : defaults_[knob];
      unknowns_.push_back({knob, kKnobs[knob].min, kKnobs[knob].max, prior});
    }
  }

  [[nodiscard]] double limit_at(const Values& values) const {
    const double all_nics = values[kNicRate] * testbed_.node().gpus;
    return nic_stands_for_limit_ ? std::max(values[kCollectiveLimit], all_nics)
                                 : values[kCollectiveLimit];
  }

  /// Predicts each sample with the analytic cost model, which is fast enough to search with.
  [[nodiscard]] Values estimates(const Values& values) const {
    std::vector<workload::LoweringCache> caches;
    for (workload::Cluster cluster : clusters_) {
      cluster.fabric.rate = rate_of(values[kNicRate] * payload_share_);
      cluster.node->scale_up_efficiency = values[kScaleUpEfficiency];
      cluster.node->switch_efficiency = values[kSwitchEfficiency];
      cluster.node->collective_limit = rate_of(limit_at(values));
      cluster.node->scale_up_step = time_of(values[kScaleUpStep]);
      cluster.node->fabric_step = time_of(values[kFabricStep]);
      cluster.node->launch = time_of(values[kLaunch]);
      caches.emplace_back(std::move(cluster));
    }
    Values seconds;
    for (const Sample& sample : samples_) {
      const NcclTest& test = tests_[sample.test];
      const workload::Request request{.operation = test.operation, .size = sample.row.size};
      seconds.push_back(
          to_seconds(caches[sample.test].lower(request, {.size = test.gpus}).estimate));
    }
    return seconds;
  }

  [[nodiscard]] Residuals residuals() const {
    return [this](const Values& values) {
      Values errors = estimates(values);
      for (std::size_t index = 0; index < errors.size(); ++index) {
        const Sample& sample = samples_[index];
        errors[index] = std::log(errors[index] * sample.correction / to_seconds(sample.row.time));
      }
      return errors;
    };
  }

  void correct_by_simulation() {
    const std::string file = file_of(settings());
    const Values estimated = estimates(values_);
    for (std::size_t index = 0; index < samples_.size(); ++index) {
      Sample& sample = samples_[index];
      sample.correction =
          to_seconds(simulate(file, tests_[sample.test], sample.row.size)) / estimated[index];
    }
  }

  [[nodiscard]] Duration simulate(const std::string& file, const NcclTest& test, Bytes size) const {
    const sim::Result result = sim::run(testbed_.scenario_of(file, test, size).simulation);
    if (!result.jobs[0].time) {
      throw InputError(test.where, fmt::format("the settings that fit this test stall it at {}",
                                               exact_bytes(size)));
    }
    return *result.jobs[0].time;
  }

  /// Resets each setting that the logs do not determine to its default, unless that fits them
  /// clearly worse.
  void drop_the_undetermined() {
    determined_ = which_are_determined(residuals(), unknowns_, values_);
    for (std::size_t place = unknowns_.size(); place-- > 0;) {
      const std::size_t knob = unknowns_[place].index;
      if (determined_[place] || knob == kNicRate) continue;
      std::vector<Unknown> others = unknowns_;
      others.erase(others.begin() + static_cast<std::ptrdiff_t>(place));
      Values without = values_;
      without[knob] = defaults_[knob];
      without = fit(residuals(), others, without);
      if (misfit(residuals()(without)) > misfit(residuals()(values_)) + kNegligibleMisfit) continue;
      unknowns_ = std::move(others);
      values_ = std::move(without);
      determined_ = which_are_determined(residuals(), unknowns_, values_);
    }
  }

  /// Rounds a fitted rate to a nearby standard one, as 398 Gb/s to 400 Gb/s.
  void snap_nic_rate() {
    if (known_.nic_rate) return;
    const double standard = 25e9 * std::exp2(std::round(std::log2(values_[kNicRate] / 25e9)));
    if (std::abs(values_[kNicRate] / standard - 1) < 0.015) values_[kNicRate] = standard;
  }

  [[nodiscard]] Calibration::Setting setting_of(Knob knob) const {
    using Basis = Calibration::Setting::Basis;
    const std::string key(kKnobs[knob].key);
    const std::string needs = fmt::format("it takes {}", kKnobs[knob].needs);
    if (knob == kNicRate && known_.nic_rate) {
      return {key, '"' + exact_bandwidth(*known_.nic_rate) + '"', Basis::kGiven};
    }
    if (knob == kCollectiveLimit && limit_at(values_) > values_[knob]) {
      return {key, "\"none\"", Basis::kBound, "the logs pass the default, and show no other"};
    }
    const auto unknown = std::ranges::find(unknowns_, knob, &Unknown::index);
    if (unknown == unknowns_.end()) return {key, "", Basis::kUndetermined, needs};
    const bool is_lifted =
        knob == kCollectiveLimit && values_[knob] >= values_[kNicRate] * testbed_.node().gpus;
    const std::string value = is_lifted ? "\"none\"" : toml_of(knob, values_[knob]);
    const bool is_determined = determined_[unknown - unknowns_.begin()];
    if (knob == kNicRate && (nic_stands_for_limit_ || !is_determined)) {
      return {key, value, Basis::kBound,
              "at least this; --nic-rate or a large test with one GPU a node would tell"};
    }
    if (is_determined) return {key, value, Basis::kFitted};
    return {key, value, Basis::kBound,
            fmt::format("the logs rule out the default, and show only that it is {}",
                        values_[knob] < defaults_[knob] ? "lower" : "higher")};
  }

  [[nodiscard]] std::vector<Calibration::Setting> settings() const {
    std::vector<Calibration::Setting> settings = testbed_.settings();
    for (int knob = 0; knob < kKnobCount; ++knob) {
      const bool applies = knob != kSwitchEfficiency || defaults_[knob] > 0;
      if (applies) settings.push_back(setting_of(static_cast<Knob>(knob)));
    }
    // Put the node's settings before the fabric's.
    std::ranges::stable_partition(settings, [](const Calibration::Setting& setting) {
      return setting.key.starts_with("node.");
    });
    return settings;
  }

  const std::vector<NcclTest>& tests_;
  const KnownOfCluster& known_;
  Testbed testbed_;
  std::vector<workload::Cluster> clusters_;  // By test.
  double payload_share_ = 1;
  std::vector<Sample> samples_;
  Values defaults_;
  Values values_;
  std::vector<Unknown> unknowns_;
  std::vector<bool> determined_;  // By unknown.
  /// Set if the only tests across nodes are rings, which cannot tell a slow NIC from the node's
  /// limit.
  bool nic_stands_for_limit_ = false;
};

}  // namespace

std::optional<double> Calibration::mean_error(bool of_held_out) const {
  double sum = 0;
  int count = 0;
  for (const Series& each : series) {
    for (const Row& row : each.rows) {
      if (row.is_held_out != of_held_out) continue;
      sum += std::abs(row.error());
      ++count;
    }
  }
  return count == 0 ? std::nullopt : std::optional(sum / count);
}

Calibration calibrate(const std::vector<NcclTest>& tests, const KnownOfCluster& known,
                      std::vector<std::string>& warnings) {
  if (tests.empty()) {
    throw InputError("the logs hold no test to fit; run all_reduce_perf on two GPUs or more");
  }
  return Calibrator(tests, known, warnings).run();
}

}  // namespace sennit::study
