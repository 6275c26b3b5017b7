#include "study/fault_history.h"

#include <algorithm>
#include <cmath>
#include <queue>

#include "core/random.h"

namespace sennit::study {
namespace {

/// Follows a job through one period, fault by fault.
class PeriodWalk {
 public:
  PeriodWalk(const LongRunTerms& terms, FaultHistory& history)
      : terms_(&terms), history_(&history) {}

  void strike(double now, int hazard, double repair_s, const Effect& effect) {
    run_until(now);
    ++history_->costs[hazard].faults;
    if (effect.slowdown > 0) slowed_until_[{effect.slowdown, hazard}] = now + repair_s;
    if (effect.crashes) {
      crash(now, hazard, repair_s, effect.lost_gpus);
    } else if (effect.pause_s > 0 && now >= up_at_) {
      pause(now, hazard, effect);
    }
  }

  std::vector<Stretch> finish() {
    run_until(terms_->period_s);
    end_stretch(terms_->period_s, -1);
    return std::move(stretches_);
  }

 private:
  /// A step waits for its slowest part, so the worst active fault sets the slowdown.
  void run_until(double now) {
    if (const double end = std::min(now, paused_until_); end > counted_to_) {
      lose(paused_by_, end - counted_to_);
      counted_to_ = end;
    }
    for (auto fault = slowed_until_.begin(); fault != slowed_until_.end() && counted_to_ < now;) {
      const auto [slowdown, hazard] = fault->first;
      if (const double span = std::min(now, fault->second) - counted_to_; span > 0) {
        lose(hazard, span * slowdown / (1 + slowdown));
        history_->steps_by_slowdown[slowdown] += span / (terms_->step_s * (1 + slowdown));
        counted_to_ = std::min(now, fault->second);
      }
      fault = fault->second <= now ? slowed_until_.erase(fault) : std::next(fault);
    }
    if (counted_to_ >= now) return;
    history_->steps_by_slowdown[0] += (now - counted_to_) / terms_->step_s;
    counted_to_ = now;
  }

  void lose(int hazard, double seconds) {
    history_->costs[hazard].slowdown_s += seconds;
    lost_in_stretch_ += seconds;
  }

  void pause(double now, int hazard, const Effect& effect) {
    ++history_->steps_by_slowdown[effect.slowdown + effect.pause_s / terms_->step_s];
    if (now + effect.pause_s <= paused_until_) return;
    paused_until_ = now + effect.pause_s;
    paused_by_ = hazard;
  }

  /// A crash during a restart makes the restart begin again.
  void crash(double now, int hazard, double repair_s, std::int64_t lost_gpus) {
    HazardCost& cost = history_->costs[hazard];
    if (now >= up_at_) ++cost.crashes;
    end_stretch(now, hazard);

    repairs_.emplace(now + repair_s, lost_gpus);
    missing_gpus_ += lost_gpus;
    double whole_at = now;
    while (!repairs_.empty() &&
           (repairs_.top().first <= now || missing_gpus_ > terms_->spare_gpus)) {
      whole_at = std::max(whole_at, repairs_.top().first);
      missing_gpus_ -= repairs_.top().second;
      repairs_.pop();
    }

    const auto within_period = [&](double time) { return std::min(time, terms_->period_s); };
    const double was_up_at = std::max(up_at_, now);
    up_at_ = within_period(std::max(was_up_at, whole_at + terms_->restart_s));
    const double restarting = std::max(0.0, std::min(up_at_, now + terms_->restart_s) - was_up_at);
    cost.restart_s += restarting;
    cost.waiting_s += up_at_ - was_up_at - restarting;
    counted_to_ = up_at_;
    paused_until_ = 0;
  }

  void end_stretch(double now, int hazard) {
    const double length = now - up_at_;
    if (length > 0) stretches_.push_back({up_at_, length, 1 - lost_in_stretch_ / length, hazard});
    lost_in_stretch_ = 0;
  }

  using Repair = std::pair<double, std::int64_t>;  // When, and of how many GPUs.

  const LongRunTerms* terms_;
  FaultHistory* history_;
  std::vector<Stretch> stretches_;
  double up_at_ = 0;
  double counted_to_ = 0;
  double lost_in_stretch_ = 0;
  double paused_until_ = 0;
  int paused_by_ = 0;
  std::map<std::pair<double, int>, double, std::greater<>>
      slowed_until_;  // By slowdown and hazard.
  std::priority_queue<Repair, std::vector<Repair>, std::greater<>> repairs_;
  std::int64_t missing_gpus_ = 0;
};

/// Each hazard has its own random stream, so that two designs meet the same GPU faults.
std::vector<Stretch> sample_period(std::span<const Hazard> hazards, const LongRunTerms& terms,
                                   int period, FaultHistory& history) {
  std::vector<Random> streams;
  std::vector<double> next_faults;
  const auto gap = [&](std::size_t hazard) {
    return -std::log1p(-streams[hazard].uniform()) / hazards[hazard].per_second;
  };
  for (std::size_t hazard = 0; hazard < hazards.size(); ++hazard) {
    streams.emplace_back(hash_of(terms.seed, period, hazard));
    next_faults.push_back(gap(hazard));
  }
  PeriodWalk walk(terms, history);
  while (!hazards.empty()) {
    const auto next = std::ranges::min_element(next_faults);
    if (*next >= terms.period_s) break;
    const auto index = static_cast<int>(next - next_faults.begin());
    const Hazard& hazard = hazards[index];
    const auto count = static_cast<std::uint32_t>(hazard.effects.size());
    walk.strike(*next, index, hazard.repair_s, hazard.effects[streams[index].below(count)]);
    *next += gap(index);
  }
  return walk.finish();
}

}  // namespace

FaultHistory sample_history(std::span<const Hazard> hazards, const LongRunTerms& terms,
                            int periods) {
  FaultHistory history{.costs = std::vector<HazardCost>(hazards.size())};
  for (int period = 0; period < periods; ++period) {
    history.periods.push_back(sample_period(hazards, terms, period, history));
  }
  return history;
}

}  // namespace sennit::study
