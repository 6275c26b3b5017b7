#include "study/calibration/steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "core/error.h"
#include "scenario/json.h"
#include "scenario/read_software.h"
#include "study/calibration/step_fit.h"

namespace sennit::study {
namespace {

using training::ErrorRange;
using training::RunKind;
using training::Software;
using Lines = std::vector<std::pair<std::string, std::string>>;  // Keys, and values as TOML.
using Basis = Calibration::Setting::Basis;

/// The middle 80% of a normal distribution lie within this many deviations.
constexpr double kDeviationsInRange = 1.28;

/// A prediction that is off by this factor is more likely a mistake in the scenario.
constexpr double kSuspectFactor = 3;

/// Another stack is a better start only if it explains the runs by this much more: one that the
/// user named is more likely right than the default, and few stacks today leave attention unfused.
constexpr double kMarginOverNamed = 3;
constexpr double kMarginOverDefault = 1;
constexpr double kMarginForUnfused = 3;

bool leaves_recompute_open(const MeasuredRun& run) {
  return std::ranges::any_of(
      *run.scenario().resolved.find("job")->as<Value::Array>(), [](const Value& job) {
        const Value* recompute = job.find("recompute");
        return recompute != nullptr && *recompute->as<std::string>() == "auto";
      });
}

bool states_fused_attention(const MeasuredRun& run) {
  return run.setup().efficiency.attention.has_value();
}

bool is_unfused(const Software& software) {
  return software.attention_kernel == training::AttentionKernel::kUnfused;
}

/// Returns the stack that explains the runs best: their own, or one of `others`.
Software nearest_stack(std::span<MeasuredRun> runs, std::span<const std::string> others) {
  const training::TrainingSetup& setup = runs.front().setup();
  Software nearest = setup.software;
  const bool is_named =
      nearest.error(runs.front().kind()).basis != ErrorRange::Basis::kUnknownStacks;
  double least =
      StepFit(runs, nearest).surprise() - (is_named ? kMarginOverNamed : kMarginOverDefault);
  for (const std::string& name : others) {
    if (name == setup.software.name) continue;
    Software other = scenario::preset_software(name);
    // Fusing changes the memory, and with it what "auto" recomputes when the fit is included.
    const bool changes_memory = is_unfused(other) != is_unfused(setup.software);
    if (changes_memory && std::ranges::any_of(runs, leaves_recompute_open)) continue;
    const bool unfuses = changes_memory && is_unfused(other);
    if (unfuses && std::ranges::any_of(runs, states_fused_attention)) continue;
    const double surprise = StepFit(runs, other).surprise() + (unfuses ? kMarginForUnfused : 0);
    if (surprise >= least) continue;
    least = surprise;
    nearest = std::move(other);
  }
  return nearest;
}

/// The members of a scenario's resolved [software], apart from its ranges.
Lines stated_software(const MeasuredRun& run) {
  const std::string& name = run.setup().software.name;
  const Value* table = run.scenario().resolved.find("software");
  if (table == nullptr || *table->find("name")->as<std::string>() != name) {
    return {{"stack", scenario::print_json({name})}};
  }
  Lines lines;
  for (const auto& [key, value] : *table->as<Value::Table>()) {
    const auto* nested = value.as<Value::Table>();
    if (nested == nullptr) lines.emplace_back(key, scenario::print_json(value));
    if (nested == nullptr || key == "error") continue;
    for (const auto& [inner, item] : *nested) {
      lines.emplace_back(fmt::format("{}.{}", key, inner), scenario::print_json(item));
    }
  }
  return lines;
}

void require_one_stack(std::span<const MeasuredRun> runs) {
  const MeasuredRun& first = runs.front();
  for (const MeasuredRun& run : runs) {
    if (stated_software(run) == stated_software(first)) continue;
    throw InputError(fmt::format(
        "{} and {} describe different stacks ({} and {}); give all the same `software` and "
        "[software], or calibrate each stack by itself",
        first.name(), run.name(), first.setup().software.name, run.setup().software.name));
  }
}

/// A run that is given twice would count as twice the evidence.
void refuse_repeats(std::span<const MeasuredRun> runs, std::span<const double> predicted) {
  for (std::size_t one = 0; one < runs.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      if (predicted[one] != predicted[other] || runs[one].measured() != runs[other].measured())
        continue;
      throw InputError(fmt::format("{} and {} are the same run; give it once", runs[other].name(),
                                   runs[one].name()));
    }
  }
}

/// Whether each run fell inside the range that its prediction had before the fit.
bool were_expected(std::span<const MeasuredRun> runs, std::span<const double> predicted) {
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const ErrorRange range = runs[index].range();
    const double ratio = runs[index].measured() / predicted[index];
    if (ratio < range.low || ratio > range.high) return false;
  }
  return true;
}

/// Kinds of run that were measured get a new range. Its variance is the mean of what these runs
/// showed and of what was expected, which counts as a few runs. The other kinds stay as they were.
/// A narrow range from before is expected to hold only if it held these runs.
void narrow_ranges(std::span<const MeasuredRun> runs, bool held, double unforeseen,
                   Software& software) {
  constexpr double kExpectedRuns = 4;
  constexpr double kLeastWidth = 1.15;  // Or calibrating again and again would narrow it for ever.
  constexpr double kMostFactor = 50;
  const ErrorRange unknown = software.error(RunKind::kUnknown);
  const ErrorRange usual = software.error(RunKind::kCalibrated);
  const bool is_known_gpu = runs.front().setup().node.kernels.has_measured_steps;
  const auto calibrated = [&](ErrorRange before) {
    double width = usual.high / usual.low;
    if (held) width = std::min(width, before.high / before.low);
    width = std::max(width, kLeastWidth);
    const double expected = std::log(width) / (2 * kDeviationsInRange);
    const double variance = (kExpectedRuns * expected * expected + unforeseen) /
                            (kExpectedRuns + static_cast<double>(runs.size()) - 1);
    const double half = std::min(kMostFactor, std::exp(kDeviationsInRange * std::sqrt(variance)));
    return ErrorRange{1 / half, half};
  };
  if (!is_known_gpu) software.widen_ranges();
  for (const RunKind kind : training::kKindsOfRun) {
    ErrorRange& range = software.errors[static_cast<std::size_t>(kind)];
    if (std::ranges::count(runs, kind, &MeasuredRun::kind) > 0) range = calibrated(range);
  }
  if (!is_known_gpu)
    software.errors[static_cast<std::size_t>(RunKind::kUnknown)] = calibrated(unknown);
}

/// Lists what `software` has from the stack that the fit started from, and did not have before.
Lines borrowed_settings(const Software& before, const Software& software) {
  Lines lines;
  if (software.attention_kernel != before.attention_kernel) {
    const auto kernel = static_cast<std::size_t>(software.attention_kernel);
    lines.emplace_back("attention_kernel",
                       fmt::format(R"("{}")", scenario::kAttentionKernels[kernel]));
  }
  if (software.fused_accumulation != before.fused_accumulation) {
    lines.emplace_back("fused_accumulation", fmt::format("{}", software.fused_accumulation));
  }
  for (const scenario::Figure<Software>& figure : scenario::software_figures()) {
    if (software.*figure.member == before.*figure.member) continue;
    lines.emplace_back(figure.name, as_toml(figure.unit, software.*figure.member));
  }
  return lines;
}

std::string file_of(const MeasuredRun& first, const StepCalibration& calibration,
                    const Software& software) {
  std::string file = fmt::format(
      "# A training stack, fitted by `sennit calibrate` to {} measured step{}.\n\n[software]\n",
      calibration.runs.size(), calibration.runs.size() == 1 ? "" : "s");
  std::set<std::string> written;
  std::string fitted;
  for (const auto& [key, value, basis, note] : calibration.settings) {
    const std::string name = key.substr(key.find('.') + 1);
    if (basis == Basis::kFitted) written.insert(name);
    fitted += basis == Basis::kFitted ? fmt::format("{} = {}  # Fitted: {}\n", name, value, note)
                                      : fmt::format("# {} is undetermined: {}\n", name, note);
  }
  std::string borrowed;
  for (const auto& [key, value] : borrowed_settings(first.setup().software, software)) {
    if (!written.insert(key).second) continue;
    borrowed += fmt::format("{} = {}  # From {}\n", key, value, calibration.start);
  }
  for (const auto& [key, value] : stated_software(first)) {
    if (!written.contains(key)) file += fmt::format("{} = {}\n", key, value);
  }
  file += borrowed + fitted;
  file += "\n[software.error]\n";
  for (std::size_t kind = 0; kind < software.errors.size(); ++kind) {
    file += fmt::format("{} = [{:.3f}, {:.3f}]\n", training::kRunKindNames[kind],
                        software.errors[kind].low, software.errors[kind].high);
  }
  return file;
}

}  // namespace

double StepCalibration::mean_error(double Run::*predicted) const {
  double sum = 0;
  for (const Run& run : runs) sum += std::abs(run.*predicted / run.measured - 1);
  return sum / static_cast<double>(runs.size());
}

StepCalibration calibrate_steps(std::span<MeasuredRun> runs, std::span<const std::string> starts,
                                std::vector<std::string>& warnings) {
  require_one_stack(runs);
  const Software& stated = runs.front().setup().software;
  const std::vector<double> before = StepFit(runs, stated).simulate({});
  refuse_repeats(runs, before);
  const Software start = nearest_stack(runs, starts);
  StepFit fit(runs, start);
  StepFit::Chosen free(kCandidates.size());
  std::iota(free.begin(), free.end(), 0);
  StepFit::Moves moves = fit.likeliest(free);
  free = fit.determined(moves);
  // The fabric's part of a step changes with the figures, so it is simulated once more on the way.
  fit.simulate(moves);
  moves = fit.likeliest(free);
  const std::vector<double> after = fit.simulate(moves);

  Software software = fit.moved(stated, moves);
  StepCalibration calibration{.software = software.name, .start = start.name};
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const MeasuredRun& run = runs[index];
    calibration.runs.push_back({run.name(), run.measured(), before[index], after[index]});
    if (run.setup().efficiency != training::Efficiency{}) {
      warnings.push_back(
          fmt::format("{} states an `efficiency`, which no fit can move; remove it", run.name()));
    }
    if (const double ratio = run.measured() / before[index];
        std::max(ratio, 1 / ratio) > kSuspectFactor) {
      warnings.push_back(fmt::format(
          "{} measures {:.3g} times the predicted step, which is more than stacks differ by; check "
          "its batch, its layout and the unit of measured_step",
          run.name(), ratio));
    }
  }
  for (std::size_t index = 0; index < kCandidates.size(); ++index) {
    const scenario::Figure<Software>& figure = kCandidates[index].figure();
    Calibration::Setting setting{fmt::format("software.{}", figure.name), "", Basis::kUndetermined,
                                 fmt::format("it takes {}", kCandidates[index].needs)};
    if (std::ranges::count(free, index) > 0) {
      setting.value = as_toml(figure.unit, software.*figure.member);
      setting.basis = Basis::kFitted;
      setting.note = fmt::format("it was {}", as_toml(figure.unit, stated.*figure.member));
    }
    calibration.settings.push_back(std::move(setting));
  }
  calibration.range_before = runs.front().range();
  narrow_ranges(runs, were_expected(runs, before), fit.unforeseen(moves), software);
  calibration.range_after = software.error(runs.front().kind());
  calibration.file = file_of(runs.front(), calibration, software);
  calibration.fitted = std::move(software);
  return calibration;
}

}  // namespace sennit::study
