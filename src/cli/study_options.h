#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <fmt/core.h>

#include "cli/command.h"
#include "cli/progress_line.h"
#include "core/thread_team.h"
#include "study/batch.h"
#include "study/ranks.h"

namespace sennit::cli {

/// --vary and --zip.
struct GridOptions {
  std::vector<std::string> varied;
  bool zip = false;

  void add_to(Command& command) {
    command.option("--vary", varied,
                   "KEY=VALUES: try each, as in fabric.planes=1,2,4 or seed=1..10. Several "
                   "multiply");
    command.flag("--zip", zip, "Pair the --vary lists value by value, and do not multiply them");
  }
};

inline void add_threads_option(Command& command, std::int64_t& threads) {
  constexpr int kMaxCores = 1024;
  command.option("--threads", threads, 1, kMaxCores,
                 "How many cores to use. Default: all. The result is the same on any number");
}

/// `threads` is 0 if the flag is not given. Ranks on one machine then share its cores.
inline int cores_to_use(std::int64_t threads, const study::Ranks* ranks) {
  if (threads > 0) return static_cast<int>(threads);
  if (ranks == nullptr) return usable_cores();
  const auto in_machine = static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(in_machine / ranks->size_on_this_machine(), 1, usable_cores());
}

/// `things` names what is being counted. The progress line is cleared when the options are
/// destroyed.
inline study::BatchOptions with_progress(std::int64_t threads, std::string_view things) {
  const auto line = std::make_shared<ProgressLine>();
  return {static_cast<int>(threads), [line, things](double done, std::int64_t total) {
            line->show(done / static_cast<double>(total), [&] {
              return fmt::format("{} of {} {}", static_cast<std::int64_t>(done), total, things);
            });
          }};
}

}  // namespace sennit::cli
