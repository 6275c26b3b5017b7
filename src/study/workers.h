#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "study/process_pool.h"
#include "study/ranks.h"

namespace sennit::study {

/// The cores of this process and of the other MPI ranks. Rank 0 hands each task to a free core,
/// where it runs in a process of its own.
class Workers {
 public:
  /// Turns a task into its answer. Every rank must have the same one.
  using Handler = std::function<std::string(const std::string& task, int threads)>;

  /// `ranks` may be null.
  Workers(Handler handler, Ranks* ranks, int cores);

  /// Gives `keep` each answer as it comes, with the task's index as its id. Calls `go_on` often,
  /// and abandons the tasks that are left if it returns false. Only dismiss() may follow that.
  void run(std::span<const std::string> tasks,
           const std::function<void(const ProcessPool::Finished&)>& keep,
           const std::function<bool()>& go_on);

  /// Lets the other ranks return from serve().
  void dismiss();

  /// Runs rank 0's tasks until it is dismissed. Every other rank calls it.
  static void serve(const Handler& handler, Ranks& ranks, int cores);

 private:
  Handler handler_;
  Ranks* ranks_;
  std::vector<int> cores_;  // By rank.
};

}  // namespace sennit::study
