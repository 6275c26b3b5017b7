#include "sim/analysis/collective_bound.h"

#include <algorithm>

#include "sim/exec/unloaded.h"

namespace sennit::sim {
namespace {

/// A wave with more steps than this, summed over its members, is bounded by its flows alone.
constexpr std::int64_t kMaxStepsFollowed = 1 << 22;

void raise(ExactTime& bound, ExactTime least) { bound = std::max(bound, least); }

/// Segments cut a flow into more messages, but the last of them takes the way of an uncut one.
collective::Plan unsegmented(collective::Spec spec) {
  spec.segments = 1;
  return collective::Plan(spec);
}

/// Follows a collective wave by wave, with all members there at time 0. It rests on a plan's one
/// rule: a member starts a step's sends once its receives of all earlier steps are complete.
class WaveFollower {
 public:
  WaveFollower(const Simulation& simulation, const Placement& placement,
               const workload::Collective& collective)
      : simulation_(simulation),
        placement_(placement),
        collective_(collective),
        members_(collective.group.size) {
    for (int member = 0; member < size(); ++member) {
      members_[member].gpu = placement.gpu_of(collective.group.rank_of(member));
    }
  }

  std::vector<CollectiveBound::Member> follow(std::span<const PlacedWave> placed_waves) && {
    if (!placed_waves.empty()) last_acknowledgement_ = placed_waves.back().acknowledgement;
    const std::vector<collective::Wave> waves = collective::Plan(collective_.spec).waves();
    for (const PlacedWave& placed : placed_waves) follow(waves[placed.index], placed);

    const ExactTime whole = whole_ + last_acknowledgement_;
    std::vector<CollectiveBound::Member> bounds;
    bounds.reserve(members_.size());
    for (const State& member : members_) {
      const ExactTime together = std::max({member.received, member.acknowledged, member.nic.end()});
      const ExactTime alone = std::max(member.longest_send, member.all_sends.end());
      bounds.push_back({.after_opening = round_down(std::min(together, whole)),
                        .after_joining = round_down(std::min(alone, whole)),
                        .sends = member.all_sends,
                        .receives = member.all_receives});
    }
    return bounds;
  }

 private:
  struct State {
    fabric::NodeId gpu = 0;
    ExactTime wave_start{};    // When it has all that earlier waves sent it.
    ExactTime received{};      // The same, with this wave so far.
    ExactTime acknowledged{};  // When its sends so far are.
    ExactTime longest_send{};
    NicBound nic;  // This bound starts each send at its wave's start.
    NicBound all_sends;
    NicBound all_receives;
  };

  /// What one wave asks of one member's NIC.
  struct WaveLoad {
    ExactTime sending{};
    NicBound receiving;
    ExactTime first_sender = ExactTime::max();  // The earliest start of those that send to it.
  };

  [[nodiscard]] int size() const { return collective_.group.size; }

  [[nodiscard]] int member_at(fabric::NodeId gpu) const {
    return collective_.group.member_of(*placement_.rank_of(gpu));
  }

  [[nodiscard]] Unloaded cost_of(int from, int to, Bytes size) const {
    return unloaded(simulation_, members_[from].gpu, members_[to].gpu,
                    collective_.skew.scale(size, from, to));
  }

  void arrive(int from, int to, ExactTime at, Duration acknowledgement) {
    raise(members_[to].received, at);
    raise(members_[from].acknowledged, at + acknowledgement);
  }

  void follow(const collective::Wave& wave, const PlacedWave& placed) {
    for (State& member : members_) member.wave_start = member.received;
    const bool flows_are_messages = wave.depth == 1 && wave.segments <= 1 && !placed.is_sampled;
    const ExactTime busiest = follow_flows(placed.flows, flows_are_messages);
    whole_ += std::max<ExactTime>(busiest + placed.flight, placed.chain);
    if (flows_are_messages || placed.is_sampled) return;

    const bool is_ring = wave.segments == 0 && wave.depth == size() - 1 &&
                         std::ssize(placed.flows) == size() && collective_.spec.elements >= size();
    if (is_ring) return follow_ring(placed.flows);
    follow_steps(placed.index, std::max(wave.segments, 1));
  }

  /// Bounds members by the bytes that their links must carry, and returns the busiest link's time.
  ExactTime follow_flows(std::span<const Flow> flows, bool are_messages) {
    std::vector<WaveLoad> loads(size());
    ExactTime busiest{};
    for (const Flow& flow : flows) {
      const int from = member_at(flow.from);
      const int to = member_at(flow.to);
      State& sender = members_[from];
      const Unloaded cost = unloaded(simulation_, flow.from, flow.to, flow.size);
      const Duration delivery = are_messages ? cost.delivery() : cost.min_delivery_in_pieces();
      arrive(from, to, sender.wave_start + delivery, cost.acknowledgement);
      raise(sender.longest_send, delivery + cost.acknowledgement);
      if (simulation_.scale_up.joins(flow.from, flow.to)) {
        raise(busiest, cost.occupancy());
        continue;
      }
      const ExactTime sending = nic_time(simulation_, flow.from, flow.size);
      const ExactTime receiving = nic_time(simulation_, flow.to, flow.size);
      // The flow engine waits only for the last wave's acknowledgements.
      const Duration tail =
          cost.propagation + std::min(cost.acknowledgement, last_acknowledgement_);
      sender.nic.add(sender.wave_start, sending, tail);
      sender.all_sends.add(0s, sending, tail);
      members_[to].all_receives.add(0s, receiving, tail);
      loads[from].sending += sending;
      loads[to].receiving.add(0s, receiving, cost.propagation);
      loads[to].first_sender = std::min(loads[to].first_sender, sender.wave_start);
    }
    for (int member = 0; member < size(); ++member) {
      const auto& [sending, receiving, first_sender] = loads[member];
      raise(busiest, std::max(sending, receiving.busy_until()));
      if (!receiving.is_idle()) raise(members_[member].received, first_sender + receiving.end());
    }
    return busiest;
  }

  /// A ring has n(n - 1) messages, too many to follow. But the chain that ends at a member starts
  /// at its successor, and takes every hop except the one between the two.
  void follow_ring(std::span<const Flow> flows) {
    const Bytes min_message = collective_.spec.elements / size();
    std::vector<int> successors(size());
    std::vector<Unloaded> hops(size());
    ExactTime lap{};
    for (const Flow& flow : flows) {
      const int from = member_at(flow.from);
      successors[from] = member_at(flow.to);
      hops[from] = cost_of(from, successors[from], min_message);
      lap += hops[from].delivery();
    }
    for (int from = 0; from < size(); ++from) {
      const int to = successors[from];
      arrive(from, to, members_[successors[to]].wave_start + lap - hops[to].delivery(),
             hops[from].acknowledgement);
    }
  }

  /// Follows the messages of any other wave, or the last segment of each if it is pipelined.
  void follow_steps(int wave, int segments) {
    const collective::Plan plan = unsegmented(collective_.spec);
    const auto [begin, end] = plan.waves()[wave].steps;
    // A chain has as many steps as members, but each member takes part in only two.
    std::vector<std::vector<int>> entering(end - begin);
    std::int64_t work = 0;
    for (int member = 0; member < size(); ++member) {
      const collective::StepRange own = plan.steps(member);
      const int first = std::max(own.begin, begin);
      const int count = std::min(own.end, end) - first;
      if (count <= 0) continue;
      entering[first - begin].push_back(member);
      work += count;
    }
    if (work > kMaxStepsFollowed) return;

    std::vector<ExactTime> clocks;  // When each member may start the step at hand.
    clocks.reserve(members_.size());
    for (const State& member : members_) clocks.push_back(member.wave_start);
    std::vector<int> active;
    for (int step = begin; step < end; ++step) {
      active.insert(active.end(), entering[step - begin].begin(), entering[step - begin].end());
      follow_step(plan, step, segments, active, clocks);
      std::erase_if(active, [&](int member) { return plan.steps(member).end == step + 1; });
    }
  }

  void follow_step(const collective::Plan& plan, int step, int segments,
                   std::span<const int> active, std::vector<ExactTime>& clocks) {
    std::vector<std::pair<int, ExactTime>> arrivals;
    collective::Step transfers;
    for (const int from : active) {
      plan.fill_step(from, step, transfers);
      for (const collective::Transfer& send : transfers.sends) {
        const Unloaded last = cost_of(from, send.peer, std::max<Bytes>(send.count / segments, 1));
        ExactTime at = clocks[from] + last.delivery();
        if (segments > 1) {
          raise(at, members_[from].wave_start +
                        cost_of(from, send.peer, send.count).min_delivery_in_pieces());
        }
        arrive(from, send.peer, at, last.acknowledgement);
        arrivals.emplace_back(send.peer, at);
      }
    }
    for (const auto& [to, at] : arrivals) raise(clocks[to], at);
  }

  const Simulation& simulation_;
  const Placement& placement_;
  const workload::Collective& collective_;
  std::vector<State> members_;
  ExactTime whole_{};  // When the waves so far would end, if each waited for the one before.
  Duration last_acknowledgement_{};
};

}  // namespace

CollectiveBound bound_of(const Simulation& simulation, const Placement& placement,
                         const workload::Collective& collective,
                         std::span<const PlacedWave> waves) {
  using enum collective::Operation;
  using Needs = CollectiveBound::Member::Needs;
  const collective::Spec& spec = collective.spec;
  CollectiveBound bound{.members = WaveFollower(simulation, placement, collective).follow(waves)};
  if (spec.operation == kBroadcast || spec.operation == kScatter) bound.source = spec.root;
  // With fewer elements than members, some own no slice, and nobody need wait for those.
  const bool is_sliced = spec.operation != kAllReduce && spec.operation != kReduce;
  const bool all_contribute = spec.elements >= (is_sliced ? spec.ranks : 1);
  for (int index = 0; index < spec.ranks; ++index) {
    CollectiveBound::Member& member = bound.members[index];
    if (bound.source) {
      if (member.after_opening > 0s) member.needs = Needs::kSource;
    } else if (all_contribute && (!has_root(spec.operation) || index == spec.root)) {
      member.needs = Needs::kEveryone;
    }
  }
  return bound;
}

}  // namespace sennit::sim
