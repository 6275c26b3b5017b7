#include "scenario/read_sites.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/quantity.h"
#include "fabric/headroom.h"
#include "fabric/sites.h"
#include "scenario/readers.h"

namespace sennit::scenario {
namespace {

constexpr std::array kPairKeys = {
    Key{"between", Key::Integer{0, fabric::kMaxSites - 1}, "The numbers of two sites, as `[0, 2]`."}
        .list(),
    Key{"distance", Key::Length{fabric::kMaxFibreMetres}, "The length of their fibre."}.by_default(
        "`sites.distance`"),
    Key{"fibre", Key::Choice{fabric::kFibreNames}, "Its kind."}.by_default("`sites.fibre`"),
};

constexpr std::array kSitesKeys = {
    Key{"count", Key::Integer{1, fabric::kMaxSites, 2},
        "At 1 the fabric is one site, for comparisons."},
    Key{"distance", Key::Length{fabric::kMaxFibreMetres},
        "The fibre's length, which is more than the map's."},
    Key{"fibre", Key::Choice{fabric::kFibreNames, "standard"},
        "Standard fibre takes 5 us a kilometre, and hollow-core 3.3."},
    Key{"pair", table_of(kPairKeys), "Pairs of sites whose route differs from the others'."}.list(),
    Key{"ports", Key::Integer{1, fabric::kMaxLongHaulPorts, 1},
        "The long-haul links between each two sites."},
    Key{"port_rate", Key::Rate{800_Gbps}, "The rate of one of those links."},
    Key{"routers", Key::Integer{1, fabric::kMaxPorts}, "The border routers in each site."}
        .or_word("auto")
        .by_default("one for 64 ports"),
    Key{"trunk_rate", Key::Rate{},
        "The links from the top tier to the routers. They are fast by default, so that the queue "
        "forms in a router's deep buffer."}
        .or_word("auto")
        .by_default("8 times the long-haul rate in all, or what the top tier can offer"),
    Key{"buffer", Key::Size{0, kMaxBuffer},
        "The buffer of one long-haul port, each way. Classes get equal parts."}
        .or_word("auto")
        .by_default("2.5 round trips a class"),
    Key{"headroom", Key::Size{0, kMaxBuffer}, "The part of a lossless class's buffer above XOFF."}
        .or_word("auto")
        .by_default("one round trip, or what the buffer has")
        .packets_only(),
    Key{"ecn_min_rtts", Key::Number{0, 1000},
        "Where marking begins, in round trips of the port's own link. The default shrinks to fit a "
        "shallow buffer."}
        .or_word("auto")
        .by_default("0.2, or 0.75 under a lossless transport")
        .packets_only(),
    Key{"ecn_max_rtts", Key::Number{0, 1000},
        "Beyond this many round trips of queue, every packet is marked."}
        .or_word("auto")
        .by_default("0.8, or 1.5 under a lossless transport")
        .packets_only(),
    Key{"ecn_probability", Key::Number{0, 1, 1}, "The chance of a mark at `ecn_max_rtts`."}
        .packets_only(),
    Key{"near_source", Key::Flag{false},
        "A border router tells senders of congestion itself, without waiting for the far site."}
        .only(Key::Engines::kPacketIfOn),
};

/// The default buffer, in round trips of the link. HPE ran this on real links of 50 to 500 km.
constexpr double kDefaultBufferRtts = 2.5;

/// A router measures a port's load over at least this many packets.
constexpr int kMinMeteredPackets = 32;

fabric::Fibre read_fibre(Section& section, std::optional<std::string_view> fallback = {}) {
  return static_cast<fabric::Fibre>(section.choice("fibre", fallback));
}

std::pair<int, int> read_ends(Section& pair, int count) {
  if (!pair.has("between")) pair.refuse("between", "is missing; add between = [0, 1]");
  const std::vector<int> ends = pair.integers("between", {.max = count - 1});
  if (ends.size() != 2 || ends[0] == ends[1]) {
    pair.refuse("between", "does not name two sites; write their numbers, as [0, 1]");
  }
  return {ends[0], ends[1]};
}

std::vector<fabric::FibreRoute> read_routes(Section& section, int count) {
  std::vector<Section> pairs = section.tables("pair");
  const fabric::Fibre fibre = read_fibre(section);
  std::optional<double> metres;
  if (section.has("distance") || std::ssize(pairs) < count * (count - 1) / 2) {
    metres = section.metres("distance");
  }
  std::vector<fabric::FibreRoute> routes(count * count, {metres.value_or(0), fibre});
  std::set<std::pair<int, int>> stated;
  for (Section& pair : pairs) {
    const auto [one, other] = read_ends(pair, count);
    if (!stated.insert(std::minmax(one, other)).second) {
      pair.refuse("between", "is an earlier pair's too; state each pair once");
    }
    routes[one * count + other] = routes[other * count + one] = {pair.metres("distance", metres),
                                                                 read_fibre(pair, name(fibre))};
  }
  return routes;
}

class BorderReader {
 public:
  BorderReader(Section& root, const TransportTraits& traits, sim::Simulation& simulation)
      : section_(root.table("sites")),
        traits_(traits),
        topology_(*simulation.topology),
        config_(simulation.switches) {}

  void read() && {
    const std::vector<fabric::LinkKind>& kinds = topology_.link_kinds();
    for (int kind = 0; kind < std::ssize(kinds); ++kind) {
      if (kinds[kind].between_sites) config_.long_haul[kind] = read_port(kinds[kind]);
    }
    section_.warn_of_unread({"headroom"}, "is not applied: no class is lossless");
    section_.warn_of_unread({"ecn_min_rtts", "ecn_max_rtts", "ecn_probability"},
                            "is not applied: cc is \"none\"");
    if (shortfall_ > 0) {
      section_.warn(section_.has("headroom") ? "headroom" : "buffer",
                    fmt::format("leaves less than the {} of headroom that a long-haul port needs "
                                "for its round trip, so lossless classes may drop packets",
                                format_bytes(shortfall_)));
    }
    if (never_marks_) {
      section_.warn("ecn_min_rtts",
                    "is more than a long-haul port can queue, so it marks nothing; lower it, or "
                    "raise sites.buffer");
    }
    if (!section_.flag("near_source")) return;
    if (!traits_.heeds_notices) {
      section_.refuse("near_source",
                      "needs a controller that heeds it; set transport.cc to \"nscc\" or a DCQCN");
    }
    const auto& sites = dynamic_cast<const fabric::Sites&>(topology_);
    config_.notification_interval =
        std::max(serialization_time(traits_.bdp, topology_.kind_of({0, 0}).rate),
                 serialization_time(kMinMeteredPackets * traits_.full_packet, sites.port_rate()));
  }

 private:
  fabric::LongHaulPort read_port(const fabric::LinkKind& link) {
    const Duration round_trip = 2 * (link.delay + link.switch_delay);
    // Over a short link the round trip is mostly inside the sites, so that sets a floor on the BDP.
    const auto bdp = std::max(
        static_cast<double>(bytes_in(round_trip, link.rate)),
        2.0 * static_cast<double>(traits_.bdp) * (link.rate / topology_.kind_of({0, 0}).rate));
    const Bytes needed = fabric::simulated_headroom(link.rate, round_trip, traits_.full_packet);
    const Bytes min_queue = 4 * traits_.full_packet;
    const auto classes = std::ssize(config_.classes);

    fabric::LongHaulPort port;
    port.buffer = section_.is_auto("buffer")
                      ? std::clamp(static_cast<Bytes>(kDefaultBufferRtts * bdp), needed + min_queue,
                                   std::max(needed + min_queue, kMaxBuffer))
                      : section_.size("buffer", {.min = min_queue * classes}) / classes;
    if (config_.lossless_classes() > 0) {
      const Bytes max_headroom = port.buffer - min_queue;
      port.headroom =
          section_.is_auto("headroom") ? std::min(needed, max_headroom) : section_.size("headroom");
      if (port.headroom > max_headroom) {
        section_.refuse("headroom", fmt::format("leaves no room below XOFF; write \"{}\" or less, "
                                                "or raise sites.buffer",
                                                exact_bytes(max_headroom)));
      }
      if (port.headroom < needed) shortfall_ = std::max(shortfall_, needed);
    }
    port.marking = read_marking(bdp, static_cast<double>(port.buffer));
    // A lossless queue may borrow the buffers of the router's other ports.
    never_marks_ |= config_.lossless_classes() == 0 && port.marking.min >= port.buffer &&
                    port.marking.min != kMaxBuffer;
    return port;
  }

  fabric::Marking read_marking(double bdp, double buffer) {
    if (traits_.marking && traits_.marking->min == kMaxBuffer) return *traits_.marking;
    // The default ECN thresholds shrink to fit a buffer that is too shallow for them.
    const transport::TransportType::Switches& ramp = traits_.defaults;
    const double fit = std::min(buffer / bdp / ramp.border_buffer_rtts, 1.0);
    const auto stated = [&](std::string_view key, std::optional<double> limit) {
      return section_.is_auto(key) ? std::nullopt
                                   : std::optional(section_.number(key, {.max = limit}));
    };
    const std::optional<double> max = stated("ecn_max_rtts", std::nullopt);
    const double min = stated("ecn_min_rtts", max)
                           .value_or(std::min(ramp.border_ecn_min_rtts * fit,
                                              max.value_or(ramp.border_ecn_min_rtts)));
    return {std::llround(min * bdp),
            std::llround(max.value_or(std::max(ramp.border_ecn_max_rtts * fit, min)) * bdp),
            section_.number("ecn_probability")};
  }

  Section& section_;
  const TransportTraits& traits_;
  const fabric::Topology& topology_;
  fabric::SwitchConfig& config_;
  Bytes shortfall_ = 0;  // The most headroom that a port needs and lacks.
  bool never_marks_ = false;
};

}  // namespace

Keys sites_keys() { return kSitesKeys; }

int read_site_count(Section& root) {
  if (!root.has("sites")) return 1;
  return root.table("sites").integer("count");
}

std::shared_ptr<const fabric::Topology> read_sites(Section& root, fabric::ClosShape site) {
  const int count = read_site_count(root);
  if (count == 1) return std::make_shared<fabric::Clos>(std::move(site));
  Section& section = root.table("sites");
  fabric::SitesDesign design{.count = count,
                             .ports = section.integer("ports"),
                             .port_rate = section.rate("port_rate"),
                             .routes = read_routes(section, count)};
  if (!section.is_auto("routers")) {
    design.routers = section.integer("routers");
  }
  if (!section.is_auto("trunk_rate")) design.trunk_rate = section.rate("trunk_rate");
  try {
    return std::make_shared<fabric::Sites>(std::move(site), std::move(design));
  } catch (const fabric::DesignError& error) {
    section.refuse(error.field(), error.what());
  }
}

void read_borders(Section& root, const TransportTraits& traits, sim::Simulation& simulation) {
  if (simulation.topology->site_count() > 1) {
    BorderReader(root, traits, simulation).read();
  } else if (root.has("sites")) {
    root.table("sites").warn("count", "is one site, so no other key there applies");
  }
}

}  // namespace sennit::scenario
