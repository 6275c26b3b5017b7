#pragma once

#include <optional>
#include <string_view>

#include "sennit/units.hpp"
#include "sim/field_visitor.h"

namespace sennit::sim {

/// What a job's owner was promised. Any part may be absent.
struct Sla {
  std::optional<Duration> deadline;    // From the job's start.
  std::optional<Bandwidth> bandwidth;  // All its payload, over its time.
  std::optional<Duration> latency;     // At least `share` of its flows finish within this.
  double share = 0;
};

struct SlaCheck {
  enum class Kind : std::uint8_t { kDeadline, kBandwidth, kLatency };

  friend constexpr std::string_view name(Kind of) {
    if (of == Kind::kDeadline) return "deadline";
    return of == Kind::kBandwidth ? "bandwidth" : "latency";
  }

  Kind kind = Kind::kDeadline;
  // In seconds, or bytes a second. For a latency, `achieved` is the time within which `share` of
  // the flows finished. It is absent if the job, or that many flows, never did.
  double target = 0;
  std::optional<double> achieved;
  bool met = false;
  double share = 0;

  void describe(FieldVisitor& visitor) const {
    const bool is_rate = kind == Kind::kBandwidth;
    visitor.field("kind", kind);
    visitor.field("met", met);
    visitor.field(is_rate ? "target_bytes_per_s" : "target_s", target);
    visitor.with(kind == Kind::kLatency ? &Coverage::flow_times : nullptr,
                 [&] { visitor.field(is_rate ? "achieved_bytes_per_s" : "achieved_s", achieved); });
    if (kind == Kind::kLatency) visitor.field("share", share);
  }
};

}  // namespace sennit::sim
