#include "study/workers.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include <fmt/core.h>

// A rank first tells the leader how many cores it has. It then gets "ID THREADS TASK", and answers
// "ID FAILED TEXT". An empty message dismisses it, and it confirms with another.
namespace sennit::study {
namespace {

/// poll() cannot wait for MPI together with the pipes, so MPI is polled at this interval.
constexpr std::chrono::milliseconds kRankPatience{2};
constexpr std::chrono::milliseconds kLonePatience{50};

struct Envelope {
  std::int64_t id = 0;
  int number = 0;
  std::string body;

  [[nodiscard]] std::string text() const { return fmt::format("{} {} {}", id, number, body); }

  static Envelope parse(const std::string& text) {
    const std::size_t second = text.find(' ') + 1;
    return {std::stoll(text), std::stoi(text.substr(second)),
            text.substr(text.find(' ', second) + 1)};
  }
};

Ranks::Message next_message(Ranks& ranks) {
  while (true) {
    if (std::optional<Ranks::Message> message = ranks.poll()) return std::move(*message);
    std::this_thread::sleep_for(kRankPatience);
  }
}

void start_task(ProcessPool& pool, const Workers::Handler& handler, const Envelope& task) {
  pool.start(task.id, [&] { return handler(task.body, task.number); });
}

}  // namespace

Workers::Workers(Handler handler, Ranks* ranks, int cores)
    : handler_(std::move(handler)),
      ranks_(ranks),
      cores_(ranks == nullptr ? 1 : ranks->size(), cores) {
  for (std::size_t heard = 1; heard < cores_.size(); ++heard) {
    const Ranks::Message message = next_message(*ranks);
    cores_[message.from] = std::stoi(message.text);
  }
}

void Workers::run(std::span<const std::string> tasks,
                  const std::function<void(const ProcessPool::Finished&)>& keep,
                  const std::function<bool()>& go_on) {
  const std::int64_t total = std::ssize(tasks);
  std::vector<int> idle = cores_;
  // With fewer tasks than cores, each gets several threads.
  const auto threads = static_cast<int>(std::accumulate(cores_.begin(), cores_.end(), 0) /
                                        std::max<std::int64_t>(total, 1));
  const auto cores_taken = [&](std::size_t rank) { return std::clamp(threads, 1, cores_[rank]); };

  ProcessPool pool;
  std::int64_t begun = 0;
  std::int64_t done = 0;
  const auto take = [&](int rank, const ProcessPool::Finished& finished) {
    keep(finished);
    idle[rank] += cores_taken(rank);
    ++done;
  };
  while (done < total && go_on()) {
    while (begun < total) {
      const auto rank = static_cast<int>(std::ranges::max_element(idle) - idle.begin());
      if (idle[rank] <= 0) break;
      idle[rank] -= cores_taken(rank);
      const Envelope task{begun, cores_taken(rank), tasks[begun]};
      ++begun;
      rank == 0 ? start_task(pool, handler_, task) : ranks_->send(rank, task.text());
    }
    for (const auto& finished : pool.collect(ranks_ != nullptr ? kRankPatience : kLonePatience)) {
      take(0, finished);
    }
    while (const auto message = ranks_ != nullptr ? ranks_->poll() : std::nullopt) {
      Envelope answer = Envelope::parse(message->text);
      ProcessPool::Finished finished{.id = answer.id};
      (answer.number == 0 ? finished.output : finished.failure) = std::move(answer.body);
      take(message->from, finished);
    }
  }
}

void Workers::dismiss() {
  for (int rank = 1; rank < std::ssize(cores_); ++rank) ranks_->send(rank, "");
  // A rank may be blocked in sending the answer to an abandoned task.
  for (std::size_t left = cores_.size() - 1; left > 0;) {
    if (next_message(*ranks_).text.empty()) --left;
  }
}

void Workers::serve(const Handler& handler, Ranks& ranks, int cores) {
  ProcessPool pool;
  ranks.send(0, std::to_string(cores));
  while (true) {
    while (const std::optional<Ranks::Message> message = ranks.poll()) {
      if (message->text.empty()) return ranks.send(0, "");
      start_task(pool, handler, Envelope::parse(message->text));
    }
    for (const auto& [id, output, failure] : pool.collect(kRankPatience)) {
      ranks.send(0, (failure.empty() ? Envelope{id, 0, output} : Envelope{id, 1, failure}).text());
    }
  }
}

}  // namespace sennit::study
