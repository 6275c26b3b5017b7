#include "fabric/graph.h"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "core/error.h"
#include "core/strings.h"
#include "fabric/target.h"

namespace sennit::fabric {
namespace {

constexpr std::size_t kMaxLinkKinds = 0xffff;
constexpr std::size_t kMaxDistances = std::size_t{1} << 28;
/// Each distinct set of switches that hosts attach to costs one breadth-first search over every
/// link.
constexpr std::size_t kMaxSearchedLinks = std::size_t{1} << 32;

}  // namespace

Graph::Graph(const std::vector<bool>& is_switch, const std::vector<Edge>& edges)
    : gpus_(static_cast<int>(std::count(is_switch.begin(), is_switch.end(), false))),
      number_by_node_(is_switch.size()),
      links_(is_switch.size()) {
  NodeId next_gpu = 0;
  NodeId next_switch = gpus_;
  for (int number = 0; number < std::ssize(is_switch); ++number) {
    number_by_node_[node_by_number_.emplace_back(is_switch[number] ? next_switch++ : next_gpu++)] =
        number;
  }
  connect(edges);
  check_gpus();
  measure_distances();
}

void Graph::connect(const std::vector<Edge>& edges) {
  std::map<LinkKind, int> kinds;
  const auto kind_to = [&](NodeId far, const Edge& edge) {
    const auto [entry, is_new] =
        kinds.try_emplace({edge.rate, edge.delay, {}, is_gpu(far)}, link_kinds_.size());
    if (is_new) link_kinds_.push_back(entry->first);
    return entry->second;
  };
  for (const Edge& edge : edges) {
    const PortId one{node_by_number_[edge.one], port_count(node_by_number_[edge.one])};
    const PortId other{node_by_number_[edge.other], port_count(node_by_number_[edge.other])};
    if (std::max(one.port, other.port) == kMaxPorts) {
      throw InputError(fmt::format("node {} has more than {} links",
                                   one.port == kMaxPorts ? edge.one : edge.other, kMaxPorts));
    }
    links_[one.node].push_back({other, kind_to(other.node, edge)});
    links_[other.node].push_back({one, kind_to(one.node, edge)});
    edge_ports_.push_back(one);
  }
  if (link_kinds_.size() > kMaxLinkKinds) {
    throw InputError(
        fmt::format("its links have more than {} different rates and delays", kMaxLinkKinds));
  }
}

void Graph::check_gpus() const {
  if (gpus_ == 0) {
    throw InputError("every node is a switch; leave the hosts out of the list of switches");
  }
  for (NodeId gpu = 0; is_gpu(gpu); ++gpu) {
    const auto refuse = [&](std::string_view problem) {
      throw InputError(fmt::format("host {} {}", number_by_node_[gpu], problem));
    };
    if (port_count(gpu) == 0 || port_count(gpu) > kMaxPlanes) {
      refuse(fmt::format("has {}; give it 1 to {}, or list it as a switch",
                         format_count(port_count(gpu), "link"), kMaxPlanes));
    }
    if (port_count(gpu) != planes()) {
      refuse(fmt::format("has {}, and host {} has {}; give every host as many",
                         format_count(port_count(gpu), "link"), number_by_node_[0], planes()));
    }
    for (const Link& link : links_[gpu]) {
      if (is_gpu(link.far.node)) refuse("is linked to another host; put a switch between them");
      if (link_kinds_[link.kind].rate != kind_of({gpu, 0}).rate) {
        refuse("has links of different rates; give them one");
      }
    }
  }
}

void Graph::measure_distances() {
  std::vector<NodeId> representatives;
  for (NodeId gpu = 0; is_gpu(gpu); ++gpu) {
    std::vector<NodeId> switches;
    for (const Link& link : links_[gpu]) switches.push_back(link.far.node);
    const auto [entry, is_new] = distances_by_switches_.try_emplace(std::move(switches));
    if (is_new) representatives.push_back(gpu);
    distances_by_gpu_.push_back(&entry->second);
  }
  const int switch_count = node_count() - gpus_;
  if (switch_count > kMaxGraphSwitches || representatives.size() * switch_count > kMaxDistances ||
      representatives.size() * edge_ports_.size() > kMaxSearchedLinks) {
    throw InputError(
        "it has too many switches or links for routing tables; describe it as a Clos, with gpus "
        "and radix");
  }
  for (const NodeId gpu : representatives) {
    *distances_by_gpu_[gpu] = distances_to(gpu, {});
    routes_are_alike_ = routes_are_alike_ && has_one_kind_at_each(*distances_by_gpu_[gpu]);
  }

  farthest_ = {0, gpus_ - 1};
  for (int longest = 1; const NodeId to : representatives) {
    for (const NodeId from : representatives) {
      for (const Link& link : links_[from]) {
        const int distance = (*distances_by_gpu_[to])[link.far.node - gpus_];
        if (distance == kUnreachable) {
          throw InputError(fmt::format(
              "no path leads from host {} by way of switch {} to host {}; add a link",
              number_by_node_[from], number_by_node_[link.far.node], number_by_node_[to]));
        }
        if (distance > longest) farthest_ = {from, to};
        longest = std::max(longest, distance);
      }
    }
  }
}

/// Whether the links from each distance to the next are of one kind, and each GPU's planes alike.
bool Graph::has_one_kind_at_each(const Distances& distances) const {
  const auto distance_of = [&](const Link& link) { return distances[link.far.node - gpus_]; };
  std::map<int, int> kinds;
  for (NodeId node = 0; node < links_.size(); ++node) {
    for (const Link& link : links_[node]) {
      if (is_gpu(node)) {
        const Link& first = links_[node].front();
        if (link.kind != first.kind || distance_of(link) != distance_of(first)) return false;
      } else if (!is_gpu(link.far.node) && distance_of(link) < distances[node - gpus_] &&
                 kinds.try_emplace(distance_of(link), link.kind).first->second != link.kind) {
        return false;
      }
    }
  }
  return true;
}

Graph::Distances Graph::distances_to(NodeId gpu, const LinkPredicate& is_withdrawn) const {
  Distances distances(node_count() - gpus_, kUnreachable);
  std::vector<NodeId> frontier{gpu};
  for (std::size_t next = 0; next < frontier.size(); ++next) {
    const NodeId node = frontier[next];
    const int distance = node == gpu ? 0 : distances[node - gpus_];
    for (const Link& link : links_[node]) {
      const NodeId far = link.far.node;
      if (is_gpu(far) || distances[far - gpus_] != kUnreachable ||
          (is_withdrawn && is_withdrawn(link.far))) {
        continue;
      }
      distances[far - gpus_] = static_cast<std::uint16_t>(distance + 1);
      frontier.push_back(far);
    }
  }
  return distances;
}

NextHops Graph::shortest_path_ports(NodeId node, NodeId gpu, const Distances& distances,
                                    const LinkPredicate& is_withdrawn) const {
  NextHops ports;
  for (int port = 0; port < port_count(node); ++port) {
    const NodeId far = links_[node][port].far.node;
    const bool is_nearer =
        is_gpu(far) ? far == gpu : distances[far - gpus_] < distances[node - gpus_];
    if (is_nearer && !(is_withdrawn && is_withdrawn({node, port}))) {
      ports.push_back(static_cast<std::uint16_t>(port));
    }
  }
  return ports;
}

NextHops Graph::next_hops(NodeId node, NodeId gpu, const LinkPredicate& is_withdrawn) const {
  if (!is_withdrawn) return shortest_path_ports(node, gpu, *distances_by_gpu_[gpu], {});
  return shortest_path_ports(node, gpu, distances_to(gpu, is_withdrawn), is_withdrawn);
}

/// The first of the shortest paths stands for them all.
Route Graph::route(NodeId from, NodeId to) const {
  Route route;
  for (PortId port{from, 0};;) {
    route.add(kind_of(port));
    const NodeId node = link(port)->far.node;
    if (node == to) return route;
    const NextHops ports = next_hops(node, to, {});
    route.paths =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(route.paths * ports.size(), UINT32_MAX));
    port = {node, ports.front()};
  }
}

Route Graph::quickest_route(NodeId from, NodeId to) const {
  if (routes_are_alike_) return route(from, to);
  // The nodes reached so far, the farthest from `to` first.
  std::map<std::pair<int, NodeId>, Route, std::greater<>> reached;
  const auto extend = [&](Route route, PortId port) {
    route.add(kind_of(port));
    const NodeId far = link(port)->far.node;
    const int distance = far == to ? 0 : (*distances_by_gpu_[to])[far - gpus_];
    Route& best = reached.try_emplace({distance, far}, route).first->second;
    best.links = std::max(best.links, route.links);
    best.delay = std::min(best.delay, route.delay);
    best.picoseconds_per_byte = std::min(best.picoseconds_per_byte, route.picoseconds_per_byte);
  };
  for (int plane = 0; plane < planes(); ++plane) extend({}, {from, plane});
  while (reached.begin()->first.second != to) {
    const auto farthest = reached.extract(reached.begin());
    const NodeId node = farthest.key().second;
    for (const int port : next_hops(node, to, {})) extend(farthest.mapped(), {node, port});
  }
  return reached.begin()->second;
}

std::string Graph::node_name(NodeId node) const {
  return is_gpu(node) ? fmt::format("gpu{}", node) : fmt::format("switch{}", number_by_node_[node]);
}

std::string Graph::port_name(PortId port) const {
  return fmt::format("{}/{}{}", node_name(port.node), is_gpu(port.node) ? "plane" : "port",
                     port.port);
}

std::vector<PortId> Graph::resolve(std::string_view target) const {
  const std::vector<TargetPart> parts = TargetPart::parse(target);
  const bool names_gpus = parts[0].word() == "gpu";
  if ((!names_gpus && parts[0].word() != "switch") || parts.size() > 2 ||
      (parts.size() == 2 && parts[1].word() != (names_gpus ? "plane" : "port"))) {
    throw InputError(
        "is not a target on a fabric from an ns-3 file; write it like gpu5, gpu5/plane0, switch9 "
        "or switch9/port2");
  }
  std::vector<PortId> ports;
  for (const int number : parts[0].select(names_gpus ? gpus_ : node_count())) {
    const NodeId node = names_gpus ? number : node_by_number_[number];
    if (is_gpu(node) != names_gpus) continue;
    if (parts.size() == 1) {
      add_wired_ports(*this, node, ports);
    } else {
      add_wired_ports(*this, node, 0, parts[1].select(port_count(node)), ports);
    }
  }
  if (ports.empty()) {
    throw InputError(
        "names no switch with a link; switches keep the numbers that the file gives them");
  }
  return ports;
}

std::optional<NodeId> Graph::node_numbered(std::int64_t number) const {
  return number >= 0 && number < node_count() ? std::optional(node_by_number_[number])
                                              : std::nullopt;
}

}  // namespace sennit::fabric
