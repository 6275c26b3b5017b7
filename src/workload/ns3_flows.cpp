#include "workload/ns3_flows.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "io/word_reader.h"

namespace sennit::workload {
namespace {

constexpr double kLatestStartSeconds = 100'000;

Rank read_host(WordReader& words, std::string_view what, const RankOfNode& rank_of) {
  const std::int64_t node = words.integer(what, 0, INT32_MAX - 1);
  const std::optional<Rank> rank = rank_of(node);
  if (!rank) words.refuse(fmt::format("{} {} is not a host of the fabric", what, node));
  return *rank;
}

}  // namespace

FlowTrace read_ns3_flows(const TextFile& file, const RankOfNode& rank_of,
                         std::vector<std::string>& warnings) {
  WordReader words(file, warnings);
  const std::int64_t count = words.integer("the count of flows", 1, kMaxListedFlows);
  words.skip_labels();
  const bool has_ports = words.words_in_record(6) != 5;
  FlowTrace trace;
  std::set<std::int64_t> priorities;
  while (std::ssize(trace.flows) < count) {
    words.begin_record(has_ports ? 6 : 5,
                       fmt::format("a flow: \"source destination priority {}bytes start_seconds\"",
                                   has_ports ? "port " : ""),
                       std::ssize(trace.flows), count);
    if (!has_ports && words.cells_on_line() > 5) {
      words.refuse(
          "has five numbers and an empty cell, so its columns are unclear; fill the cell, or "
          "delete its column");
    }
    Flow flow{read_host(words, "source", rank_of), read_host(words, "destination", rank_of)};
    if (flow.from == flow.to) words.refuse("a host sends to itself");
    priorities.insert(words.integer("priority", 0, 7));
    if (has_ports) words.integer("port", 0, 65'535);
    flow.size = words.integer("size, in bytes,", 1, kLargestFlow);
    // Whole nanoseconds, as in ns-3: a double cannot hold picoseconds of a start at two seconds.
    flow.start =
        1ns * std::llround(words.number("start, in seconds,", 0, kLatestStartSeconds) * 1e9);
    trace.add(flow);
  }
  words.warn_of_more_records("flow", count);

  const Duration earliest = std::ranges::min(trace.flows, {}, &Flow::start).start;
  for (Flow& flow : trace.flows) flow.start -= earliest;
  if (priorities.size() > 1) {
    warnings.push_back(
        fmt::format("{}: priorities {} all run in the job's one class; split the file into a job "
                    "for each to keep them apart",
                    file.name(), fmt::join(priorities, ", ")));
  }
  return trace;
}

}  // namespace sennit::workload
