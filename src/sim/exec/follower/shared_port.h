#pragma once

#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "sim/exec/exact_time.h"

namespace sennit::sim {

/// Processor sharing: one direction of a port, which serves all that it holds at equal rates.
/// Work must be added in order of time.
class SharedPort {
 public:
  [[nodiscard]] bool is_idle() const { return sharers_.empty(); }

  /// `length` is what the work would take with the port to itself.
  void add(ExactTime now, ExactTime length, int id) {
    raise_to(now, now_);
    if (!is_idle()) service_ += (now - now_) / static_cast<double>(sharers_.size());
    now_ = now;
    sharers_.emplace(service_ + length, id);
  }

  /// When the next work ends, unless more is added before.
  [[nodiscard]] ExactTime next_end() const {
    if (is_idle()) return ExactTime::max();
    const ExactTime left = std::max(sharers_.top().first - service_, ExactTime::zero());
    return now_ + left * static_cast<double>(sharers_.size());
  }

  /// Goes on to next_end(), and returns the id of the work that ends then.
  int pop() {
    now_ = next_end();
    const auto [service, id] = sharers_.top();
    sharers_.pop();
    service_ = service;
    return id;
  }

  /// Takes an idle port back to time 0.
  void reset() { now_ = service_ = {}; }

  /// Serves nothing for so long after the last pop().
  void pause(ExactTime length) { now_ += length; }

 private:
  using Sharer = std::pair<ExactTime, int>;  // The service at which it ends, and its id.

  ExactTime now_{};
  ExactTime service_{};  // What work that had been there all along would have had by `now_`.
  std::priority_queue<Sharer, std::vector<Sharer>, std::greater<>> sharers_;
};

}  // namespace sennit::sim
