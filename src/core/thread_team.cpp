#include "core/thread_team.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <sched.h>

namespace sennit {
namespace {

/// Waking a sleeping thread takes about this long, so a shorter wait is better spent spinning.
constexpr std::chrono::microseconds kMaxSpin{50};

template <class Condition>
void spin_briefly_until(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + kMaxSpin;
  while (!holds() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

}  // namespace

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

ThreadTeam::ThreadTeam(int size) {
  try {
    for (int member = 1; member < size; ++member) {
      threads_.emplace_back([this, member] { serve(member); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadTeam::~ThreadTeam() { stop(); }

void ThreadTeam::run(const std::function<void(int)>& task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  ++round_;
  lock.unlock();
  task_posted_.notify_all();
  attempt(task, 0);

  spin_briefly_until([&] { return working_ == 0; });
  lock.lock();
  task_ = nullptr;
  members_done_.wait(lock, [&] { return working_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadTeam::serve(int member) {
  for (std::uint64_t seen = 0;;) {
    spin_briefly_until([&] { return round_ != seen; });
    std::unique_lock lock(mutex_);
    task_posted_.wait(lock, [&] { return stopping_ || round_ != seen; });
    if (stopping_) return;
    seen = round_;
    const std::function<void(int)>* task = task_;
    if (task == nullptr) continue;
    ++working_;
    lock.unlock();
    attempt(*task, member);
    lock.lock();
    if (--working_ == 0) members_done_.notify_one();
  }
}

void ThreadTeam::attempt(const std::function<void(int)>& task, int member) {
  try {
    task(member);
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
  }
}

void ThreadTeam::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  task_posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace sennit
