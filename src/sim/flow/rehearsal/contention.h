#pragma once

#include <unordered_set>

#include "sim/flow/effort.h"
#include "sim/flow/rehearsal/cast.h"
#include "sim/flow/rehearsal/close_calls.h"
#include "sim/flow/rehearsal/rehearsal.h"

namespace sennit::sim::flow {

/// What queues and congestion control cost the loads that contend, beyond their max-min rates.
///
/// Such loads are rehearsed together with their neighbours, shortened if need be, and each one's
/// stretch is its time there over its max-min time in the same scene. Training repeats a few
/// patterns thousands of times, so once a pattern is known, its loads draw from what was seen.
class Contention {
 public:
  /// The references outlive this.
  Contention(const FabricState& fabric, TwinLoads& twin_loads, std::vector<ActiveLoad>& loads,
             const std::vector<LoadId>& load_of_flow, Effort effort);

  /// Sets the lags of loads that have just been given their rates, and of those that they meet.
  /// Returns the loads whose lags it has set, until the next call.
  std::span<const LoadId> find_lags(Instant now, std::span<const LoadId> launched);

  /// How long a load that is too short to build a queue has waited in those of others.
  [[nodiscard]] Duration queueing_delay(const ActiveLoad& active) const;

  /// Call it after a complete run. It throws NeedsPackets if luck would decide a job's time, unless
  /// the run is a trial with less than the full effort.
  void refuse_close_calls(const RunStats& stats) const;

 private:
  /// A queue as a rehearsal saw it.
  struct Delays {
    DelaySeries series;
    Duration length;  // Of the rehearsal.
    bool was_shortened;
  };

  struct StandingQueue {
    std::shared_ptr<const Delays> delays;
    Instant since;
    Instant until;
  };

  struct Pattern {
    std::vector<double> stretches;  // None is under 1, since a gain depends on the very links.
    std::unordered_map<std::uint64_t, double> own_stretches;  // By the ends of those rehearsed.
    int rehearsals = 0;
    bool is_close_call = false;
    std::shared_ptr<const Delays> delays;  // At a bottleneck.

    [[nodiscard]] bool is_known() const;
  };

  [[nodiscard]] bool is_lossless(const ActiveLoad& active) const;
  [[nodiscard]] bool is_long(const ActiveLoad& active) const;
  [[nodiscard]] bool sprays_into_fault(const ActiveLoad& active) const;
  [[nodiscard]] bool falls_out_of_step(const ActiveLoad& active) const;
  [[nodiscard]] bool contends(const ActiveLoad& active) const;
  [[nodiscard]] Duration wait_behind_bursts(Instant now, const ActiveLoad& active) const;
  [[nodiscard]] Pattern& pattern_of(const ActiveLoad& active);
  [[nodiscard]] bool is_passing(Instant now, const ActiveLoad& active,
                                const ActiveLoad& seed) const;
  void gather(Instant now, std::span<const LoadId> seeds, Cast& cast) const;
  [[nodiscard]] double care_for(const ActiveLoad& active) const;
  void rehearse_from(Instant now, std::span<const LoadId> seeds);
  Rehearsal typical_rehearsal(const Scene& scene, std::span<const double> fair, double allowance);
  double lasting_share(const Scene& scene, double delay, double kept, double allowance);
  void adopt(Instant now, Pattern& of_seed, std::span<const std::pair<LoadId, double>> stretches,
             bool was_close);
  void learn(Instant now, const ActiveLoad& active, double stretch,
             std::unordered_set<Pattern*>& patterns);
  void draw(Instant now, LoadId id, const Pattern& pattern);
  void set_stretch(Instant now, LoadId id, double stretch);

  FabricState fabric_;
  TwinLoads& twin_loads_;
  std::vector<ActiveLoad>& loads_;
  const std::vector<LoadId>& load_of_flow_;
  double first_allowance_;
  double stake_;
  bool is_answer_;      // Or else it is a trial.
  double lengthening_;  // Of the next scene.
  double bdp_;
  Random random_;
  std::unordered_map<std::uint64_t, Pattern> patterns_;
  std::unordered_map<LinkId, StandingQueue> queues_;
  CloseCalls close_calls_;
  std::vector<LoadId> changed_;
  double work_ = 0;  // Of all rehearsals so far.
};

}  // namespace sennit::sim::flow
