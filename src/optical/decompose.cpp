#include "optical/decompose.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/check.h"
#include "optical/matcher.h"

namespace sennit::optical {
namespace {

double min_along(const std::vector<int>& entries, const std::vector<double>& remainder) {
  double least = std::numeric_limits<double>::infinity();
  for (const int entry : entries) least = std::min(least, remainder[entry]);
  return least;
}

/// What is left of a matrix as matchings are taken out of it.
class Remainder {
 public:
  explicit Remainder(const Matrix& matrix) : matrix_(matrix), times_(matrix.times()) {}

  [[nodiscard]] const std::vector<double>& times() const { return times_; }
  [[nodiscard]] bool is_empty() const { return finished_ == matrix_.entries(); }

  void subtract(const Matching& matching) {
    for (const int entry : matching.entries) {
      times_[entry] -= matching.duration;
      // Otherwise rounding would leave tiny remainders, and each would cost a matching.
      if (times_[entry] > 1e-12 * matrix_.times()[entry]) continue;
      times_[entry] = 0;
      ++finished_;
    }
  }

 private:
  const Matrix& matrix_;
  std::vector<double> times_;
  int finished_ = 0;
};

struct Offer {
  Matching matching;
  /// Demand served for each unit of the switch's time.
  double yield = 0;
};

Offer best_offer_of(double duration, const std::vector<double>& remainder, double delay,
                    Matcher& matcher) {
  std::vector<double> served = remainder;
  for (double& time : served) time = std::min(time, duration);
  Offer offer{{duration, matcher.match(served)}};
  for (const int entry : offer.matching.entries) offer.yield += served[entry] / (duration + delay);
  return offer;
}

}  // namespace

Matchings decompose_by_degree(const Matrix& matrix, Reuse reuse) {
  if (matrix.entries() == 0) return {};
  Matcher matcher(matrix);
  std::vector<double> remainder = matrix.times();
  std::vector<double> weights(matrix.entries());
  std::vector<double> untouched(matrix.entries(), 1);
  std::vector<int> untouched_on = matrix.line_counts();
  std::vector<double> bonuses(matrix.lines());
  // This bonus exceeds any matching's weight, so the heaviest matching covers every critical line.
  const double bonus = 2.0 * matrix.ports() * std::ranges::max(remainder);

  Matchings matchings;
  for (int degree = matrix.degree(); degree > 0; --degree) {
    for (int line = 0; line < matrix.lines(); ++line) {
      CHECK(untouched_on[line] <= degree);
      bonuses[line] = untouched_on[line] == degree ? bonus : 0;
    }
    for (int entry = 0; entry < matrix.entries(); ++entry) {
      const double critical = bonuses[matrix.row(entry)] + bonuses[matrix.column_line(entry)];
      weights[entry] = remainder[entry] + untouched[entry] * critical;
    }
    Matching& matching = matchings.emplace_back(Matching{0, matcher.match(weights)});
    // A partial matching includes an empty entry, so its smallest entry is zero.
    if (std::ssize(matching.entries) == matrix.ports()) {
      matching.duration = min_along(matching.entries, remainder);
    }
    for (const int entry : matching.entries) {
      remainder[entry] = reuse == Reuse::kAllowed ? remainder[entry] - matching.duration : 0;
      if (std::exchange(untouched[entry], 0) == 0) continue;
      --untouched_on[matrix.row(entry)];
      --untouched_on[matrix.column_line(entry)];
    }
  }
  return refined(matrix, std::move(matchings));
}

Matchings decompose_greedily(const Matrix& matrix, double delay) {
  Matcher matcher(matrix);
  Remainder remainder(matrix);
  Matchings matchings;
  while (!remainder.is_empty()) {
    std::vector<double> durations = remainder.times();
    std::erase(durations, 0.0);
    std::ranges::sort(durations);
    durations.erase(std::unique(durations.begin(), durations.end()), durations.end());
    const auto offer = [&](std::size_t index) {
      return best_offer_of(durations[index], remainder.times(), delay, matcher);
    };
    std::size_t low = 0;
    for (std::size_t high = durations.size() - 1; low < high;) {
      const std::size_t middle = (low + high) / 2;
      // When yields tie, as they do with no delay, prefer the longer matching so that fewer are
      // needed.
      if (offer(middle + 1).yield >= offer(middle).yield * (1 - 1e-13)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    Matching& matching = matchings.emplace_back(offer(low).matching);
    // Extending to the smallest entry does not lower the yield, and makes every round finish an
    // entry.
    matching.duration = std::max(matching.duration, min_along(matching.entries, remainder.times()));
    remainder.subtract(matching);
  }
  return refined(matrix, std::move(matchings));
}

Matchings decompose_exactly(const Matrix& matrix) {
  Matcher matcher(matrix);
  Remainder remainder(matrix);
  std::vector<double> weights(matrix.entries());
  Matchings matchings;
  while (!remainder.is_empty()) {
    // The heaviest lines must all be served, until an entry ends or another line becomes as heavy.
    std::vector<double> sums = matrix.line_sums(remainder.times());
    const double heaviest = std::ranges::max(sums);
    const double tolerance = 1e-9 * heaviest;
    const auto bonus = [&](int line) {
      return sums[line] >= heaviest - tolerance ? matrix.lines() * heaviest : 0;
    };
    for (int entry = 0; entry < matrix.entries(); ++entry) {
      const double time = remainder.times()[entry];
      weights[entry] =
          time > 0 ? time + bonus(matrix.row(entry)) + bonus(matrix.column_line(entry)) : 0;
    }
    Matching& matching = matchings.emplace_back(Matching{0, matcher.match(weights)});
    for (const int entry : matching.entries) {
      sums[matrix.row(entry)] = sums[matrix.column_line(entry)] = 0;
    }
    const double lead = std::max(heaviest - std::ranges::max(sums), tolerance);
    matching.duration = min_along(matching.entries, remainder.times());
    if (lead > 0) matching.duration = std::min(matching.duration, lead);
    remainder.subtract(matching);
  }
  return refined(matrix, std::move(matchings));
}

}  // namespace sennit::optical
