#include "sim/analysis/check_sla.h"

#include <cmath>

namespace sennit::sim {
namespace {

std::optional<double> in_seconds(std::optional<Duration> time) {
  return time ? std::optional(to_seconds(*time)) : std::nullopt;
}

}  // namespace

std::optional<Duration> time_for_share(FlowTimes& times, std::int64_t flows, double share) {
  // 0.99999 is not exact in binary, and must still allow one late flow in 100,000.
  const auto needed =
      static_cast<std::int64_t>(std::ceil(share * static_cast<double>(flows) * (1 - 1e-14)));
  if (needed == 0) return Duration::zero();
  if (needed > times.size()) return std::nullopt;
  return times.at_rank(needed);
}

std::vector<SlaCheck> check(const Sla& sla, const Performance& job) {
  std::vector<SlaCheck> checks;
  if (sla.deadline) {
    checks.push_back({SlaCheck::Kind::kDeadline, to_seconds(*sla.deadline), in_seconds(job.time),
                      job.time && *job.time <= *sla.deadline});
  }
  if (sla.bandwidth) {
    SlaCheck& floor = checks.emplace_back(
        SlaCheck{SlaCheck::Kind::kBandwidth, sla.bandwidth->bytes_per_second()});
    if (job.time > 0s) floor.achieved = job.bytes / to_seconds(*job.time);
    floor.met = floor.achieved >= floor.target;
  }
  if (sla.latency) {
    const std::optional<Duration> time = time_for_share(job.flow_times, job.flows, sla.share);
    checks.push_back({SlaCheck::Kind::kLatency, to_seconds(*sla.latency), in_seconds(time),
                      time && *time <= *sla.latency, sla.share});
  }
  return checks;
}

}  // namespace sennit::sim
