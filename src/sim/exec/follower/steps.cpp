// Follows a wave message by message. A member starts a step's sends once its receives of all
// earlier steps are complete.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <span>
#include <utility>

#include "sim/exec/follower/plan_follower.h"

namespace sennit::sim {
namespace {

/// About how many standard deviations the largest of so many normal variables lies above their
/// mean, by the Gumbel limit.
double expected_maximum(double count) {
  const double root = std::sqrt(2 * std::log(count));
  return root -
         (std::log(4 * std::numbers::pi * std::log(count)) / 2 - std::numbers::egamma) / root;
}

}  // namespace

class PlanFollower::Steps {
 public:
  explicit Steps(PlanFollower& follower) : follower_(follower), queues_(follower.ports_.size()) {
    if (follower.estimates() && follower.sprays_ && planes() > 1) scatters_.resize(queues_.size());
    follower.connections_.resize(follower.size());
    ready_.reserve(follower.size());
    for (const Member& member : follower.members_) ready_.push_back(member.received);
  }

  void take_at_once(const collective::Wave& wave) {
    for (int member = 0; member < follower_.size(); ++member) {
      follower_.plan_.fill_wave(member, wave, step_);
      add_sends(member, 1);
      send();
    }
    end_step();
  }

  void take_in_turn(collective::StepRange steps) {
    // A chain has as many steps as members, but a member may take part in few of them.
    const collective::Plan& plan = follower_.plan_;
    std::vector<std::vector<int>> entering(steps.end - steps.begin);
    std::vector<int> ends(follower_.size());
    for (int member = 0; member < follower_.size(); ++member) {
      const collective::StepRange own = plan.steps(member);
      const int first = std::max(own.begin, steps.begin);
      ends[member] = std::min(own.end, steps.end);
      if (first < ends[member]) entering[first - steps.begin].push_back(member);
    }
    std::vector<int> active;
    for (int step = steps.begin; step < steps.end; ++step) {
      const std::vector<int>& more = entering[step - steps.begin];
      active.insert(active.end(), more.begin(), more.end());
      for (const int member : active) {
        plan.fill_step(member, step, step_);
        add_sends(member, 1);
        if (follower_.estimates()) queue_between_sites();
        send();
      }
      end_step();
      std::erase_if(active, [&](int member) { return ends[member] == step + 1; });
    }
  }

  void take_shifts_at_once(std::span<const SampledShift> sample) {
    for (int member = 0; member < follower_.size(); ++member) {
      for (const auto [shift, copies] : sample) {
        follower_.plan_.fill_shift(member, shift, step_);
        add_sends(member, copies);
      }
      send();
    }
    end_step();
  }

  void take_shifts_in_turn(std::span<const SampledShift> sample) {
    for (const auto [shift, copies] : sample) {
      for (int member = 0; member < follower_.size(); ++member) {
        follower_.plan_.fill_shift(member, shift, step_);
        add_sends(member, copies);
        for (Send& each : sends_) each.hop.delivery *= copies;
        send();
      }
      end_step();
    }
  }

 private:
  struct Send {
    Hop hop;
    double copies;

    [[nodiscard]] ExactTime sending() const { return copies * hop.sending; }
  };

  /// Messages that begin to reach a port at one time.
  struct Batch {
    ExactTime start;
    ExactTime receiving;
    ExactTime acknowledgement;
  };

  /// A message's packets seldom divide evenly among a NIC's planes, and each sender picks for
  /// itself which get one more. So a receiver's planes have uneven loads, as balls in bins do.
  struct Scatter {
    double senders = 0;
    double variance = 0;  // Of one plane's load, in square picoseconds.
    ExactTime worst{};    // How far above the mean a plane is that all the senders picked.
  };

  /// A member's messages to the peer in another site that it last sent to.
  struct Crossing {
    int peer = -1;
    ExactTime busy_until{};
  };

  [[nodiscard]] int planes() const { return follower_.simulation_.topology->planes(); }

  void add_scatter(const Send& send) {
    const Hop& hop = send.hop;
    if (scatters_.empty() || hop.receiver % 2 == 1 || hop.receiving == 0s) return;
    const ExactTime packet = std::min(hop.turn, hop.receiving * planes());
    const double rounds = hop.receiving / packet;
    const double chance = rounds - std::floor(rounds);
    Scatter& scatter = scatters_[hop.receiver];
    scatter.senders += send.copies;
    scatter.variance += send.copies * chance * (1 - chance) * packet.count() * packet.count();
    scatter.worst += send.copies * (std::ceil(rounds) - rounds) * packet;
  }

  /// How much later than the mean a port's last plane is done, if it is the step's unluckiest.
  ExactTime take_scatter(int port, double deviations) {
    if (scatters_.empty()) return {};
    const auto [senders, variance, worst] = std::exchange(scatters_[port], {});
    if (senders < 2) return {};
    return std::min(ExactTime(deviations * std::sqrt(variance)), worst);
  }

  void add_sends(int member, int copies) {
    for (const collective::Transfer& each : step_.sends) {
      sends_.push_back(
          {follower_.hop_of(member, each.peer, each.count), static_cast<double>(copies)});
    }
  }

  /// Links between sites may be slower than a NIC. The max-min rate allows for that only on
  /// average, but a chain's crossing hop may have all its work early, and the later hops then wait
  /// for it.
  void queue_between_sites() {
    const Simulation& simulation = follower_.simulation_;
    const fabric::Topology& topology = *simulation.topology;
    if (topology.site_count() == 1) return;
    crossings_.resize(follower_.size());
    for (Send& each : sends_) {
      Hop& hop = each.hop;
      const fabric::NodeId from = follower_.members_[hop.from].gpu;
      const double slowdown = topology.nic_rate(from) / topology.rate_between_sites();
      if (slowdown <= 1 ||
          topology.site_of(from) == topology.site_of(follower_.members_[hop.to].gpu))
        continue;
      auto& [peer, busy_until] = crossings_[hop.from];
      if (std::exchange(peer, hop.to) != hop.to) busy_until = {};
      busy_until = std::max(busy_until, ready_[hop.from]) + hop.sending * slowdown;
      raise_to(hop.delivery, busy_until + hop.flight - ready_[hop.from]);
    }
  }

  /// Sends one member's messages of a step. Under processor sharing the shortest leaves first,
  /// when each of the others has sent as much.
  void send() {
    if (follower_.estimates()) std::ranges::sort(sends_, {}, &Send::sending);
    std::array<double, 2> sharers{};
    for (const Send& each : sends_) ++sharers[each.hop.sender % 2];
    std::array<std::optional<ExactTime>, 2> begins;
    for (const Send& each : sends_) {
      const Hop& hop = each.hop;
      Port& port = follower_.ports_[hop.sender];
      Connection& connection = follower_.connections_[hop.from];
      const bool is_new_peer = connection.peer != hop.to;
      const ExactTime start = start_on(connection, hop);
      std::optional<ExactTime>& begin = begins[hop.sender % 2];
      if (!begin) begin = std::max(start, port.sends_until);
      follower_.steps_overlap_ |= is_new_peer && *begin > start + follower_.turn_;
      follower_.occupy(hop, each.copies, start);
      connection.sends_until = std::max(connection.sends_until, start) + each.sending();
      const ExactTime left = follower_.estimates()
                                 ? port.sends_until + --sharers[hop.sender % 2] * each.sending()
                                 : connection.sends_until;
      const ExactTime arrival = std::max(start + hop.delivery, left + hop.flight);
      follower_.arrive(hop, arrival);
      note_acknowledgement(connection, hop, arrival + hop.acknowledgement);
      if (is_new_peer) add_scatter(each);
      enqueue(hop.receiver, {(follower_.estimates() ? *begin : start) + hop.flight,
                             each.copies * hop.receiving, hop.acknowledgement});
    }
    sends_.clear();
  }

  /// When a message may start, which a full window puts off.
  ExactTime start_on(Connection& connection, const Hop& hop) const {
    if (std::exchange(connection.peer, hop.to) != hop.to) {
      connection.sends_until = {};
      connection.messages = 0;
      connection.acknowledged.clear();
    }
    if (std::ssize(connection.acknowledged) < hop.window) return ready_[hop.from];
    return std::max(ready_[hop.from],
                    connection.acknowledged[connection.messages % connection.acknowledged.size()]);
  }

  static void note_acknowledgement(Connection& connection, const Hop& hop, ExactTime at) {
    if (hop.window == Hop::kNoWindow) return;
    if (std::ssize(connection.acknowledged) < hop.window) connection.acknowledged.emplace_back();
    connection.acknowledged[connection.messages++ % connection.acknowledged.size()] = at;
  }

  /// A port of a large all-to-all has thousands of messages, from a few distances. Past a few
  /// batches, a message joins the nearest, and the two count from the earlier start.
  void enqueue(int port, const Batch& batch) {
    constexpr std::size_t kMaxBatches = 8;
    std::vector<Batch>& queue = queues_[port];
    const auto nearest = std::ranges::min_element(
        queue, {}, [&](const Batch& old) { return abs(old.start - batch.start); });
    if (queue.empty()) reached_.push_back(port);
    if (queue.empty() || (nearest->start != batch.start && queue.size() < kMaxBatches)) {
      return queue.push_back(batch);
    }
    *nearest = {std::min(nearest->start, batch.start), nearest->receiving + batch.receiving,
                std::max(nearest->acknowledgement, batch.acknowledgement)};
  }

  /// Each port takes in its messages one after another.
  void end_step() {
    const double deviations =
        expected_maximum(std::max(2.0, static_cast<double>(reached_.size()) * planes()));
    for (const int port : reached_) {
      std::vector<Batch>& queue = queues_[port];
      std::ranges::sort(queue, {}, &Batch::start);
      Port& state = follower_.ports_[port];
      const ExactTime scatter = take_scatter(port, deviations);
      ExactTime busy_until{};
      for (const auto& [start, receiving, acknowledgement] : queue) {
        // A message that comes within a packet of an earlier step's end only waits for it.
        const bool overlaps = state.receives_until > start + follower_.turn_;
        follower_.steps_overlap_ |= overlaps;
        if (follower_.estimates() && !overlaps) raise_to(busy_until, state.receives_until);
        busy_until = std::max(busy_until, start) + receiving;
        raise_to(follower_.times_.acknowledged, busy_until + scatter + acknowledgement);
      }
      queue.clear();
      raise_to(state.receives_until, busy_until);
      ExactTime& received = follower_.members_[port / 2].received;
      raise_to(received, busy_until + scatter);
      ready_[port / 2] = received;
    }
    reached_.clear();
  }

  PlanFollower& follower_;
  std::vector<ExactTime> ready_;            // When each member may start the step at hand.
  std::vector<std::vector<Batch>> queues_;  // By port.
  std::vector<int> reached_;                // The ports whose queues hold anything.
  std::vector<Scatter> scatters_;           // By port. It is empty unless planes are sprayed.
  std::vector<Crossing> crossings_;         // By member.
  std::vector<Send> sends_;
  collective::Step step_;
};

void PlanFollower::follow_steps(const collective::Wave& wave) {
  Steps steps(*this);
  const std::vector<SampledShift> sample = sample_of(simulation_, plan_, wave);
  if (sample.empty()) {
    wave.depth == 1 ? steps.take_at_once(wave) : steps.take_in_turn(wave.steps);
  } else if (wave.depth > 1 && estimates()) {
    steps.take_shifts_in_turn(sample);
  } else {
    // A sampled shift may go further than those that it stands for, so a bound cannot chain them.
    steps.take_shifts_at_once(sample);
  }
}

}  // namespace sennit::sim
