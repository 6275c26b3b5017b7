#pragma once

#include <map>
#include <vector>

#include "sim/result.h"
#include "sim/simulation.h"

namespace sennit::sim::flow {

/// A pair of GPUs, and how long it needs one circuit for.
struct CircuitDemand {
  fabric::NodeId from;
  fabric::NodeId to;
  Duration time;

  auto operator<=>(const CircuitDemand&) const = default;
};

/// The spells in which one pair has a circuit, on whichever switches.
struct Service {
  std::vector<std::pair<Instant, Instant>> spells;

  [[nodiscard]] Duration given_by(Instant then) const;
  /// When the spells add up to that much, or kNever if they never do.
  [[nodiscard]] Instant when_given(Duration amount) const;
};

struct LiveSwitch {
  int index;
  Instant dies_at;
};

/// Parallel circuit switches, which remember how they are set.
class CircuitSwitches {
 public:
  explicit CircuitSwitches(const Simulation& simulation);

  /// Schedules `demands`, which ascend and name each pair once, on the `live` switches. Returns
  /// each one's service, which falls short where a switch dies meanwhile.
  std::vector<Service> begin(Instant now, const std::vector<CircuitDemand>& demands,
                             const std::vector<LiveSwitch>& live);

  /// Ends the round. Slots that have not begun never do.
  void end(Instant now);

  [[nodiscard]] const CircuitUse& use() const { return use_; }

 private:
  struct Slot {
    Duration duration;
    std::vector<std::uint32_t> pairs;  // Indices of demands.
  };
  using Schedule = std::vector<std::vector<Slot>>;  // By switch.

  /// One switch's circuits.
  struct Setting {
    std::vector<int> outputs;
    std::vector<int> inputs;

    [[nodiscard]] bool joins(const CircuitDemand& pair) const {
      return outputs[pair.from] == static_cast<int>(pair.to);
    }
    /// Breaks only the circuits that are in its way.
    void join(const CircuitDemand& pair);
  };

  const Schedule& schedule_for(const std::vector<CircuitDemand>& demands, int switches);

  const Circuits& circuits_;
  std::vector<Setting> settings_;
  std::map<std::pair<int, std::vector<CircuitDemand>>, Schedule> schedules_;
  std::size_t remembered_ = 0;  // Demands, in all those.
  CircuitUse use_;
  // These members describe the round under way.
  std::vector<CircuitDemand> demands_;
  std::vector<std::pair<CircuitSlot, const Slot*>> round_;
};

}  // namespace sennit::sim::flow
