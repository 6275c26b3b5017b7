#include "sim/exec/time_shared.h"

#include <algorithm>

#include "sim/simulation.h"

namespace sennit::sim {

void TimeShared::add(Instant now, int job, Duration work, TaskId task) {
  advance(now);
  tasks_.push({clock_ + work, task, job});
  ++tasks_of_job_[job];
}

void TimeShared::preempt(Instant now, int job, Instant until) {
  advance(now);
  preempted_by_ = preempted_until_ <= now || preempted_by_ == job ? job : kSeveralJobs;
  preempted_until_ = std::max(preempted_until_, until);
}

Instant TimeShared::next_end() const {
  if (tasks_.empty()) return kNever;
  const Duration left = tasks_.top().end - clock_;
  if (left <= 0s) return updated_;
  const Instant beyond = kEndOfTime + 1s;
  const Instant from = resumes_at();
  const std::int64_t jobs = std::ssize(tasks_of_job_);
  return left > (beyond - from) / jobs ? beyond : from + left * jobs;
}

std::optional<TimeShared::TaskId> TimeShared::pop(Instant now) {
  if (next_end() > now) return std::nullopt;
  advance(now);
  const Task task = tasks_.top();
  tasks_.pop();
  if (--tasks_of_job_[task.job] == 0) tasks_of_job_.erase(task.job);
  return task.id;
}

void TimeShared::advance(Instant now) {
  if (!tasks_.empty() && now > resumes_at()) {
    clock_ += (now - resumes_at()) / std::ssize(tasks_of_job_);
  }
  updated_ = now;
}

Instant TimeShared::resumes_at() const {
  const bool is_own = tasks_of_job_.size() == 1 && tasks_of_job_.contains(preempted_by_);
  return is_own ? updated_ : std::max(updated_, preempted_until_);
}

}  // namespace sennit::sim
