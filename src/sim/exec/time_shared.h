#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <queue>
#include <tuple>
#include <vector>

#include "sennit/units.hpp"

namespace sennit::sim {

/// A resource that gives equal time to each job with work on it. This is processor sharing, by a
/// virtual clock that runs at 1/n of real time. A job's own tasks do not slow each other, since its
/// program has already decided what may overlap.
class TimeShared {
 public:
  using TaskId = std::uint32_t;

  /// Every task that is due by `now` must have been popped, here and in preempt().
  void add(Instant now, int job, Duration work, TaskId task);

  /// Gives `job` the whole resource until then.
  void preempt(Instant now, int job, Instant until);

  [[nodiscard]] Instant next_end() const;

  /// Takes a task that has ended by `now`, if there is one.
  std::optional<TaskId> pop(Instant now);

 private:
  static constexpr int kSeveralJobs = -1;

  struct Task {
    Duration end;  // On the virtual clock.
    TaskId id;
    int job;

    bool operator>(const Task& other) const {
      return std::tie(end, id) > std::tie(other.end, other.id);
    }
  };

  void advance(Instant now);
  /// When the virtual clock next runs.
  [[nodiscard]] Instant resumes_at() const;

  std::priority_queue<Task, std::vector<Task>, std::greater<>> tasks_;
  std::map<int, int> tasks_of_job_;
  Instant updated_{};
  Duration clock_{};
  Instant preempted_until_{};
  int preempted_by_ = kSeveralJobs;
};

}  // namespace sennit::sim
