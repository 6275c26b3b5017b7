#include "fabric/ns3_topology.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "io/word_reader.h"

namespace sennit::fabric {
namespace {

constexpr int kMaxEdges = 1 << 24;

Graph::Edge read_edge(WordReader& words, const std::vector<bool>& is_switch) {
  const std::int64_t last = std::ssize(is_switch) - 1;
  Graph::Edge edge{static_cast<int>(words.integer("a link's node", 0, last)),
                   static_cast<int>(words.integer("a link's node", 0, last))};
  if (edge.one == edge.other) words.refuse(fmt::format("node {} is linked to itself", edge.one));
  edge.rate = words.quantity("a link's rate", parse_bandwidth);
  if (edge.rate < 1_Mbps || edge.rate > 100'000_Gbps) {
    words.refuse("a link's rate is out of range; write 1Mbps to 100Tbps");
  }
  edge.delay = words.quantity("a link's delay", parse_duration);
  if (edge.delay < 1ns || edge.delay > 1s) {
    words.refuse("a link's delay is out of range; write 1ns to 1s");
  }
  return edge;
}

}  // namespace

Ns3Topology read_ns3_topology(const TextFile& file, std::vector<std::string>& warnings) {
  WordReader words(file, warnings);
  if (words.left_on_line() > 3) {
    words.next("the first line");
    words.refuse(
        "the first line must be \"nodes switches links\"; SimAI's longer form, with NVSwitches, is "
        "not read");
  }
  std::vector<bool> is_switch(words.integer("the count of nodes", 2, kMaxGpus));
  const std::int64_t switches = words.integer(
      "the count of switches", 1, std::min<std::int64_t>(std::ssize(is_switch), kMaxGraphSwitches));
  const std::int64_t links = words.integer("the count of links", 1, kMaxEdges);
  for (std::int64_t listed = 0; listed < switches; ++listed) {
    const std::int64_t number = words.integer("a switch's node", 0, std::ssize(is_switch) - 1);
    if (is_switch[number]) {
      words.refuse(
          fmt::format("switch {} is listed twice; the first line promises {} different ones",
                      number, switches));
    }
    is_switch[number] = true;
  }

  words.skip_labels();
  std::vector<Graph::Edge> edges;
  std::map<double, std::vector<std::size_t>> edges_by_error_rate;
  while (std::ssize(edges) < links) {
    words.begin_record(5, "a link: \"node node rate delay error_rate\"", std::ssize(edges), links);
    edges.push_back(read_edge(words, is_switch));
    if (const double rate = words.number("a link's error rate", 0, 1); rate > 0) {
      edges_by_error_rate[rate].push_back(edges.size() - 1);
    }
  }
  words.warn_of_more_records("link", links);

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
