#include "report/timeline.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/version.h"

namespace sennit::report {
namespace {

using sim::Span;

/// A link may flap millions of times.
constexpr int kMaxOutagesTraced = 1000;

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Viewers count in nanoseconds. Rounding both ends of a slice alike keeps neighbours apart.
std::int64_t nanoseconds_of(Duration time) { return time / 1ns; }

/// Writes processes one after another, each a group of named tracks.
class TraceWriter {
 public:
  explicit TraceWriter(OutputFile& output) : output_(output) {
    output_.write(fmt::format(
        R"({{"displayTimeUnit":"ns","otherData":{{"version":"sennit {}"}},"traceEvents":[)",
        version()));
  }

  void begin_process(std::string_view name) {
    ++process_;
    tracks_.clear();
    describe("process", process_, name);
  }

  /// Slices of one track come in order of their starts. `details` are members of a JSON object.
  void add_slice(const std::string& track, std::string_view name, std::string_view category,
                 Duration start, Duration end, std::string_view details) {
    const std::int64_t from = nanoseconds_of(start);
    const std::int64_t length = nanoseconds_of(end) - from;
    const int thread = lane_for(track, from, from + length);
    add_event(fmt::format(
        R"("ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{}.{:03},"dur":{}.{:03},"args":{{{}}})",
        json_string(name), category, process_, thread, from / 1000, from % 1000, length / 1000,
        length % 1000, details));
  }

  void finish() { output_.write("\n]}\n"); }

 private:
  /// A viewer drops slices that overlap on one thread, so a track has as many as it needs.
  struct Track {
    std::set<int> free;
    std::set<std::pair<std::int64_t, int>> busy_until;
  };

  int lane_for(const std::string& name, std::int64_t from, std::int64_t to) {
    Track& track = tracks_[name];
    while (!track.busy_until.empty() && track.busy_until.begin()->first <= from) {
      track.free.insert(track.busy_until.extract(track.busy_until.begin()).value().second);
    }
    if (track.free.empty()) {
      track.free.insert(++thread_);
      describe("thread", thread_, name);
    }
    const int thread = track.free.extract(track.free.begin()).value();
    track.busy_until.emplace(to, thread);
    return thread;
  }

  void describe(std::string_view what, int number, std::string_view name) {
    const std::string place = fmt::format(R"("ph":"M","pid":{},"tid":{})", process_, number);
    add_event(
        fmt::format(R"({},"name":"{}_name","args":{{"name":{}}})", place, what, json_string(name)));
    add_event(fmt::format(R"({},"name":"{}_sort_index","args":{{"sort_index":{}}})", place, what,
                          number));
  }

  void add_event(std::string_view members) {
    output_.write(fmt::format("{}\n{{{}}}", std::exchange(is_first_, false) ? "" : ",", members));
  }

  OutputFile& output_;
  bool is_first_ = true;
  int process_ = 0;
  int thread_ =
      1'000'000'000;  // Apart from the processes' numbers, which viewers take as threads too.
  std::map<std::string, Track> tracks_;
};

/// Both are in the order of Span::Kind.
constexpr auto kSpanNames = std::to_array<std::string_view>(
    {"compute", "timer", "send", "signal", "receive", "collective"});
constexpr auto kSpanTracks = std::to_array<std::string_view>(
    {"compute", "waiting", "communication", "communication", "receiving", "communication"});

class JobTracer {
 public:
  JobTracer(const sim::Simulation& simulation, Duration end, TraceWriter& trace)
      : simulation_(simulation), end_(end), trace_(trace) {}

  void add(const sim::Job& job, const sim::JobResult& result) {
    std::map<workload::Rank, std::vector<const Span*>> critical;
    if (!result.critical_path.empty()) trace_.begin_process(job.name + ": critical path");
    for (const Span& span : result.critical_path) {
      if (span.end == span.start) continue;
      add_span("critical path", span, true);
      critical[span.rank].push_back(&span);
    }
    workload::Rank rank = -1;
    for (const Span& span : result.spans) {
      if (span.rank != std::exchange(rank, span.rank)) {
        trace_.begin_process(
            fmt::format("{}: rank {} (gpu{})", job.name, rank, job.placement.gpu_of(rank)));
        for (const Span* step : critical[rank]) add_span("on the critical path", *step, true);
      }
      add_span(std::string(kSpanTracks[static_cast<int>(span.kind)]), span, false);
    }
  }

 private:
  void add_span(const std::string& track, const Span& span, bool is_critical) {
    const std::string_view kind = kSpanNames[static_cast<int>(span.kind)];
    std::string name(span.label != nullptr ? std::string_view(span.label->name) : kind);
    std::string details = fmt::format(R"("rank":{})", span.rank);
    if (span.number >= 0) name += fmt::format(" {}", span.number);
    if (span.peer != workload::kAnyRank) details += fmt::format(R"(,"peer":{})", span.peer);
    if (span.size > 0) details += fmt::format(R"(,"bytes":{})", span.size);
    if (span.bottleneck) {
      details +=
          R"(,"bottleneck":)" + json_string(simulation_.topology->port_name(*span.bottleneck));
    }
    if (is_critical) details += R"(,"critical":true)";
    if (span.is_unfinished) name += " (unfinished)";
    trace_.add_slice(track, name, kind, span.start,
                     span.is_unfinished ? std::max(span.start, end_) : span.end, details);
  }

  const sim::Simulation& simulation_;
  Duration end_;
  TraceWriter& trace_;
};

void trace_fault(int index, const fabric::Fault& fault, Instant end, TraceWriter& trace) {
  const std::string track = fmt::format("{}: {} {}", index, fault.target, name(fault.kind));
  Instant start = fault.at;
  for (int outage = 0; outage < kMaxOutagesTraced && start < std::min(end, fault.until); ++outage) {
    trace.add_slice(track, track, "fault", start.time_since_epoch(),
                    std::min(fault.end_of_outage(start), end).time_since_epoch(), "");
    if (fault.kind != fabric::Fault::Kind::kFlap) return;
    start += fault.period;
  }
}

}  // namespace

void write_timeline(const sim::Simulation& simulation, const sim::Result& result,
                    OutputFile& output) {
  TraceWriter trace(output);
  if (!simulation.faults.empty()) trace.begin_process("faults");
  for (int index = 0; index < std::ssize(simulation.faults); ++index)
    trace_fault(index, simulation.faults[index], Instant(result.time), trace);
  JobTracer tracer(simulation, result.time, trace);
  for (std::size_t job = 0; job < result.jobs.size(); ++job)
    tracer.add(simulation.jobs[job], result.jobs[job]);
  trace.finish();
}

}  // namespace sennit::report
