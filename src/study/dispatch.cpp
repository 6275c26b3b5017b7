#include "study/dispatch.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <sstream>
#include <thread>

#include <fmt/core.h>

#include "study/process_pool.h"

// A rank first tells the leader how many cores it has. It then gets tasks, answers each with the
// point's number and the point, and leaves on an empty message.
namespace sennit::study {
namespace {

/// poll() cannot wait for MPI together with the pipes, so MPI is polled at this interval.
constexpr std::chrono::milliseconds kRankPatience{2};
constexpr std::chrono::milliseconds kLonePatience{250};

struct Task {
  std::int64_t point = 0;
  int threads = 1;
  std::string key;
  std::string engine;  // May be empty, so it goes last.

  [[nodiscard]] std::string text() const {
    return fmt::format("{} {} {} {}", point, threads, key, engine);
  }
  static Task parse(const std::string& text) {
    Task task;
    std::istringstream(text) >> task.point >> task.threads >> task.key >> task.engine;
    return task;
  }
};

void start_task(ProcessPool& pool, SweepPlan& plan, const Task& task) {
  pool.start(task.point,
             [&] { return encode(plan.run(task.point, task.key, task.engine, task.threads)); });
}

std::string encoded_point(const ProcessPool::Finished& finished) {
  return finished.failure.empty() ? finished.output
                                  : encode({std::string(Point::kFailed), finished.failure});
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

/// By rank.
std::vector<int> gather_cores(Ranks* ranks, int own) {
  std::vector<int> cores(ranks == nullptr ? 1 : ranks->size(), own);
  for (std::size_t heard = 1; heard < cores.size();) {
    if (const std::optional<Ranks::Message> message = ranks->poll()) {
      cores[message->from] = std::stoi(message->text);
      ++heard;
    } else {
      std::this_thread::sleep_for(kRankPatience);
    }
  }
  return cores;
}

}  // namespace

std::int64_t lead_sweep(SweepPlan& plan, Sweep& sweep, const SweepFolder& folder, Shard shard,
                        Ranks* ranks, const BatchOptions& options) {
  const std::vector<std::int64_t> due = points_to_run(sweep, shard);
  const std::int64_t total = std::ssize(due);
  const std::vector<int> cores = gather_cores(ranks, options.threads);
  std::vector<int> idle = cores;
  // With fewer points than cores, each point gets several threads.
  const auto threads = static_cast<int>(std::accumulate(cores.begin(), cores.end(), 0) /
                                        std::max<std::int64_t>(total, 1));
  const auto cores_taken = [&](std::size_t rank) { return std::clamp(threads, 1, cores[rank]); };

  ProcessPool pool;
  std::int64_t begun = 0;
  std::int64_t done = 0;
  const auto keep = [&](int rank, std::int64_t point, std::string_view text) {
    sweep.points[point] =
        decode_point(text).value_or(Point{std::string(Point::kFailed), "gave no result"});
    folder.store(sweep.keys[point], *sweep.points[point]);
    idle[rank] += cores_taken(rank);
    ++done;
  };
  while (done < total) {
    while (begun < total) {
      const auto rank = static_cast<int>(std::ranges::max_element(idle) - idle.begin());
      if (idle[rank] <= 0) break;
      idle[rank] -= cores_taken(rank);
      const std::int64_t point = due[begun++];
      const Task task{point, cores_taken(rank), sweep.keys[point], sweep.engine.name};
      rank == 0 ? start_task(pool, plan, task) : ranks->send(rank, task.text());
    }
    for (const auto& finished : pool.collect(ranks != nullptr ? kRankPatience : kLonePatience)) {
      keep(0, finished.id, encoded_point(finished));
    }
    while (const auto message = ranks != nullptr ? ranks->poll() : std::nullopt) {
      keep(message->from, std::stoll(message->text),
           message->text.substr(message->text.find(' ') + 1));
    }
    if (options.on_progress) options.on_progress(static_cast<double>(done), total);
  }
  for (int rank = 1; rank < std::ssize(cores); ++rank) ranks->send(rank, "");
  return total;
}

void serve_sweep(SweepPlan& plan, Ranks& ranks, int cores) {
  ProcessPool pool;
  ranks.send(0, std::to_string(cores));
  while (true) {
    while (const std::optional<Ranks::Message> message = ranks.poll()) {
      if (message->text.empty()) return;
      start_task(pool, plan, Task::parse(message->text));
    }
    for (const ProcessPool::Finished& finished : pool.collect(kRankPatience)) {
      ranks.send(0, fmt::format("{} {}", finished.id, encoded_point(finished)));
    }
  }
}

}  // namespace sennit::study
