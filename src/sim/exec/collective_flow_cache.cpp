#include "sim/exec/collective_flow_cache.h"

#include <algorithm>

#include "sim/exec/unloaded.h"

namespace sennit::sim {
namespace {

/// An all-to-all is n - 1 shifts, and sprayed shifts of about one length load the fabric alike. So
/// past this many flows, one shift stands for each run of its neighbours.
constexpr int kMaxExactFlows = 1 << 21;
constexpr int kMinShifts = 64;

Duration bounded(double seconds) {
  return scale(1s, std::min(seconds, to_seconds(kEndOfTime.time_since_epoch())));
}

int shifts_to_follow(const Simulation& simulation, const collective::Plan& plan,
                     const collective::Wave& wave) {
  const collective::Spec& spec = plan.spec();
  const bool is_alike = plan.is_every_shift(wave) && simulation.sprays();
  return std::min(spec.ranks - 1,
                  is_alike ? std::max(kMaxExactFlows / spec.ranks, kMinShifts) : spec.ranks);
}

}  // namespace

void Volume::add(const Simulation& simulation, const Flow& flow, std::int64_t copies) {
  flows += copies;
  bytes += flow.size * copies;
  if (simulation.scale_up.joins(flow.from, flow.to)) return;
  fabric_bytes += flow.size * copies;
  packets += simulation.sizes().packets_for(flow.size) * copies;
  const fabric::Topology& topology = *simulation.topology;
  if (topology.site_count() > 1 && topology.site_of(flow.from) != topology.site_of(flow.to)) {
    between_sites += flow.size * copies;
  }
}

const PlacedCollective& CollectiveFlowCache::place(int job,
                                                   const workload::Collective& collective) {
  const auto& [spec, group, tag, skew] = collective;
  const std::uint64_t key =
      hash_of(job, group.rank_of(0), group.size, spec.operation, spec.elements);
  for (auto [found, end] = entries_.equal_range(key); found != end; ++found) {
    const PlacedCollective& entry = found->second;
    if (entry.job == job && entry.collective.spec == spec && entry.collective.group == group &&
        entry.collective.skew == skew) {
      return entry;
    }
  }
  PlacedCollective& entry = entries_.emplace(key, PlacedCollective{job, collective})->second;
  const collective::Plan plan(spec);
  const std::vector<collective::Wave> waves = plan.waves();
  for (int index = 0; index < std::ssize(waves); ++index) {
    PlacedWave placed = place_wave(entry, plan, waves[index]);
    if (placed.flows.empty()) continue;
    placed.number = wave_count_++;
    placed.index = index;
    entry.waves.push_back(std::move(placed));
  }
  return entry;
}

PlacedWave CollectiveFlowCache::place_wave(const PlacedCollective& entry,
                                           const collective::Plan& plan,
                                           const collective::Wave& wave) const {
  const workload::Group& group = entry.collective.group;
  std::vector<fabric::NodeId> gpus(group.size);
  for (int member = 0; member < group.size; ++member) {
    gpus[member] = simulation_.jobs[entry.job].placement.gpu_of(group.rank_of(member));
  }

  const int shifts = shifts_to_follow(simulation_, plan, wave);
  const bool is_sampled = shifts < group.size - 1;
  const collective::Slices runs(group.size - 1, std::max(shifts, 1));

  PlacedWave placed{.is_sampled = is_sampled};
  Duration longest_flight{};
  Duration busiest{};  // The longest time that a rank needs to send to each peer once.
  double all_flights = 0;
  double all_sending = 0;
  int senders = 0;
  collective::Step step;
  for (int member = 0; member < group.size; ++member) {
    double sending = 0;
    // Each flow stands for `copies` like it, and is cut into `messages`.
    const auto add = [&](const collective::Transfer& send, std::int64_t copies,
                         std::int64_t messages) {
      Flow flow{gpus[member], gpus[send.peer],
                entry.collective.skew.scale(send.count, member, send.peer)};
      placed.volume.add(simulation_, flow, copies);
      const Unloaded one = unloaded(simulation_, flow.from, flow.to, ceil_div(flow.size, messages));
      const Duration flight = one.delivery() - one.occupancy();
      longest_flight = std::max(longest_flight, flight);
      all_flights += to_seconds(flight);
      sending += to_seconds(one.occupancy()) * static_cast<double>(copies);
      all_sending += to_seconds(one.occupancy()) * static_cast<double>(copies * messages);
      placed.acknowledgement = std::max(placed.acknowledgement, one.acknowledgement);
      flow.size *= copies;
      placed.flows.push_back(flow);
    };
    for (int run = 0; is_sampled && run < shifts; ++run) {
      // At random within the run, since an even stride could keep to one rail.
      const auto count = static_cast<std::uint32_t>(runs.count(run));
      plan.fill_shift(member, static_cast<int>(runs.offset(run) + to_range(hash_of(run), count)),
                      step);
      for (const collective::Transfer& send : step.sends) add(send, count, 1);
    }
    if (!is_sampled) {
      plan.fill_wave(member, wave, step);
      // Each of a rank's steps is a message, and they are spread over its peers.
      const std::int64_t steps_each =
          wave.depth / std::max<std::int64_t>(std::ssize(step.sends), 1);
      for (const collective::Transfer& send : step.sends) {
        add(send, 1, wave.segments > 0 ? wave.segments : std::max<std::int64_t>(steps_each, 1));
      }
    }
    busiest = std::max(busiest, bounded(sending));
    senders += sending > 0 ? 1 : 0;
  }
  if (placed.flows.empty()) return placed;

  const double further_flights =
      (wave.depth - 1) * all_flights / static_cast<double>(placed.flows.size());
  placed.flight = longest_flight;
  if (wave.segments > 0) {
    // The last segment must still pass down the whole chain.
    placed.flight += bounded(further_flights + (wave.depth - 1) * to_seconds(busiest));
  } else if (wave.depth > 1) {
    placed.bursts = wave.depth;
    placed.chain = longest_flight + bounded(further_flights + all_sending / std::max(senders, 1));
  }
  return placed;
}

}  // namespace sennit::sim
