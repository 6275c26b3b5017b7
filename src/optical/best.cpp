#include "optical/best.h"

#include <algorithm>

#include "optical/decompose.h"
#include "optical/packing.h"
#include "optical/search.h"

namespace sennit::optical {
namespace {

/// A length must fall by this share to count as shorter; less may be rounding.
constexpr double kMinGain = 1e-9;
/// An attempt's steps are spent in about this many trials, each one run of the search.
constexpr int kTrials = 40;
/// A stage ends after this many trials in a row that gain nothing.
constexpr int kMaxIdleTrials = 60;
/// One added slot often gains nothing until others follow it.
constexpr int kMaxFailedGrowths = 3;
/// How often a trial begins with a slot fewer, and how often one of the rest begins with more.
constexpr double kDropChance = 0.3;
constexpr double kGrowChance = 0.7;
/// The approximate cost of ECLIPSE, in steps for each unit of size_of().
constexpr std::int64_t kGreedyStepsPerSize = 300;
/// The approximate steps that an attempt needs to converge, for each unit of size_of().
constexpr std::int64_t kSettlingStepsPerSize = 20'000;

/// The size of a problem, in proportion to the time that the search takes to converge.
std::int64_t size_of(const Matrix& matrix) {
  return std::int64_t{matrix.entries()} * (matrix.degree() + 4);
}

/// A large matrix gets fewer and longer trials, and a tiny one does not use all its steps.
std::int64_t steps_per_trial(std::int64_t steps, std::int64_t size) {
  const std::int64_t affordable = std::max(steps / kTrials, std::min(steps / 8, 20 * size));
  return std::min(affordable, std::min<std::int64_t>(2000, 4 * size) * size);
}

bool meets(double makespan, double bound) { return makespan <= bound * (1 + 1e-6); }

Matching take_shortest(Matchings& matchings) {
  const auto shortest = std::ranges::min_element(matchings, {}, &Matching::duration);
  Matching taken = std::move(*shortest);
  matchings.erase(shortest);
  return taken;
}

/// One descent, in two stages. The first shortens the matchings as if one switch ran them all,
/// where time moves freely between any two. The second works on them as packed, where the pieces of
/// a cut matching can come to differ.
class Attempt {
 public:
  Attempt(const Matrix& matrix, Switches switches, double bound, std::int64_t steps, Random& random)
      : matrix_(matrix),
        switches_(switches),
        bound_(bound),
        random_(random),
        steps_left_(steps),
        trial_steps_(steps_per_trial(steps, size_of(matrix))) {}

  Layout run(std::vector<Matchings> starts) && {
    const std::int64_t for_second_stage = steps_left_ * 2 / 5;
    best_ = packed(starts.front());
    for (Matchings& start : starts) {
      if (can_go_on()) start = searched(std::move(start));
      offer(packed(start));
    }
    shorten_matchings(std::ranges::min(starts, {}, [&](const Matchings& one) { return load(one); }),
                      for_second_stage);
    shorten_layout();
    refine(matrix_, best_);
    return std::move(best_);
  }

 private:
  [[nodiscard]] double makespan(const Layout& layout) const {
    return makespan_of(layout, switches_.delay);
  }
  [[nodiscard]] double load(const Matchings& matchings) const {
    return load_of(matchings, switches_.delay);
  }
  /// The duration that more slots could save at most.
  [[nodiscard]] double waste(const Matchings& matchings) const {
    return std::max(0.0, load_of(matchings, 0) - matrix_.heaviest_line());
  }
  [[nodiscard]] bool can_go_on(std::int64_t steps_to_leave = 0) const {
    return steps_left_ > steps_to_leave && !meets(makespan(best_), bound_);
  }

  template <class T>
  T& any_of(std::vector<T>& items) {
    return items[random_.below(static_cast<std::uint32_t>(items.size()))];
  }

  bool offer(Layout layout) {
    if (makespan(layout) >= makespan(best_) * (1 - kMinGain)) return false;
    best_ = std::move(layout);
    return true;
  }

  Layout packed(const Matchings& matchings) {
    const std::int64_t count = std::ssize(matchings);
    const auto reorderings = static_cast<int>(std::min<std::int64_t>(2000, 10 * count * count));
    steps_left_ -= (reorderings + count) * count / 2;
    return pack(matchings, switches_, reorderings, random_);
  }

  std::optional<Layout> trial(const Layout& start, double deadline, double bound) {
    Search search(matrix_, start, switches_.delay, bound, random_);
    std::optional<Layout> found = search.run(deadline, trial_steps_);
    steps_left_ -= search.steps_taken();
    return found;
  }

  Matchings searched(Matchings matchings) {
    const double bound = load(matchings) - waste(matchings);
    std::optional<Layout> found = trial({matchings}, load(matchings), bound);
    return found ? std::move(found->front()) : std::move(matchings);
  }

  /// Adds a slot without leaving any entry short, by cutting a piece off another.
  void split_one(Matchings& matchings, double waste) {
    Matching& whole = any_of(matchings);
    const double share = 0.2 + 0.3 * random_.uniform();
    const double piece = std::min(whole.duration * share, waste * (0.1 + random_.uniform()));
    if (piece <= 0) return;
    whole.duration -= piece;
    matchings.push_back({piece, whole.entries});
  }

  /// Adds slots if they could pay for their delays, and more at once the cheaper they are.
  void grow(Matchings& matchings) {
    const double wasted = waste(matchings);
    const double affordable = wasted / std::max(switches_.delay, 1e-4 * matrix_.heaviest_line());
    if (affordable < 1) return;
    const double more = std::min(0.05 * affordable, 0.1 * static_cast<double>(matchings.size()));
    for (int added = 0; added <= more; ++added) split_one(matchings, wasted);
  }

  /// Gives the shortest matching's time and delay to the others, if they can then serve it all.
  Matchings with_one_fewer(Matchings matchings) {
    Layout fewer{matchings};
    take_shortest(fewer.front());
    const double bound = load(matchings) - waste(matchings) - switches_.delay;
    std::optional<Layout> found = trial(fewer, load(matchings), bound);
    return found ? std::move(found->front()) : std::move(matchings);
  }

  void shorten_matchings(Matchings shortest, std::int64_t steps_to_leave) {
    Matchings current = shortest;
    for (int idle = 0; can_go_on(steps_to_leave) && idle < kMaxIdleTrials;) {
      const bool is_growing = idle % kMaxFailedGrowths > 0;
      if (!is_growing && std::ssize(current) > matrix_.degree() && random_.chance(kDropChance)) {
        current = with_one_fewer(std::move(current));
      } else {
        if (is_growing || random_.chance(kGrowChance)) grow(current);
        current = searched(std::move(current));
      }
      if (load(current) < load(shortest) * (1 - kMinGain)) {
        shortest = current;
        offer(packed(current));
        idle = 0;
      } else if (++idle % kMaxFailedGrowths == 0) {
        current = shortest;
      }
    }
  }

  /// Changes which slots the switches have, which the search cannot do. Returns a first deadline.
  double perturb(Layout& layout) {
    enum Change { kNone, kRepack, kSplit, kDrop, kMove, kSwap, kChanges };
    const double before = makespan(layout);
    const auto change = static_cast<Change>(random_.below(kChanges));
    Matchings& one = any_of(layout);
    Matchings& other = any_of(layout);
    if (change == kRepack) {
      Matchings all = flatten(layout);
      random_.shuffle(std::span(all));
      layout = wrap_around(all, switches_, 20, random_);
    } else if (change == kSplit && !one.empty()) {
      split_one(one, waste(flatten(layout)));
    } else if ((change == kDrop || change == kMove) && one.size() > 1) {
      Matching taken = take_shortest(one);
      if (change == kMove) other.push_back(std::move(taken));
    } else if (change == kSwap && !one.empty() && &one != &other && !other.empty()) {
      std::swap(any_of(one), any_of(other));
    }
    // The first two leave every entry served, so the search can work down from where they end.
    return change == kRepack || change == kSplit ? makespan(layout) : before;
  }

  void shorten_layout() {
    for (int idle = 0; can_go_on() && idle < kMaxIdleTrials;) {
      Layout layout = best_;
      const double deadline = idle++ == 0 ? makespan(layout) : perturb(layout);
      std::optional<Layout> found = trial(layout, deadline, bound_);
      if (!found) continue;
      Layout repacked = packed(flatten(*found));
      if (offer(*std::move(found))) idle = 0;
      if (offer(std::move(repacked))) idle = 0;
    }
  }

  const Matrix& matrix_;
  Switches switches_;
  double bound_;
  Random& random_;
  std::int64_t steps_left_;
  std::int64_t trial_steps_;
  Layout best_;
};

/// When the delay is almost zero, one matching for each entry costs less than the search would
/// waste. Finding the matchings takes time quadratic in their number.
bool suits_exact_decomposition(const Matrix& matrix, double delay) {
  return matrix.entries() <= 4096 && delay * matrix.entries() <= 0.01 * matrix.heaviest_line();
}

}  // namespace

Layout schedule_best(const Matrix& matrix, Switches switches, double bound, std::int64_t steps,
                     Random& random) {
  std::vector<Matchings> starts{decompose_by_degree(matrix)};
  Layout best = schedule_and_equalize(starts.front(), switches);
  const auto offer = [&](Layout layout) {
    if (makespan_of(layout, switches.delay) >= makespan_of(best, switches.delay)) return;
    best = std::move(layout);
  };
  const auto is_done = [&] { return meets(makespan_of(best, switches.delay), bound); };

  if (!is_done() && suits_exact_decomposition(matrix, switches.delay)) {
    offer(wrap_around(decompose_exactly(matrix), switches, 0, random));
  }
  if (is_done()) return best;
  starts.push_back(decompose_by_degree(matrix, Reuse::kNever));
  const auto attempt = [&](const std::vector<Matchings>& from, std::int64_t share) {
    Layout layout = Attempt(matrix, switches, bound, share, random).run(from);
    const double makespan = makespan_of(layout, switches.delay);
    offer(std::move(layout));
    return makespan;
  };

  // ECLIPSE's matchings are the better start where all lines are busy and entries differ widely.
  // Their own length does not show that, so each kind of start gets a short attempt.
  const std::int64_t scouting = steps / 10;
  if (kGreedyStepsPerSize * size_of(matrix) <= scouting) {
    const double by_degree = attempt(starts, scouting);
    if (is_done()) return best;
    const double delay = std::max(switches.delay, 1e-3 * matrix.heaviest_line());
    std::vector<Matchings> greedy{decompose_greedily(matrix, delay)};
    // ECLIPSE's matchings gain less from a longer attempt, so they must win by a clear margin.
    if (attempt(greedy, scouting) < 0.997 * by_degree) starts = std::move(greedy);
    steps -= 2 * scouting + kGreedyStepsPerSize * size_of(matrix);
  }

  // A small matrix converges early, and gains more from restarts than from a longer search.
  const auto attempts =
      std::clamp<std::int64_t>(steps / (kSettlingStepsPerSize * size_of(matrix)), 1, 8);
  for (std::int64_t made = 0; made < attempts && !is_done(); ++made) {
    attempt(starts, steps / attempts);
  }
  return best;
}

}  // namespace sennit::optical
