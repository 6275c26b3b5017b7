#include "study/calibration/step_fit.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "study/calibration/minimize.h"

namespace sennit::study {
namespace {

using Matrix = std::vector<std::vector<double>>;

/// The deviation of a step's logarithm that no figure explains.
constexpr double kStepNoise = 0.05;

/// The runs determine a figure if they take at least this share off its variance.
constexpr double kLeastLearnt = 0.15;

/// Twice the negative logarithm of a density with heavy tails: Student's t. A published run is now
/// and then several times too slow, and such a run must not drag the figures after it.
double unlikeliness(double deviations, double freedom) {
  return (freedom + 1) * std::log1p(deviations * deviations / freedom);
}

/// A Kalman filter takes the runs one by one, from a variance of 1 for each candidate.
std::vector<double> variances_after(const Matrix& slopes) {
  const std::size_t count = kCandidates.size();
  Matrix covariance(count, std::vector<double>(count));
  for (std::size_t index = 0; index < count; ++index) covariance[index][index] = 1;
  for (const std::vector<double>& slope : slopes) {
    std::vector<double> gain;
    for (const std::vector<double>& row : covariance) {
      gain.push_back(std::inner_product(row.begin(), row.end(), slope.begin(), 0.0));
    }
    const double surprise = std::inner_product(gain.begin(), gain.end(), slope.begin(), 1.0);
    for (std::size_t row = 0; row < count; ++row) {
      for (std::size_t column = 0; column < count; ++column) {
        covariance[row][column] -= gain[row] * gain[column] / surprise;
      }
    }
  }
  std::vector<double> variances(count);
  for (std::size_t index = 0; index < count; ++index) variances[index] = covariance[index][index];
  return variances;
}

}  // namespace

const scenario::Figure<training::Software>& Candidate::figure() const {
  return *std::ranges::find(scenario::software_figures(), name,
                            &scenario::Figure<training::Software>::name);
}

void borrow_speed(training::Software& software, const training::Software& other) {
  software.attention_kernel = other.attention_kernel;
  software.fused_accumulation = other.fused_accumulation;
  for (const Candidate& candidate : kCandidates) {
    software.*candidate.figure().member = other.*candidate.figure().member;
  }
}

double StepFit::surprise() const {
  for (const MeasuredRun& run : runs_) {
    const auto capacity = static_cast<double>(run.setup().node.memory);
    const double before = memory_usage_of(run.setup()).total();
    if (memory_usage_of(variant(run, {})).total() > std::max(capacity, before)) {
      return std::numeric_limits<double>::infinity();
    }
  }
  Chosen main;
  for (const std::string_view name : {"speed", "attention_speed", "launch"}) {
    main.push_back(std::ranges::find(kCandidates, name, &Candidate::name) - kCandidates.begin());
  }
  return cost(likeliest(main));
}

StepFit::Moves StepFit::likeliest(const Chosen& free) const {
  const auto spread = [&](std::span<const double> few) {
    Moves moves{};
    for (std::size_t index = 0; index < free.size(); ++index) moves[free[index]] = few[index];
    return moves;
  };
  constexpr double kMostDeviations = 20;
  std::vector axes(free.size(), Axis{0, -kMostDeviations, kMostDeviations});
  // Far from the runs the cost is nearly flat, so `speed` starts where it suits the median one.
  std::vector<double> errors = misses({});
  const auto median = errors.begin() + (std::ssize(errors) - 1) / 2;
  std::ranges::nth_element(errors, median);
  axes.front().start =
      std::clamp(*median * kStepNoise / kCandidates.front().deviation, -kMostDeviations, 0.0);
  return spread(minimize([&](std::span<const double> few) { return cost(spread(few)); }, axes));
}

StepFit::Chosen StepFit::determined(const Moves& moves) const {
  Matrix slopes(runs_.size(), std::vector<double>(moves.size()));
  for (std::size_t index = 0; index < moves.size(); ++index) {
    Moves nearby = moves;
    nearby[index] += 0.5;
    const std::vector<double> above = misses(nearby);
    nearby[index] -= 1;
    const std::vector<double> below = misses(nearby);
    for (std::size_t run = 0; run < slopes.size(); ++run) {
      slopes[run][index] = above[run] - below[run];
    }
  }
  const std::vector<double> variances = variances_after(slopes);
  Chosen chosen;
  for (std::size_t index = 0; index < moves.size(); ++index) {
    if (index == 0 || variances[index] < 1 - kLeastLearnt) chosen.push_back(index);
  }
  // Among figures that the runs cannot tell apart, those that the fit moved most are kept.
  std::ranges::stable_sort(std::span(chosen).subspan(1), std::greater(), [&](std::size_t index) {
    return 1 - variances[index] + moves[index] * moves[index];
  });
  chosen.resize(std::min(chosen.size(), runs_.size()));
  return chosen;
}

double StepFit::unforeseen(const Moves& moves) const {
  double sum = std::inner_product(moves.begin() + 1, moves.end(), moves.begin() + 1, 0.0);
  for (const double miss : misses(moves)) sum += miss * miss;
  return sum * kStepNoise * kStepNoise;
}

std::vector<double> StepFit::simulate(const Moves& moves) {
  std::vector<double> steps;
  steps.reserve(runs_.size());
  for (MeasuredRun& run : runs_) steps.push_back(run.simulate(variant(run, moves)));
  return steps;
}

training::Software StepFit::moved(training::Software software, const Moves& moves) const {
  borrow_speed(software, start_);
  for (std::size_t index = 0; index < moves.size(); ++index) {
    const Candidate& candidate = kCandidates[index];
    const scenario::Figure<training::Software>& figure = candidate.figure();
    double& value = software.*figure.member;
    value =
        std::clamp(value * std::exp(moves[index] * candidate.deviation), figure.min, figure.max);
  }
  return software;
}

training::TrainingSetup StepFit::variant(const MeasuredRun& run, const Moves& moves) const {
  training::TrainingSetup setup = run.setup();
  setup.software = moved(std::move(setup.software), moves);
  return setup;
}

std::vector<double> StepFit::misses(const Moves& moves) const {
  std::vector<double> list;
  list.reserve(runs_.size());
  for (const MeasuredRun& run : runs_) {
    list.push_back(std::log(run.estimate(variant(run, moves)) / run.measured()) / kStepNoise);
  }
  return list;
}

double StepFit::cost(const Moves& moves) const {
  // One cause that slows everything, such as a power cap, is likelier than several far-fetched
  // ones, so `speed` has the heaviest tails.
  double sum = unlikeliness(moves.front(), 1);
  for (const double move : std::span(moves).subspan(1)) sum += unlikeliness(move, 8);
  for (const double miss : misses(moves)) sum += unlikeliness(miss, 2);
  return sum;
}

}  // namespace sennit::study
