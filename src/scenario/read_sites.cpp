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

constexpr auto kSitesKeys =
    words({"count", "distance", "fibre", "pair", "ports", "port_rate", "routers", "trunk_rate",
           "buffer", "headroom", "ecn_min_rtts", "ecn_max_rtts", "ecn_probability", "near_source"});
constexpr auto kPairKeys = words({"between", "distance", "fibre"});

/// In a link's round trips. RoCE's and the buffer are what HPE ran on real links of 50 to 500 km,
/// and MRC's are Ultra Ethernet's.
constexpr double kUsualBufferRtts = 2.5;
constexpr Bounds<double> kRoceRamp{0.75, 1.5};
constexpr Bounds<double> kMrcRamp{0.2, 0.8};

/// A router measures a port's load over at least this many packets.
constexpr int kMinMeteredPackets = 32;

fabric::Fibre read_fibre(Section& section, fabric::Fibre usual) {
  return static_cast<fabric::Fibre>(section.choice("fibre", fabric::kFibreNames, name(usual)));
}

std::pair<int, int> read_ends(Section& pair, int count) {
  if (!pair.has("between")) pair.refuse("between", "is missing; add between = [0, 1]");
  const std::vector<double> ends = pair.numbers("between", {0, count - 1.0});
  if (ends.size() != 2 || ends[0] == ends[1] ||
      std::ranges::any_of(ends, [](double end) { return end != std::floor(end); })) {
    pair.refuse("between", "does not name two sites; write their numbers, as [0, 1]");
  }
  return {static_cast<int>(ends[0]), static_cast<int>(ends[1])};
}

std::vector<fabric::FibreRoute> read_routes(Section& section, int count) {
  std::vector<Section> pairs = section.sections("pair", kPairKeys);
  const fabric::Fibre fibre = read_fibre(section, fabric::Fibre::kStandard);
  std::optional<double> metres;
  if (section.has("distance") || std::ssize(pairs) < count * (count - 1) / 2) {
    metres = section.metres("distance", fabric::kLongestFibreMetres);
  }
  std::vector<fabric::FibreRoute> routes(count * count, {metres.value_or(0), fibre});
  std::set<std::pair<int, int>> stated;
  for (Section& pair : pairs) {
    const auto [one, other] = read_ends(pair, count);
    if (!stated.insert(std::minmax(one, other)).second) {
      pair.refuse("between", "is an earlier pair's too; state each pair once");
    }
    routes[one * count + other] = routes[other * count + one] = {
        pair.metres("distance", fabric::kLongestFibreMetres, metres), read_fibre(pair, fibre)};
  }
  return routes;
}

class BorderReader {
 public:
  BorderReader(Section& root, const SwitchHabits& habits, sim::Simulation& simulation)
      : section_(root.section("sites", kSitesKeys)),
        habits_(habits),
        topology_(*simulation.topology),
        config_(simulation.switches) {}

  void read() && {
    const std::vector<fabric::LinkKind>& kinds = topology_.link_kinds();
    for (int kind = 0; kind < std::ssize(kinds); ++kind) {
      if (kinds[kind].between_sites) config_.long_haul[kind] = read_port(kinds[kind]);
    }
    section_.warn_of_unread(words({"headroom"}), "is not applied: no class is lossless");
    section_.warn_of_unread(words({"ecn_min_rtts", "ecn_max_rtts", "ecn_probability"}),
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
    if (!section_.flag("near_source", false)) return;
    if (!habits_.heeds_notices) {
      section_.refuse("near_source",
                      "needs a controller that heeds it; set transport.cc to \"nscc\" or a DCQCN");
    }
    const auto& sites = dynamic_cast<const fabric::Sites&>(topology_);
    config_.notice_interval =
        std::max(serialization_time(habits_.bdp, topology_.kind_of({0, 0}).rate),
                 serialization_time(kMinMeteredPackets * habits_.full_packet, sites.port_rate()));
  }

 private:
  fabric::LongHaulPort read_port(const fabric::LinkKind& link) {
    const Duration round_trip = 2 * (link.delay + link.switch_delay);
    // Over a short link, it is the sites' own switches that make up the round trip.
    const auto bdp = std::max(
        static_cast<double>(bytes_in(round_trip, link.rate)),
        2.0 * static_cast<double>(habits_.bdp) * (link.rate / topology_.kind_of({0, 0}).rate));
    const Bytes needed = fabric::simulated_headroom(link.rate, round_trip, habits_.full_packet);
    const Bytes least = 4 * habits_.full_packet;
    const auto classes = std::ssize(config_.classes);

    fabric::LongHaulPort port;
    port.buffer = section_.is_auto("buffer")
                      ? std::clamp(static_cast<Bytes>(kUsualBufferRtts * bdp), needed + least,
                                   std::max(needed + least, kLargestBuffer))
                      : section_.size("buffer", {least * classes, kLargestBuffer}) / classes;
    if (config_.lossless_classes() > 0) {
      const Bytes most = port.buffer - least;
      port.headroom = section_.is_auto("headroom") ? std::min(needed, most)
                                                   : section_.size("headroom", {0, kLargestBuffer});
      if (port.headroom > most) {
        section_.refuse("headroom", fmt::format("leaves no room below XOFF; write \"{}\" or less, "
                                                "or raise sites.buffer",
                                                exact_bytes(most)));
      }
      if (port.headroom < needed) shortfall_ = std::max(shortfall_, needed);
    }
    port.marking = read_marking(bdp, static_cast<double>(port.buffer));
    // A lossless queue may borrow the buffers of the router's other ports.
    never_marks_ |= config_.lossless_classes() == 0 && port.marking.min >= port.buffer &&
                    port.marking.min != kLargestBuffer;
    return port;
  }

  fabric::Marking read_marking(double bdp, double buffer) {
    if (habits_.marking && habits_.marking->min == kLargestBuffer) return *habits_.marking;
    // The usual ramp shrinks with a buffer that is too shallow for it.
    const Bounds<double> ramp = habits_.is_roce ? kRoceRamp : kMrcRamp;
    const double fit = std::min(buffer / bdp / (habits_.is_roce ? kUsualBufferRtts : 1), 1.0);
    const auto stated = [&](std::string_view key, double most) {
      return section_.is_auto(key) ? std::nullopt : std::optional(section_.number(key, {0, most}));
    };
    const std::optional<double> max = stated("ecn_max_rtts", 1000);
    const double min = stated("ecn_min_rtts", max.value_or(1000))
                           .value_or(std::min(ramp.least * fit, max.value_or(1000)));
    return {std::llround(min * bdp),
            std::llround(max.value_or(std::max(ramp.most * fit, min)) * bdp),
            section_.number("ecn_probability", {0, 1}, 1)};
  }

  Section section_;
  const SwitchHabits& habits_;
  const fabric::Topology& topology_;
  fabric::SwitchConfig& config_;
  Bytes shortfall_ = 0;  // The most headroom that a port needs and lacks.
  bool never_marks_ = false;
};

}  // namespace

int read_site_count(Section& root) {
  if (!root.has("sites")) return 1;
  return root.section("sites", kSitesKeys).integer("count", {1, fabric::kMaxSites}, 2);
}

std::shared_ptr<const fabric::Topology> read_sites(Section& root, fabric::ClosShape site) {
  const int count = read_site_count(root);
  if (count == 1) return std::make_shared<fabric::Clos>(std::move(site));
  Section section = root.section("sites", kSitesKeys);
  fabric::SitesDesign design{.count = count,
                             .ports = section.integer("ports", {1, fabric::kMaxLongHaulPorts}, 1),
                             .port_rate = section.rate("port_rate", 800_Gbps),
                             .routes = read_routes(section, count)};
  if (!section.is_auto("routers")) {
    design.routers = section.integer("routers", {1, fabric::kMaxPorts});
  }
  if (!section.is_auto("trunk_rate")) design.trunk_rate = section.rate("trunk_rate");
  try {
    return std::make_shared<fabric::Sites>(std::move(site), std::move(design));
  } catch (const fabric::DesignError& error) {
    section.refuse(error.field(), error.what());
  }
}

void read_borders(Section& root, const SwitchHabits& habits, sim::Simulation& simulation) {
  if (simulation.topology->site_count() > 1) {
    BorderReader(root, habits, simulation).read();
  } else if (root.has("sites")) {
    root.section("sites", kSitesKeys).warn("count", "is one site, so no other key there applies");
  }
}

}  // namespace sennit::scenario
