#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace sennit::study {

/// Runs each task in a process of its own, so that a crash or the kernel's out-of-memory killer
/// takes that task alone. The processes die with their parent.
class ProcessPool {
 public:
  struct Finished {
    std::int64_t id = 0;
    std::string output;
    std::string failure;  // Empty if the task returned.
  };

  ProcessPool() = default;
  ProcessPool(const ProcessPool&) = delete;
  ProcessPool& operator=(const ProcessPool&) = delete;
  ~ProcessPool();

  /// The task sees a copy of this process's memory, but none of its other threads.
  void start(std::int64_t id, const std::function<std::string()>& task);

  /// Waits up to `timeout` for any task to write or finish, and returns those that finished.
  std::vector<Finished> collect(std::chrono::milliseconds timeout);

 private:
  struct Child {
    std::int64_t id;
    pid_t process;
    int pipe;
    std::string output;
  };

  static Finished reap(Child& child);

  std::vector<Child> children_;
};

}  // namespace sennit::study
