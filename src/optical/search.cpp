#include "optical/search.h"

#include <algorithm>
#include <limits>

namespace sennit::optical {
namespace {

// These constants were tuned on eight families of matrices. Doubling or halving any one changes
// little.

/// The deadline is set below the best makespan by a share of the gap to the lower bound, called the
/// stride. The stride grows when a deadline is met, and shrinks when one is abandoned.
constexpr double kFirstStride = 0.05;
constexpr double kStrideGrowth = 1.2;
constexpr double kStrideShrinkage = 0.7;
constexpr double kMaxStride = 0.5;
/// A deadline is given up after this fraction of a run's steps.
constexpr int kPatienceDivisor = 10;
/// A shift reads one circuit for each port, so it is tried with a probability of this number
/// divided by the number of ports.
constexpr double kShiftOdds = 16;
constexpr double kWeightGrowth = 1.02;
constexpr double kHeaviestNeed = 1e15;
/// The half-life, in moves, of the weight that an entry has gained.
constexpr int kWeightHalfLife = 2000;
/// The fixed cost of a move, in steps.
constexpr int kStepsPerMove = 12;

/// How much an entry's shortfall grows if it loses `time`.
double shortfall_from(double time, double slack) {
  return std::max(0.0, std::min(time, time - slack));
}

}  // namespace

Search::Search(const Matrix& matrix, const Layout& start, double delay, double bound,
               Random& random)
    : matrix_(matrix),
      delay_(delay),
      bound_(bound),
      random_(random),
      nobody_(matrix.entries()),
      tolerance_(1e-12 * matrix.heaviest_line()),
      switch_starts_{0},
      needs_(matrix.entries(), {0, 1}),
      place_in_short_(matrix.entries(), -1) {
  for (const Matchings& matchings : start) {
    for (const Matching& matching : matchings) {
      durations_.push_back(matching.duration);
      switch_of_.push_back(static_cast<int>(switch_starts_.size()) - 1);
    }
    slots_ = static_cast<int>(durations_.size());
    switch_starts_.push_back(slots_);
  }
  holders_.assign(matrix.lines() * slots_, nobody_);
  rows_.assign(matrix.ports() * slots_, nobody_);
  needs_.push_back({std::numeric_limits<double>::infinity(), 0});
  for (int entry = 0; entry < matrix.entries(); ++entry) {
    // However small an entry is, the tolerance must not excuse it from having a slot.
    add_slack(entry, -std::max(matrix.times()[entry], 100 * tolerance_));
  }
  int slot = 0;
  for (const Matchings& matchings : start) {
    for (const Matching& matching : matchings) {
      for (const int entry : matching.entries) insert(entry, slot);
      ++slot;
    }
  }
  steps_ += 4 * std::ssize(holders_);
}

std::optional<Layout> Search::run(double deadline, std::int64_t steps) {
  std::optional<Layout> best;
  double makespan = std::numeric_limits<double>::infinity();
  double stride = kFirstStride;
  const std::int64_t patience = steps / kPatienceDivisor;
  while (steps_ < steps) {
    set_deadline(deadline);
    const std::int64_t give_up = std::min(steps, steps_ + patience);
    while (!short_entries_.empty() && steps_ <= give_up) move();
    if (short_entries_.empty()) {
      Layout layout = trimmed();
      const double reached = makespan_of(layout, delay_);
      if (reached >= makespan) break;  // The delays alone overrun the deadline.
      makespan = reached;
      best = std::move(layout);
      if (makespan <= bound_ * (1 + 1e-7)) break;
      stride = std::min(stride * kStrideGrowth, kMaxStride);
    } else {
      stride *= kStrideShrinkage;
    }
    if (best) deadline = makespan - stride * (makespan - bound_);
  }
  return best;
}

void Search::add_slack(int entry, double time) {
  const bool is_short = (needs_[entry].slack += time) < -tolerance_;
  int& place = place_in_short_[entry];
  if (is_short == (place >= 0)) return;
  if (is_short) {
    place = static_cast<int>(short_entries_.size());
    short_entries_.push_back(entry);
  } else {
    short_entries_[place] = short_entries_.back();
    place_in_short_[short_entries_.back()] = place;
    short_entries_.pop_back();
    place = -1;
  }
}

void Search::insert(int entry, int slot) {
  const int row = matrix_.row(entry);
  holder(row, slot) = holder(matrix_.column_line(entry), slot) = holder_in(slot, row) = entry;
  add_slack(entry, durations_[slot]);
}

void Search::evict(int entry, int slot) {
  if (entry == nobody_) return;
  const int row = matrix_.row(entry);
  holder(row, slot) = holder(matrix_.column_line(entry), slot) = holder_in(slot, row) = nobody_;
  add_slack(entry, -durations_[slot]);
}

void Search::lengthen(int slot, double time) {
  durations_[slot] += time;
  for (int row = 0; row < matrix_.ports(); ++row) {
    if (const int entry = holder_in(slot, row); entry != nobody_) add_slack(entry, time);
  }
  steps_ += matrix_.ports();
}

void Search::move() {
  if (++moves_ % kWeightHalfLife == 0) forget_weights();
  steps_ += kStepsPerMove;
  const int entry =
      short_entries_[random_.below(static_cast<std::uint32_t>(short_entries_.size()))];
  if (try_insertion(entry)) return;
  if (random_.chance(kShiftOdds / matrix_.ports()) && try_shift(entry)) return;
  double& weight = needs_[entry].weight;
  if (weight == 1) weighted_entries_.push_back(entry);
  weight = std::min(weight * kWeightGrowth + 1, kHeaviestNeed);
}

bool Search::try_insertion(int entry) {
  const auto [slack, weight] = needs_[entry];
  const int* const in_row = &holder(matrix_.row(entry), 0);
  const int* const in_column = &holder(matrix_.column_line(entry), 0);
  int best_slot = -1;
  double best_gain = 0;
  for (int slot = 0; slot < slots_; ++slot) {
    const double time = durations_[slot];
    const Need& first = needs_[in_row[slot]];
    const Need& second = needs_[in_column[slot]];
    // Inserting the entry where it already is would count its own eviction twice, and never gains.
    const double gain = weight * std::min(time, -slack) -
                        first.weight * shortfall_from(time, first.slack) -
                        second.weight * shortfall_from(time, second.slack);
    if (gain > best_gain) {
      best_gain = gain;
      best_slot = slot;
    }
  }
  steps_ += slots_;
  if (best_slot < 0) return false;
  evict(in_row[best_slot], best_slot);
  evict(in_column[best_slot], best_slot);
  insert(entry, best_slot);
  return true;
}

bool Search::try_shift(int entry) {
  int taker = -1;
  std::uint32_t seen = 0;
  for (int slot = 0; slot < slots_; ++slot) {
    if (holder(matrix_.row(entry), slot) == entry && random_.below(++seen) == 0) taker = slot;
  }
  if (taker < 0) return false;

  const double time = -needs_[entry].slack;
  double gain = 0;
  for (int row = 0; row < matrix_.ports(); ++row) {
    const Need& need = needs_[holder_in(taker, row)];
    gain += need.weight * shortfall_from(time, need.slack + time);
  }
  steps_ += (slots_ + matrix_.ports()) / 2;

  int giver = -1;
  double min_loss = gain;
  const int on_switch = switch_of_[taker];
  for (int slot = switch_starts_[on_switch]; slot < switch_starts_[on_switch + 1]; ++slot) {
    if (slot == taker || durations_[slot] < time) continue;
    double loss = 0;
    int row = 0;
    for (; row < matrix_.ports() && loss < min_loss; ++row) {
      const int other = holder_in(slot, row);
      const double regained = other == holder_in(taker, row) ? time : 0;
      loss += needs_[other].weight * shortfall_from(time, needs_[other].slack + regained);
    }
    steps_ += 4 + row / 2;
    if (loss >= min_loss) continue;
    min_loss = loss;
    giver = slot;
  }
  if (giver < 0) return false;
  lengthen(taker, time);
  lengthen(giver, -time);
  return true;
}

void Search::forget_weights() {
  steps_ += std::ssize(weighted_entries_) / 2;
  std::erase_if(weighted_entries_, [&](int entry) {
    double& weight = needs_[entry].weight;
    weight = weight < 1.1 ? 1 : 1 + (weight - 1) / 2;
    return weight == 1;
  });
}

/// Stretches or shrinks each switch's slots in proportion, so that it ends at the deadline.
void Search::set_deadline(double deadline) {
  for (std::size_t on_switch = 0; on_switch + 1 < switch_starts_.size(); ++on_switch) {
    const int first = switch_starts_[on_switch];
    const int end = switch_starts_[on_switch + 1];
    double total = 0;
    for (int slot = first; slot < end; ++slot) total += durations_[slot];
    const double allowed = std::max(0.0, deadline - (end - first) * delay_);
    for (int slot = first; slot < end; ++slot) {
      const double share = total > 0 ? durations_[slot] / total : 1.0 / (end - first);
      lengthen(slot, share * allowed - durations_[slot]);
    }
  }
}

/// Cuts from each slot the time that none of its entries needs, and returns the slots still in use.
Layout Search::trimmed() {
  Layout layout(switch_starts_.size() - 1);
  for (int slot = 0; slot < slots_; ++slot) {
    Matching matching;
    matching.entries.reserve(matrix_.ports());
    double spare = durations_[slot];
    for (int row = 0; row < matrix_.ports(); ++row) {
      const int entry = holder_in(slot, row);
      spare = std::min(spare, needs_[entry].slack);
      if (entry != nobody_) matching.entries.push_back(entry);
    }
    if (spare > 0) lengthen(slot, -spare);
    matching.duration = durations_[slot];
    if (matching.duration > 0) layout[switch_of_[slot]].push_back(std::move(matching));
  }
  steps_ += std::ssize(rows_);
  return layout;
}

}  // namespace sennit::optical
