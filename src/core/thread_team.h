#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace sennit {

/// How many cores this process may use.
int usable_cores();

/// A fork-join thread pool for short tasks that run many times a second. The caller is member 0.
class ThreadTeam {
 public:
  explicit ThreadTeam(int size);
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ~ThreadTeam();

  /// Runs `task(member)` on the caller, and on each other member that wakes before the caller has
  /// finished. The task must therefore share out its work dynamically, and a member that has no
  /// core delays nobody. Returns when all that began the task are done, and rethrows what any of
  /// them threw.
  void run(const std::function<void(int)>& task);

 private:
  void serve(int member);
  void attempt(const std::function<void(int)>& task, int member);
  void stop();

  std::mutex mutex_;
  std::condition_variable task_posted_;
  std::condition_variable members_done_;
  const std::function<void(int)>* task_ = nullptr;
  std::exception_ptr failure_;
  bool stopping_ = false;
  // These change under the mutex, and are atomic so that a waiter can spin on them without it.
  std::atomic<std::uint64_t> round_ = 0;
  std::atomic<int> working_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace sennit
