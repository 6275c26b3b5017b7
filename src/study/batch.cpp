#include "study/batch.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>

#include "core/thread_team.h"

namespace sennit::study {
namespace {

/// Separate runs share cores better than one run's threads do, but each needs its own memory.
constexpr int kMaxRunsAtOnce = 4;

}  // namespace

std::vector<sim::Result> run_all(std::span<const sim::Simulation> simulations,
                                 const BatchOptions& options, const RefusalHandler& on_refusal) {
  const int count = static_cast<int>(simulations.size());
  const int at_once = std::max(1, std::min({count, options.threads, kMaxRunsAtOnce}));
  std::vector<sim::Result> results(count);
  std::vector<double> shares(count);
  std::mutex progress_mutex;
  const auto advance = [&](int run, double share) {
    if (!options.on_progress) return;
    const std::scoped_lock lock(progress_mutex);
    shares[run] = share;
    options.on_progress(std::accumulate(shares.begin(), shares.end(), 0.0), count);
  };
  std::atomic<int> next = 0;
  ThreadTeam(at_once).run([&](int /*member*/) {
    for (int run = next++; run < count; run = next++) {
      try {
        results[run] = sim::run(simulations[run], {.threads = options.threads / at_once,
                                                   .keep_samples = options.keep_samples,
                                                   .on_progress = [&](const sim::Progress& now) {
                                                     advance(run, now.fraction);
                                                   }});
      } catch (const InputError& error) {
        if (!on_refusal) throw;
        on_refusal(run, error);
      }
      advance(run, 1);
    }
  });
  return results;
}

}  // namespace sennit::study
