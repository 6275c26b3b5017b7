#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fabric/topology.h"
#include "sennit/units.hpp"
#include "sim/model_result.h"
#include "sim/sampling/samples.h"
#include "sim/sla.h"
#include "workload/program.h"

namespace sennit::sim {

enum class Status { kComplete, kStalled, kTimeLimit };

constexpr std::string_view name(Status status) {
  if (status == Status::kComplete) return "complete";
  return status == Status::kStalled ? "stalled" : "time-limit";
}

struct Percentiles {
  Duration min{};
  Duration median{};
  Duration p99{};
  Duration max{};
};

/// One operation of one rank. Times count from the start of the run.
struct Span {
  enum class Kind : std::uint8_t { kCompute, kTimer, kSend, kSignal, kReceive, kCollective };

  Kind kind = Kind::kCompute;
  workload::Rank rank = 0;
  workload::Rank peer = workload::kAnyRank;  // Of a message.
  int number = -1;
  bool is_part = false;                    // Of a library's call.
  bool is_unfinished = false;              // The run ended first.
  const workload::Label* label = nullptr;  // Lives as long as the simulation.
  Duration start{};
  Duration end{};
  Bytes size = 0;
  std::optional<fabric::PortId> bottleneck;  // The link that held it back, where that is known.
};

struct JobResult {
  std::string name;
  std::optional<Duration> time;        // Absent if it did not finish.
  std::optional<Duration> ideal_time;  // Absent if it could not, even then.
  std::int64_t flows = 0;
  std::int64_t completed_flows = 0;
  std::optional<Percentiles> flow_times;
  bool is_collective = false;
  std::optional<double> bus_bytes_per_second;
  std::vector<SlaCheck> sla;
  std::optional<TrainingResult> training;
  std::optional<InferenceResult> inference;
  /// From the job's start to its end with no gap. Only if its workload or the options ask for it.
  std::vector<Span> critical_path;
  std::vector<Span> spans;  // Of the ranks that the options watch, rank by rank.
};

struct Counters {
  std::int64_t data_packets = 0;  // Delivered, each once.
  std::int64_t retransmits = 0;
  std::int64_t trims = 0;
  std::int64_t drops = 0;
  std::int64_t ecn_marks = 0;
  std::int64_t pfc_pauses = 0;  // XOFF frames, refreshes included.
  std::int64_t watchdog_trips = 0;
  std::int64_t headroom_overflows = 0;  // Among the drops.
  Bytes inter_site_bytes = 0;           // Of payload, both ways.

  Counters& operator+=(const Counters& other) {
    data_packets += other.data_packets;
    retransmits += other.retransmits;
    trims += other.trims;
    drops += other.drops;
    ecn_marks += other.ecn_marks;
    pfc_pauses += other.pfc_pauses;
    watchdog_trips += other.watchdog_trips;
    headroom_overflows += other.headroom_overflows;
    inter_site_bytes += other.inter_site_bytes;
    return *this;
  }
};

inline constexpr std::size_t kHottestLinks = 5;

/// One direction of a link.
struct LinkLoad {
  std::string port;
  std::string to;
  Bytes bytes = 0;
  double utilization = 0;  // Over the whole run.
  Bytes peak_queue = 0;
};

struct FaultResult {
  std::string kind;
  std::string target;
  Duration at{};
  std::int64_t packets_lost = 0;
  /// The longest that one connection went on losing data to an outage, from when it met it. Absent
  /// for faults that traffic is not meant to avoid, or never did.
  std::optional<Duration> avoided_after;
  bool hurt_until_repair = false;  // So it was the repair that ended the losses.
  /// From the repair to the first data packet sent on it again.
  std::optional<Duration> reused_after;
};

struct FlowRecord {
  int job = 0;
  Instant start;
  std::uint32_t from = 0;  // GPUs.
  std::uint32_t to = 0;
  Bytes size = 0;
  std::optional<Instant> end;

  auto operator<=>(const FlowRecord&) const = default;
};

/// One setting of one circuit switch.
struct CircuitSlot {
  int switch_index = 0;
  Duration start{};
  Duration ready{};  // When it has reconfigured.
  Duration end{};
  int circuits = 0;
};

struct CircuitUse {
  std::int64_t rounds = 0;
  std::int64_t schedules = 0;  // The other rounds had the same demand as one of these.
  std::int64_t reconfigurations = 0;
  std::vector<CircuitSlot> first_slots;
};

struct Result {
  Status status = Status::kComplete;
  std::string engine;
  std::string engine_reason;  // If `auto` chose it.
  std::vector<std::string> engine_leaves_out;
  std::string transport;
  Duration time{};
  std::uint64_t digest = 0;  // Of simulated outcomes alone.
  std::vector<JobResult> jobs;
  Counters network;
  std::vector<LinkLoad> hottest_links;
  std::vector<FaultResult> faults;
  std::optional<CircuitUse> circuits;
  std::vector<std::string> warnings;
  std::vector<std::string> waiting;   // If it is not complete: what waits for what.
  std::vector<std::string> deadlock;  // Ports in a circle, each paused because of the next.
  std::vector<FlowRecord> flows;      // Only if they were asked for.
  std::optional<Samples> samples;     // Likewise.
};

}  // namespace sennit::sim
