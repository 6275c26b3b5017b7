#include "sim/flow/rehearsal/close_calls.h"

#include <fmt/core.h>

#include "core/quantity.h"
#include "sim/needs_packets.h"

namespace sennit::sim::flow {
namespace {

/// Where more of a scene's bytes than this are trimmed, no luck would have saved them all.
constexpr double kCertainOverflow = 0.1;

/// In a job of so many round trips, one more is within the fifth by which the engines may differ.
constexpr int kRoundTripsThatHideOne = 5;

}  // namespace

bool is_close_call(const Overflow& overflow, double bytes) {
  return overflow.was_near && static_cast<double>(overflow.trimmed) < kCertainOverflow * bytes;
}

void CloseCalls::note(int job, Duration round_trip) {
  Duration& longest = longest_round_trips_[job];
  longest = std::max(longest, round_trip);
}

void CloseCalls::refuse_if_decisive(const Simulation& simulation, const RunStats& stats) const {
  for (const auto& [number, round_trip] : longest_round_trips_) {
    const Job& job = simulation.jobs[number];
    const Duration time = stats.jobs[number].last_rank_done - Instant(job.start);
    if (time >= kRoundTripsThatHideOne * round_trip) continue;
    throw NeedsPackets(fmt::format(
        "whether the bursts of job \"{}\" overflow a queue between sites, where one trimmed packet "
        "adds a round trip of {} to a time of about {}",
        job.name, format_duration(round_trip), format_duration(time)));
  }
}

}  // namespace sennit::sim::flow
