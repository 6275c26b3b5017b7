#pragma once

#include <limits>
#include <span>
#include <vector>

#include "sim/exec/exact_time.h"
#include "sim/exec/unloaded.h"

namespace sennit::sim {

/// One shift of an all-to-all, which stands for `copies` of about its length.
struct SampledShift {
  int shift;
  int copies;
};

/// Circuits are scheduled pair by pair. And each connection that keeps to a lossy path may lose its
/// last packet, and wait for a timeout.
bool needs_every_pair(const Simulation& simulation);

/// The shifts that stand for a very large wave. It is empty if the wave is taken whole.
std::vector<SampledShift> sample_of(const Simulation& simulation, const collective::Plan& plan,
                                    const collective::Wave& wave);

/// Works out when a collective's messages arrive, if all members start at time 0 and only their
/// own NICs and NVLink ports are ever busy. It keeps to the rules by which RankRunner expands a
/// plan, but takes a ring or a pipeline in closed form, so its cost does not follow the size.
class PlanFollower {
 public:
  enum class Finds : std::uint8_t {
    kEstimate,    // Connections share a port evenly, and keep to the transport's message window.
    kLowerBound,  // Each connection may be the one that its ports serve first.
  };

  struct Member {
    fabric::NodeId gpu = 0;
    ExactTime received{};      // When it has all that the waves so far sent it.
    ExactTime acknowledged{};  // When its sends so far are.
    ExactTime longest_send{};  // The longest that one of them takes alone, until acknowledged.
  };

  struct WaveTimes {
    // The first two count from the collective's start, and cover the earlier waves too.
    ExactTime arrived{};
    ExactTime acknowledged{};
    ExactTime draining{};  // What its busiest port needs for it.
    ExactTime longest_flight{};
  };

  /// `simulation` outlives this.
  PlanFollower(const Simulation& simulation, const Placement& placement,
               const workload::Collective& collective, Finds finds);

  [[nodiscard]] const collective::Plan& plan() const { return plan_; }
  [[nodiscard]] const Member& operator[](int member) const { return members_[member]; }

  /// Follows the whole plan, once, and returns the times of each of its waves.
  std::vector<WaveTimes> follow();

 private:
  class Steps;
  class Overlaps;
  class Laps;
  class Pipelines;

  /// A message from one member to another, with its way to itself.
  struct Hop {
    static constexpr int kNoWindow = std::numeric_limits<int>::max();

    int from;
    int to;
    int sender;  // These two number its ports.
    int receiver;
    ExactTime sending;
    ExactTime receiving;
    ExactTime spacing;  // From one such message leaving to the next on its connection.
    ExactTime turn;     // How long it holds a port before another message may have it.
    ExactTime delivery;
    ExactTime flight;  // From its last byte leaving a busy port.
    ExactTime acknowledgement;
    int window;  // How many like it may be unacknowledged.

    [[nodiscard]] ExactTime round_trip() const { return delivery + acknowledgement; }
    /// Its delivery, from when a busy port is free for it.
    [[nodiscard]] ExactTime last_of_many() const { return std::max(sending, receiving) + flight; }
    /// How long it waits if so many like it were posted at the same time, just before it.
    [[nodiscard]] ExactTime wait_behind(std::int64_t messages) const;
  };

  /// A member's NIC, or its NVLink port.
  struct Port {
    ExactTime sends_until{};
    ExactTime shortest_tail = ExactTime::max();  // From a last byte leaving to its acknowledgement.
    ExactTime receives_until{};
    // The wave at hand keeps it busy for so long.
    ExactTime sending{};
    ExactTime receiving{};
  };

  /// A member's messages to the peer that it last sent to, which leave in order.
  struct Connection {
    int peer = -1;
    ExactTime sends_until{};
    std::size_t messages = 0;
    std::vector<ExactTime> acknowledged;  // The last windowful, as a circular buffer.
  };

  [[nodiscard]] int size() const { return plan_.spec().ranks; }
  [[nodiscard]] bool estimates() const { return finds_ == Finds::kEstimate; }

  Hop hop_of(int from, int to, std::int64_t elements);

  /// Gives both ports the work of some messages, which start no sooner than `start`. A port's
  /// starts must not decrease.
  void occupy(const Hop& hop, double messages, ExactTime start);
  void arrive(const Hop& hop, ExactTime at);

  WaveTimes follow_wave(const collective::Wave& wave);
  /// Follows some waves that go step by step, and then again more closely if their steps overlap.
  void follow_stepwise(std::span<const collective::Wave> waves, std::span<WaveTimes> times);

  void follow_steps(const collective::Wave& wave);
  /// Raises `times` and the members' own. `starts` says when each member begins the first wave.
  void follow_overlaps(std::span<const collective::Wave> waves, std::span<const ExactTime> starts,
                       std::span<WaveTimes> times);
  /// Returns false, having done nothing, if the wave must be followed step by step.
  bool follow_ring(const collective::Wave& wave);
  void follow_pipelines();

  const Simulation& simulation_;
  collective::Plan plan_;
  workload::Skew skew_;
  Finds finds_;
  bool sprays_;
  int window_;
  Duration turn_;  // That of a full packet on each plane.
  std::vector<Member> members_;
  std::vector<Port> ports_;              // Two for each member.
  std::vector<Connection> connections_;  // By member, once a wave has gone step by step.
  WaveTimes times_;
  bool steps_overlap_ = false;  // Whether messages of different steps have shared a port.
};

}  // namespace sennit::sim
