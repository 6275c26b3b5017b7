#include "sim/flow/circuit_model.h"

#include <algorithm>
#include <numeric>

namespace sennit::sim::flow {

CircuitModel::CircuitModel(const Simulation& simulation, Throughput* throughput)
    : simulation_(simulation),
      throughput_(throughput),
      link_rate_(simulation.topology->kind_of({0, 0}).rate),
      faults_(*simulation.topology, simulation.faults),
      switches_(simulation),
      sent_(simulation.topology->gpu_count()),
      received_(sent_.size()),
      copies_end_(2 * sent_.size()) {}

void CircuitModel::start(Instant now, LoadId id, const Load& load) {
  loads_.resize(std::max<std::size_t>(loads_.size(), id + 1));
  LoadProgress& progress = loads_[id] = {.end = now};
  for (const auto [from, to, size] : load.flows) {
    if (!simulation_.scale_up.joins(from, to)) {
      const Bytes on_wire = std::max<Bytes>(simulation_.sizes().on_wire(size), 1);
      const Duration time = serialization_time(on_wire, link_rate_);
      waiting_.push_back({{from, to, time},
                          id,
                          simulation_.jobs[load.job].traffic_class,
                          static_cast<double>(size) / to_seconds(time)});
      ++progress.pieces;
      continue;
    }
    for (const NodeId side : {2 * from, 2 * to + 1}) {
      Instant& end = copies_end_[side];
      end = std::max(end, now) + serialization_time(size, simulation_.scale_up.rate);
      progress.end = std::max(progress.end, end);
    }
  }
  if (progress.pieces == 0) ends_.emplace(progress.end, id);
}

Instant CircuitModel::next_event(Instant now) {
  if (round_end_ == kNever && !waiting_.empty()) begin_round(now);
  return std::min(round_end_, ends_.empty() ? kNever : ends_.top().first);
}

void CircuitModel::advance(Instant now, std::vector<Drained>& drained) {
  for (; !ends_.empty() && ends_.top().first <= now; ends_.pop()) {
    drained.push_back({ends_.top().second, loads_[ends_.top().second].last_port});
  }
  if (round_end_ <= now) end_round(now);
}

/// A round lasts until all its demand is met, but for what a switch that dies leaves undone.
void CircuitModel::begin_round(Instant now) {
  std::vector<LiveSwitch> live;
  for (int index = 0; index < simulation_.topology->planes(); ++index) {
    const fabric::FaultTimetable::SetId faults = faults_.set_at({0, index});
    if (!faults_.is_down(faults, now)) live.push_back({index, faults_.next_change(faults, now)});
  }
  round_end_ = next_fault_change(now);
  is_dark_ = live.empty();
  if (is_dark_) return;

  std::vector<Piece> pieces = std::exchange(waiting_, {});
  const auto pair_of = [](const Piece& piece) {
    return std::pair(piece.demand.from, piece.demand.to);
  };
  std::ranges::stable_sort(pieces, {}, pair_of);
  const auto opens_pair = [&](std::size_t index) {
    return index == 0 || pair_of(pieces[index]) != pair_of(pieces[index - 1]);
  };
  std::vector<CircuitDemand> demands;
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    if (opens_pair(index)) demands.push_back({pieces[index].demand.from, pieces[index].demand.to});
    demands.back().time += pieces[index].demand.time;
  }

  const std::vector<Service> services = switches_.begin(now, demands, live);
  Instant interruption = now + Duration(1);
  is_dark_ = true;
  for (const Service& given : services) {
    for (const auto& spell : given.spells) interruption = std::max(interruption, spell.second);
    is_dark_ &= given.given_by(kNever) == 0s;
  }
  const Service* service = nullptr;
  Duration queued{};  // On this pair, up to the end of this piece.
  Instant last = now;
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    if (opens_pair(index)) {
      service = service == nullptr ? services.data() : service + 1;
      queued = {};
    }
    Piece& piece = pieces[index];
    CircuitDemand& demand = piece.demand;
    const LoadId id = piece.load;
    queued += demand.time;
    sent_[demand.from] += demand.time;
    const Instant end = service->when_given(queued);
    last = std::max(last, end);
    if (throughput_ != nullptr) {
      sample(piece, *service, service->when_given(queued - demand.time),
             std::min(end, interruption));
    }
    if (end > interruption) {
      demand.time = std::clamp(queued - service->given_by(interruption), Duration(1), demand.time);
      sent_[demand.from] -= demand.time;
      waiting_.push_back(piece);
      continue;
    }
    LoadProgress& progress = loads_[id];
    if (end > progress.end)
      progress = {progress.pieces, end, fabric::PortId{demand.from, live[0].index}};
    if (--progress.pieces == 0) ends_.emplace(progress.end, id);
  }
  round_end_ = std::min(last, interruption);
}

void CircuitModel::sample(const Piece& piece, const Service& service, Instant start, Instant end) {
  if (simulation_.time_limit) end = std::min(end, Instant(*simulation_.time_limit));
  for (const auto& [opens, closes] : service.spells) {
    const Instant from = std::max(opens, start);
    const Instant to = std::min(closes, end);
    if (from >= to) continue;
    throughput_->add(piece.traffic_class, from, to, piece.payload_rate * to_seconds(to - from));
    received_[piece.demand.to] += to - from;
  }
}

/// The mean over the switches.
double CircuitModel::sent_by(fabric::PortId port) const {
  const fabric::Topology& topology = *simulation_.topology;
  const Duration busy =
      topology.is_gpu(port.node) ? sent_[port.node] : received_[topology.link(port)->far.node];
  return to_seconds(busy) * link_rate_.bytes_per_second() / topology.planes();
}

void CircuitModel::end_round(Instant now) {
  switches_.end(now);
  round_end_ = kNever;
  is_dark_ = false;
}

Instant CircuitModel::next_fault_change(Instant now) const {
  Instant next = kNever;
  for (const fabric::Fault& fault : simulation_.faults)
    next = std::min(next, fault.next_change(now));
  return next;
}

void CircuitModel::report(RunStats& /*stats*/, Result& result) {
  end_round(Instant(result.time));
  result.circuits = switches_.use();

  const fabric::Topology& topology = *simulation_.topology;
  std::vector<NodeId> gpus(sent_.size());
  std::iota(gpus.begin(), gpus.end(), 0);
  std::ranges::stable_sort(gpus, std::greater<>(), [&](NodeId gpu) { return sent_[gpu]; });
  gpus.resize(std::min(gpus.size(), kHottestLinks));
  for (const NodeId gpu : gpus) {
    const Duration busy = sent_[gpu] / topology.planes();
    if (busy == 0s) break;
    result.hottest_links.push_back({topology.node_name(gpu), "circuits", bytes_in(busy, link_rate_),
                                    std::min(to_seconds(busy) / to_seconds(result.time), 1.0)});
  }
}

}  // namespace sennit::sim::flow
