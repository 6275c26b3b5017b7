#include "fabric/ns3_topology.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "io/word_file.h"

namespace sennit::fabric {
namespace {

constexpr int kMaxEdges = 1 << 24;

Graph::Edge read_edge(WordFile& lines, const std::vector<bool>& is_switch) {
  const std::vector<std::string_view>& words = lines.words();
  const std::int64_t last = std::ssize(is_switch) - 1;
  Graph::Edge edge{static_cast<int>(lines.integer("a link's node", words[0], 0, last)),
                   static_cast<int>(lines.integer("a link's node", words[1], 0, last))};
  if (edge.one == edge.other) lines.refuse(fmt::format("node {} is linked to itself", edge.one));
  edge.rate = lines.value("a link's rate", words[2], parse_bandwidth);
  if (edge.rate < 1_Mbps || edge.rate > 100'000_Gbps) {
    lines.refuse("a link's rate is out of range; write 1Mbps to 100Tbps");
  }
  edge.delay = lines.value("a link's delay", words[3], parse_duration);
  if (edge.delay < 1ns || edge.delay > 1s) {
    lines.refuse("a link's delay is out of range; write 1ns to 1s");
  }
  return edge;
}

/// The list may take several lines.
void read_switches(WordFile& lines, std::int64_t count, std::vector<bool>& is_switch) {
  for (std::int64_t listed = 0; listed < count;) {
    if (!lines.next_line()) lines.refuse("the file ends inside the list of switches");
    for (const std::string_view word : lines.words()) {
      const std::int64_t node =
          lines.integer("a switch's node", word, 0, std::ssize(is_switch) - 1);
      if (++listed > count || is_switch[node]) {
        lines.refuse(fmt::format("switch {} is {}; the first line promises {} different ones", node,
                                 listed > count ? "one too many" : "listed twice", count));
      }
      is_switch[node] = true;
    }
  }
}

}  // namespace

Ns3Topology read_ns3_topology(const TextFile& file, std::vector<std::string>& warnings) {
  WordFile lines(file, {}, warnings);
  const std::vector<std::string_view>& words = lines.words();
  if (!lines.next_line() || words.size() != 3) {
    lines.refuse(
        fmt::format("the first line must be \"nodes switches links\"{}",
                    words.size() > 3 ? "; SimAI's longer form, with NVSwitches, is not read" : ""));
  }
  std::vector<bool> is_switch(lines.integer("the count of nodes", words[0], 2, kMaxGpus));
  const std::int64_t switches =
      lines.integer("the count of switches", words[1], 1,
                    std::min<std::int64_t>(std::ssize(is_switch), kMaxGraphSwitches));
  const std::int64_t links = lines.integer("the count of links", words[2], 1, kMaxEdges);
  read_switches(lines, switches, is_switch);

  std::vector<Graph::Edge> edges;
  std::map<double, std::vector<std::size_t>> edges_by_error_rate;
  while (std::ssize(edges) < links) {
    lines.next_record(std::ssize(edges), links);
    if (words.size() != 5) {
      lines.refuse(
          fmt::format("record {} of {} must be a link: \"node node rate delay error_rate\"",
                      edges.size() + 1, links));
    }
    edges.push_back(read_edge(lines, is_switch));
    if (const double rate = lines.number("a link's error rate", words[4], 0, 1); rate > 0) {
      edges_by_error_rate[rate].push_back(edges.size() - 1);
    }
  }
  lines.warn_of_more_records("link", links);

  Ns3Topology topology;
  try {
    topology.graph = std::make_shared<Graph>(is_switch, edges);
  } catch (const InputError& error) {
    throw InputError({file.name()}, error.what());
  }
  for (const auto& [rate, lossy] : edges_by_error_rate) {
    Fault& fault =
        topology.losses.emplace_back(Fault{.kind = Fault::Kind::kLoss,
                                           .target = fmt::format("links with error rate {}", rate),
                                           .probability = rate});
    for (const std::size_t edge : lossy) fault.ports.push_back(topology.graph->edge_ports()[edge]);
  }
  const int gpus = topology.graph->gpu_count();
  if (topology.graph->node_numbered(gpus - 1) != gpus - 1) {
    warnings.push_back(
        fmt::format("{}: its hosts are not nodes 0 to {}, so they are renumbered in order as GPUs; "
                    "an ns-3 flow file keeps the old numbers",
                    file.name(), gpus - 1));
  }
  return topology;
}

}  // namespace sennit::fabric
