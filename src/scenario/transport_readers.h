#pragma once

#include <functional>

#include "scenario/readers.h"
#include "sim/exec/unloaded.h"

// The reader of each transport, and what they share.
namespace sennit::scenario {

/// `section` is [transport]. Each reads the switches too, since its timers follow their queues.
void read_mrc(Section& root, Section& section, sim::Simulation& simulation);
void read_roce(Section& root, Section& section, sim::Simulation& simulation);

inline constexpr auto kMrcControllers = words({"nscc", "none", "delay"});
inline constexpr auto kRoceControllers = words({"dcqcn", "dcqcn-paper", "dcqcn-hpcc", "none"});

/// What both transports need to know of a path.
struct Span {
  Span(const fabric::Topology& topology, const fabric::Route& path,
       const transport::PacketSizes& sizes)
      : route(path),
        port(topology.kind_of({0, 0}).rate),
        base_rtt(sim::unloaded_round_trip(route, sizes)) {}

  fabric::Route route;
  Bandwidth port;
  Duration base_rtt;
};

/// A setting whose default depends on the round trip. With several sites that default differs
/// from connection to connection, and so stays "auto"; what is stated holds for all of them.
class PerPath {
 public:
  PerPath(Section& section, const fabric::Topology& topology)
      : section_(section), has_sites_(topology.site_count() > 1) {}

  Duration duration(std::string_view key, Duration least, Duration usual) {
    return is_left_open(key) ? usual : section_.duration(key, {.min = least, .fallback = usual});
  }
  int integer(std::string_view key, int usual) {
    return is_left_open(key) ? usual : section_.integer(key, {.fallback = usual});
  }
  double number(std::string_view key, double usual) {
    return is_left_open(key) ? usual : section_.number(key, {.fallback = usual});
  }
  Bandwidth rate(std::string_view key, Bandwidth usual) {
    return is_left_open(key) ? usual : section_.rate(key, usual);
  }
  bool is_left_open(std::string_view key) { return has_sites_ && section_.is_auto(key); }

 private:
  Section& section_;
  bool has_sites_;
};

/// The way from one site to another.
struct Crossing {
  Span span;
  Duration longest_queue;  // At the border.
  Duration marking_queue;  // From which it marks every packet.
  bool has_one_queue;      // So that it reorders nothing.
};

/// Fills in Simulation::long_haul, with what `fit` makes of each crossing.
void fit_to_sites(sim::Simulation& simulation,
                  const std::function<sim::LongHaulTransport(const Crossing&)>& fit);

/// The least time between two cuts for a border router's notices.
Duration notice_gap(const fabric::SwitchConfig& switches);

transport::PacketSizes read_sizes(Section& section, const transport::PacketSizes& usual);

/// The first of `own` is the default, and stands in for one that only the other transport has.
std::size_t read_controller(Section& section, std::span<const std::string_view> own,
                            std::span<const std::string_view> others);

/// The longest that a packet waits in queues on its way, as long as ports keep moving.
Duration worst_queueing(const fabric::SwitchConfig& switches, const Span& span);

}  // namespace sennit::scenario
