#include "study/dispatch.h"

#include <set>
#include <sstream>

#include <fmt/core.h>

#include "study/workers.h"

namespace sennit::study {
namespace {

/// A task is a point's number, its key and its engine. The engine may be empty, so it goes last.
Workers::Handler point_runner(SweepPlan& plan) {
  return [&plan](const std::string& task, int threads) {
    std::int64_t point = 0;
    std::string key;
    std::string engine;
    std::istringstream(task) >> point >> key >> engine;
    return encode(plan.run(point, key, engine, threads));
  };
}

std::vector<std::int64_t> points_to_run(const Sweep& sweep, Shard shard) {
  std::vector<std::int64_t> points;
  std::set<std::string_view> keys;
  for (std::int64_t point = shard.index; point < sweep.grid.size(); point += shard.count) {
    const bool is_due = !sweep.points[point] || sweep.points[point]->status == Point::kFailed;
    if (is_due && keys.insert(sweep.keys[point]).second) points.push_back(point);
  }
  return points;
}

}  // namespace

std::int64_t lead_sweep(SweepPlan& plan, Sweep& sweep, const SweepFolder& folder, Shard shard,
                        Ranks* ranks, const BatchOptions& options) {
  const std::vector<std::int64_t> due = points_to_run(sweep, shard);
  std::vector<std::string> tasks;
  tasks.reserve(due.size());
  for (const std::int64_t point : due) {
    tasks.push_back(fmt::format("{} {} {}", point, sweep.keys[point], sweep.engine.name));
  }
  double done = 0;
  const auto keep = [&](const ProcessPool::Finished& finished) {
    const std::int64_t point = due[finished.id];
    sweep.points[point] = point_of(finished.output, finished.failure);
    folder.store(sweep.keys[point], *sweep.points[point]);
    ++done;
  };
  Workers workers(point_runner(plan), ranks, options.threads);
  workers.run(tasks, keep, [&] {
    if (options.on_progress) options.on_progress(done, std::ssize(due));
    return true;
  });
  workers.dismiss();
  return std::ssize(due);
}

void serve_sweep(SweepPlan& plan, Ranks& ranks, int cores) {
  Workers::serve(point_runner(plan), ranks, cores);
}

}  // namespace sennit::study
