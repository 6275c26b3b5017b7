#include "sim/flow/rehearsal/gates.h"

#include <cmath>

#include "sim/flow/turns.h"

namespace sennit::sim::flow {
namespace {

/// The flows that run side by side: all the stage's, or each sender's first, then its second, and
/// so on.
std::vector<std::vector<Flow>> turns_of(const Scene::Stage& stage) {
  std::vector<std::vector<Flow>> turns;
  visit_turns(stage.flows, [&](const Flow& flow, int place) {
    const int turn = stage.takes_turns ? place : 0;
    if (turn == std::ssize(turns)) turns.emplace_back();
    turns[turn].push_back(flow);
  });
  return turns;
}

}  // namespace

Gates::Gates(const Scene& scene, const Connect& connect)
    : packet_(scene.fabric.simulation.sizes().full_packet()), unfinished_(scene.transfers.size()) {
  for (const auto& [job, stages, start] : scene.transfers) {
    unstarted_.push_back(static_cast<std::uint32_t>(progress_.size()));
    progress_.push_back({start, static_cast<std::uint32_t>(gates_.size())});
    Maker maker{scene.fabric.paths, connect, job};
    for (const Scene::Stage& stage : stages) {
      if (stages.size() == 1 && stage.pipeline != nullptr) {
        add_pipeline(stage, maker);
        continue;
      }
      for (const std::vector<Flow>& turn : turns_of(stage)) add_turn(stage, turn, maker);
    }
    progress_.back().end_gate = static_cast<std::uint32_t>(gates_.size());
  }
  std::ranges::stable_sort(unstarted_, std::greater<>(),
                           [&](std::uint32_t index) { return progress_[index].start; });
}

bool Gates::start_until(double seconds) {
  for (; !unstarted_.empty() && progress_[unstarted_.back()].start <= seconds;
       unstarted_.pop_back()) {
    const Progress& progress = progress_[unstarted_.back()];
    for (std::uint32_t gate = progress.first_gate; gate < progress.end_gate; ++gate) {
      if (gates_[gate].is_edge) release_edge(gates_[gate]);
      release(gate);
    }
  }
  return !unstarted_.empty();
}

void Gates::add_turn(const Scene::Stage& stage, std::span<const Flow> flows, Maker& maker) {
  const auto first = static_cast<std::uint32_t>(gates_.size());
  const auto gate_of = [&](NodeId gpu) {
    const auto number = static_cast<std::uint32_t>(gates_.size());
    const auto [entry, is_first] = maker.latest_gates.try_emplace(gpu, number);
    if (!is_first && entry->second >= first) return entry->second;
    if (!is_first) gates_[std::exchange(entry->second, number)].next = number;
    gates_.push_back({static_cast<std::uint32_t>(progress_.size() - 1),
                      stage.takes_turns ? 1 : stage.bursts, is_first});
    return number;
  };
  for (const Flow& flow : flows) {
    Output output = add_output(flow, stage.share, gate_of(flow.to), maker);
    const std::uint32_t sender = gate_of(flow.from);
    gates_[sender].outputs.push_back(std::move(output));
  }
}

void Gates::add_pipeline(const Scene::Stage& stage, const Maker& maker) {
  const auto first = static_cast<std::uint32_t>(gates_.size());
  const auto segments = static_cast<int>(
      std::clamp<double>(stage.size / static_cast<double>(packet_), 1, stage.pipeline->segments));
  gates_.resize(first + stage.pipeline->edges.size(),
                {.transfer = static_cast<std::uint32_t>(progress_.size() - 1),
                 .bursts = segments,
                 .is_open = false,
                 .is_edge = true});
  for (std::uint32_t number = first; const auto& [flow, inputs] : stage.pipeline->edges) {
    gates_[number].outputs.push_back(add_output(flow, stage.share, number, maker));
    for (const std::uint32_t input : inputs) {
      gates_[number].inputs.push_back(first + input);
      gates_[first + input].followers.push_back(number);
    }
    ++number;
  }
}

Gates::Output Gates::add_output(const Flow& flow, double share, std::uint32_t gate,
                                const Maker& maker) {
  const auto [count, bytes_each] = maker.paths.connections_of(flow);
  Output output{.gate = gate,
                .bytes = std::max<Bytes>(std::llround(bytes_each * count * share), 1)};
  for (int piece = 0; piece < count; ++piece)
    output.connections.push_back(maker.connect(flow, maker.job, piece));
  gates_[gate].expected += output.bytes;
  progress_.back().bytes += output.bytes;
  return output;
}

void Gates::release_edge(Gate& gate) {
  int segments = gate.bursts;
  for (const std::uint32_t input : gate.inputs)
    segments = std::min(segments, gates_[input].bursts_heard);
  Output& output = gate.outputs.front();
  write(output, ceil_div(output.bytes * segments, Bytes{gate.bursts}));
}

void Gates::release(std::uint32_t number) {
  for (std::optional next = number; next && gates_[*next].is_open;) {
    Gate& gate = gates_[*next];
    if (gate.expected == 0) gate.bursts_heard = gate.bursts;
    gate.bursts_released = std::min(gate.bursts_heard + 1, gate.bursts);
    for (Output& output : gate.outputs)
      write(output, ceil_div(output.bytes * gate.bursts_released, Bytes{gate.bursts}));
    if (gate.bursts_heard < gate.bursts) return;
    next = std::exchange(gate.next, std::nullopt);
    if (next) gates_[*next].is_open = true;
  }
}

void Gates::write(Output& output, Bytes up_to) {
  Bytes left = up_to - std::exchange(output.released, up_to);
  for (std::span connections(output.connections); left > 0; connections = connections.subspan(1)) {
    const Bytes bytes = std::min(left, ceil_div(left, std::ssize(connections) * packet_) * packet_);
    writes_.push_back({connections.front(), output.gate, bytes});
    left -= bytes;
  }
}

std::optional<int> Gates::count_arrival(std::uint32_t gate, Bytes bytes, double seconds) {
  Gate& own = gates_[gate];
  Progress& progress = progress_[own.transfer];
  progress.first_arrival = std::min(progress.first_arrival, seconds);
  progress.last_arrival = std::max(progress.last_arrival, seconds);
  progress.arrived += bytes;
  if (progress.arrived == progress.bytes) --unfinished_;
  const int before = own.bursts_arrived();
  own.arrived += bytes;
  const int bursts = own.bursts_arrived();
  return bursts > before ? std::optional(bursts) : std::nullopt;
}

void Gates::hear(std::uint32_t gate, int bursts) {
  gates_[gate].bursts_heard = std::max(gates_[gate].bursts_heard, bursts);
  for (const std::uint32_t follower : gates_[gate].followers) release_edge(gates_[follower]);
  release(gate);
}

void Gates::break_wait() {
  for (std::uint32_t number = 0; number < gates_.size(); ++number) {
    const Gate& gate = gates_[number];
    if (gate.is_open && gate.bursts_released < gate.bursts) hear(number, gate.bursts_heard + 1);
  }
}

std::vector<double> Gates::times(double seconds) const {
  std::vector<double> times;
  times.reserve(progress_.size());
  for (const Progress& progress : progress_) {
    double end = progress.arrived == progress.bytes ? progress.last_arrival : seconds;
    if (progress.arrived < progress.bytes && progress.first_arrival < seconds) {
      end += (seconds - progress.first_arrival) *
             static_cast<double>(progress.bytes - progress.arrived) /
             static_cast<double>(progress.arrived);
    }
    times.push_back(std::max(end - progress.start, 0.0));
  }
  return times;
}

}  // namespace sennit::sim::flow
