#include "study/plan/step_forecast.h"

#include <algorithm>

namespace sennit::study {
namespace {

using training::LayerRange;
using training::PassKind;
using training::TrainingSetup;

constexpr std::array kComputingPasses = {PassKind::kForward, PassKind::kBackward,
                                         PassKind::kInputGradient, PassKind::kWeightGradient};

LayerRange whole_model_of(const TrainingSetup& setup) {
  return {0, setup.model.layers + setup.model.prediction_layers, true, true};
}

/// What a stage's data-parallel collectives take, to gather its parameters and to reduce its
/// gradients once.
struct DataTraffic {
  Forecast gather;
  Forecast reduction;
  Forecast replica_sum;
  Forecast on_nic;  // In a whole step.

  DataTraffic(const TrainingSetup& setup, const training::Parameters& held, TrafficTimes& traffic) {
    using enum training::ParallelAxis;
    using enum collective::Operation;
    const bool shards = setup.software.sharding != training::Sharding::kNone;
    const double rounds = setup.reshards ? setup.micro_batches() : 1;
    // FP8 on the wire halves the bytes, and the bounds do not follow that.
    const double sure = setup.precision == training::Precision::kNative ? 1 : 0;
    const auto time = [&](training::ParallelAxis axis, collective::Operation operation,
                          double bytes, double repeats) {
      const double buckets = setup.buckets;
      const TrafficTimes::Time one = traffic.by_nearest_size(
          setup.grid, {.axis = axis, .operation = operation, .bytes = bytes / buckets});
      double estimate = one.seconds.estimate;
      if (one.leaves_nodes && bytes > 0) {
        on_nic += repeats * buckets * Forecast{sure * one.on_nic, estimate};
        estimate += setup.software.fabric_overhead(estimate, setup.grid.size_of(axis));
      }
      return buckets * Forecast{sure * one.seconds.bound, estimate};
    };
    for (const auto& [count, shard, replica] :
         {std::tuple(held.dense, kShard, kReplica), {held.expert, kExpertShard, kExpertReplica}}) {
      const double gradients = count * setup.gradient_size;
      if (shards)
        gather +=
            time(shard, kAllGather, count * gathered_size(setup), setup.reshards ? 2 * rounds : 1);
      reduction += time(shard, shards ? kReduceScatter : kAllReduce, gradients, rounds);
      replica_sum += time(replica, kAllReduce, gradients / setup.grid.size_of(shard), 1);
    }
  }
};

/// Adds data parallelism and the optimizer to the `passes` of a stage that holds `held`, and waits
/// for `idle` before and after them. The passes' own traffic holds a NIC for `on_nic`.
Forecast with_data_traffic(const TrainingSetup& setup, Forecast passes, Forecast idle,
                           Forecast on_nic, const training::Parameters& held, LayerTimes& times,
                           TrafficTimes& traffic) {
  const training::Software& software = setup.software;
  const DataTraffic data(setup, held, traffic);
  const double micro_batches = setup.micro_batches();
  const double edge =
      1.0 / setup.buckets;  // The first and the last bucket have nothing beside them.
  Forecast step = passes + idle;
  double in_turn = data.gather.bound + data.reduction.bound;  // They share one stream.
  if (setup.reshards) {
    const Forecast all = micro_batches * (2 * data.gather + data.reduction);
    in_turn = all.bound;
    const double hidden = std::min(passes.estimate, all.estimate) * (1 - software.interference);
    step.estimate += all.estimate -
                     (software.overlap.data ? hidden * (1 - edge / micro_batches) : 0) +
                     edge * data.replica_sum.estimate;
  } else {
    // Each chunk hides its buckets behind the passes until the next chunk's turn.
    const double chunks = setup.interleave;
    const double rounds =
        (std::min<double>(micro_batches, setup.grid.pp) * (chunks - 1) + 1) / chunks;
    const double beside = software.overlap.data ? rounds * passes.estimate / micro_batches : 0;
    const auto exposed = [&](double seconds, double hiding) {
      const double hidden = std::min(seconds, hiding) * (1 - edge) * (1 - software.interference);
      return seconds - hidden;
    };
    step.estimate += exposed(data.gather.estimate, beside / 3) +
                     exposed(data.reduction.estimate + data.replica_sum.estimate, 2 * beside / 3);
  }
  step.bound = std::max(step.bound, in_turn + (software.overlap.data ? 0 : passes.bound));
  step = longer(step, on_nic + data.on_nic + Forecast{0, idle.estimate});
  step += {software.step_overhead, software.step_overhead + times.costs().optimizer(held)};
  return step;
}

/// No stage can take less than the mean one.
Forecast forecast_mean_stage(const TrainingSetup& setup, Settled settled, LayerTimes& times,
                             TrafficTimes& traffic) {
  const LayerRange whole = whole_model_of(setup);
  PassTime both = times.of(PassKind::kForward, whole);
  both += times.of(PassKind::kBackward, whole);
  const double stages = setup.grid.pp;
  Forecast passes = setup.micro_batches() / stages * both.alone();
  if (setup.grid.pp > 1) {
    PassTime parts = times.of(PassKind::kForward, whole);
    parts += times.of(PassKind::kInputGradient, whole);
    parts += times.of(PassKind::kWeightGradient, whole);
    const Forecast paired = both.paired();
    passes = setup.micro_batches() / stages *
             Forecast{std::min(paired.bound, parts.paired().bound), paired.estimate};
  }
  if (settled == Settled::kDegrees) return passes;
  const training::Parameters all = parameters_of(setup, whole);
  // A pipeline may hold a tied embedding once or twice, and the bound must allow for once.
  const double copy = setup.model.tied && setup.grid.pp > 1
                          ? setup.model.embedding_parameters() / setup.grid.tp
                          : 0;
  const double dense = std::max(all.dense - copy, 0.0);
  return with_data_traffic(setup, passes, {}, setup.micro_batches() / stages * both.on_nic,
                           {dense / stages, all.expert / stages}, times, traffic);
}

/// A stage waits until its first micro-batch reaches it, and then makes all its passes. After its
/// last one, the gradients must still travel back to the first chunk.
class PipelineForecast {
 public:
  PipelineForecast(const TrainingSetup& setup, LayerTimes& times, TrafficTimes& traffic)
      : setup_(setup), times_(times), traffic_(traffic), ranges_(layer_ranges_of(setup)) {
    for (int stage = 0; stage < setup.grid.pp; ++stage) {
      orders_.push_back(setup.schedule->order(setup.shape(), stage));
      for (const auto& [slot, count] : tallies_.emplace_back(orders_.back()->tally())) {
        splits_ = splits_ || slot.task.kind == PassKind::kWeightGradient;
        pairs_ = pairs_ || slot.beside;
      }
    }
    for (const LayerRange& range : ranges_) {
      auto& chunk = chunks_.emplace_back();
      for (const PassKind kind : std::span(kComputingPasses).first(splits_ ? 4 : 2)) {
        chunk[static_cast<std::size_t>(kind)] = times.of(kind, range);
      }
    }
  }

  [[nodiscard]] Forecast step() const {
    Forecast longest;
    for (int stage = 0; stage < setup_.grid.pp; ++stage) longest = longer(longest, through(stage));
    return longest;
  }

 private:
  [[nodiscard]] PassTime time_of(PassKind kind, int chunk) const {
    const auto index = static_cast<std::size_t>(kind);
    return index < kComputingPasses.size() ? chunks_[chunk % setup_.chunks()][index] : PassTime{};
  }

  [[nodiscard]] double hop_seconds() const {
    return times_.costs().boundary_bytes() / setup_.grid.tp / traffic_.nic_bytes_per_second();
  }

  /// How long the activations or gradients that a pass waits for hold its NIC.
  [[nodiscard]] Forecast message_into(const training::Task& task) const {
    const bool is_forward = task.kind == PassKind::kForward;
    const bool is_backward =
        task.kind == PassKind::kBackward || task.kind == PassKind::kInputGradient;
    const int place = task.chunk % setup_.chunks();
    const bool receives = is_forward ? place > 0 : is_backward && place + 1 < setup_.chunks();
    if (!receives) return {};
    const bool crosses =
        traffic_.stages_are_apart(setup_.grid) &&
        setup_.stage_of(task.chunk + (is_forward ? -1 : 1)) != setup_.stage_of(task.chunk);
    return crosses ? Forecast{hop_seconds(), hop_seconds()} : Forecast{};
  }

  /// One micro-batch's passes through the chunks before this one.
  [[nodiscard]] Forecast before(int chunk, PassKind kind) const {
    const double hop = traffic_.stages_are_apart(setup_.grid) ? hop_seconds() : 0;
    Forecast sum;
    for (int earlier = 0; earlier < chunk % setup_.chunks(); ++earlier) {
      const PassTime time = time_of(kind, earlier);
      // Where passes run in pairs, one may send before its host has launched the other.
      sum += {pairs_ ? time.unrouted.bound : time.gpu.bound, time.alone().estimate + hop};
    }
    return sum;
  }

  [[nodiscard]] Forecast idle_time_of(int stage) const {
    const training::StageOrder& order = *orders_[stage];
    const training::Task first = order.at(0).task;
    const training::Task last = order.at(order.length() - 1).task;
    Forecast idle = before(first.chunk, PassKind::kForward);
    if (!splits_) {
      idle += before(last.chunk, PassKind::kBackward);
    } else {
      idle.estimate += std::max(0.0, before(first.chunk, PassKind::kInputGradient).estimate -
                                         before(first.chunk, PassKind::kWeightGradient).estimate);
    }
    // One step's bubble may overlap the next step's.
    idle.bound /= setup_.steps;
    return idle;
  }

  [[nodiscard]] Forecast through(int stage) const {
    Forecast passes;
    Forecast on_nic;
    for (const auto& [slot, count] : tallies_[stage]) {
      PassTime time = time_of(slot.task.kind, slot.task.chunk);
      if (slot.beside) time += time_of(slot.beside->kind, slot.beside->chunk);
      passes += static_cast<double>(count) * (slot.beside ? time.paired() : time.alone());
      on_nic +=
          static_cast<double>(count) * (time.on_nic + message_into(slot.task) +
                                        (slot.beside ? message_into(*slot.beside) : Forecast{}));
    }
    training::Parameters held;
    for (const int chunk : chunks_on(setup_, stage)) {
      held += parameters_of(setup_, ranges_[chunk % ranges_.size()]);
    }
    return with_data_traffic(setup_, passes, idle_time_of(stage), on_nic, held, times_, traffic_);
  }

  const TrainingSetup& setup_;
  LayerTimes& times_;
  TrafficTimes& traffic_;
  std::vector<LayerRange> ranges_;
  std::vector<std::shared_ptr<const training::StageOrder>> orders_;
  std::vector<std::vector<training::StageOrder::Count>> tallies_;
  std::vector<std::array<PassTime, kComputingPasses.size()>> chunks_;
  bool splits_ = false;
  bool pairs_ = false;
};

}  // namespace

Forecast forecast_step(const TrainingSetup& setup, Settled settled, TrafficTimes& traffic) {
  LayerTimes times(setup, traffic, settled > Settled::kDegrees);
  if (settled < Settled::kPipeline) return forecast_mean_stage(setup, settled, times, traffic);
  return PipelineForecast(setup, times, traffic).step();
}

std::vector<int> balanced_split(const TrainingSetup& setup, TrafficTimes& traffic) {
  LayerTimes times(setup, traffic, true);
  const auto seconds = [&](const LayerRange& range) {
    PassTime time = times.of(PassKind::kForward, range);
    time += times.of(PassKind::kBackward, range);
    return time.alone().estimate;
  };
  const int layers = setup.model.layers;
  const int chunks = setup.chunks();
  const double layer = seconds({0, layers}) / layers;
  std::vector<int> counts(chunks);
  std::vector<double> chunk_loads(chunks);
  std::vector<double> stage_loads(setup.grid.pp);
  const auto add = [&](int chunk, double load) {
    chunk_loads[chunk] += load;
    stage_loads[setup.stage_of(chunk)] += load;
  };
  add(0, seconds({.has_embedding = true}));
  add(chunks - 1, seconds({layers, layers + setup.model.prediction_layers, false, true}));
  for (int placed = 0; placed < layers; ++placed) {
    // Each chunk between the ends gets one. Later stages win ties, since they hold fewer
    // activations.
    int next = placed + 1;
    if (placed >= chunks - 2) {
      const auto load_of = [&](int chunk) {
        return std::pair(stage_loads[setup.stage_of(chunk)], chunk_loads[chunk]);
      };
      next = chunks - 1;
      for (int chunk = next; chunk-- > 0;) {
        if (load_of(chunk) < load_of(next)) next = chunk;
      }
    }
    ++counts[next];
    add(next, layer);
  }
  return counts;
}

}  // namespace sennit::study
