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

  DataTraffic(const TrainingSetup& setup, const training::Parameters& held, TrafficTimes& traffic) {
    using enum training::ParallelAxis;
    const bool shards = setup.software.sharding != training::Sharding::kNone;
    const auto time = [&](training::ParallelAxis axis, double bytes) {
      return traffic.by_bandwidth(setup.grid, axis, bytes).seconds;
    };
    for (const auto& [count, shard, replica] :
         {std::tuple(held.dense, kShard, kReplica), {held.expert, kExpertShard, kExpertReplica}}) {
      const double gradients = count * setup.gradient_size;
      if (shards) gather += time(shard, count * gathered_size(setup));
      reduction += (shards ? 1 : 2) * time(shard, gradients);
      replica_sum += 2 * time(replica, gradients / setup.grid.size_of(shard));
    }
  }
};

/// Adds data parallelism and the optimizer to the `passes` of a stage that holds `held`.
Forecast with_data_traffic(const TrainingSetup& setup, Forecast passes,
                           const training::Parameters& held, LayerTimes& times,
                           TrafficTimes& traffic) {
  const training::Software& software = setup.software;
  const DataTraffic data(setup, held, traffic);
  const double micro_batches = setup.micro_batches();
  const double edge =
      1.0 / setup.buckets;  // The first and the last bucket have nothing beside them.
  Forecast step = passes;
  if (setup.reshards) {
    const Forecast all = micro_batches * (2 * data.gather + data.reduction);
    // FP8 on the wire, DiLoCo's smaller groups, and two copies of the model all change the bytes.
    const bool is_plain = setup.precision == training::Precision::kNative && !setup.diloco;
    step.bound = std::max(passes.bound, is_plain ? all.bound : 0);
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
  return with_data_traffic(setup, passes, {dense / stages, all.expert / stages}, times, traffic);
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

  /// One micro-batch's passes through the chunks before this one.
  [[nodiscard]] Forecast before(int chunk, PassKind kind) const {
    const double hop =
        times_.costs().boundary_bytes() / setup_.grid.tp / traffic_.nic_bytes_per_second();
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
    for (const auto& [slot, count] : tallies_[stage]) {
      PassTime time = time_of(slot.task.kind, slot.task.chunk);
      if (slot.beside) time += time_of(slot.beside->kind, slot.beside->chunk);
      passes += static_cast<double>(count) * (slot.beside ? time.paired() : time.alone());
    }
    training::Parameters held;
    for (const int chunk : chunks_on(setup_, stage)) {
      held += parameters_of(setup_, ranges_[chunk % ranges_.size()]);
    }
    const Forecast idle = idle_time_of(stage);
    Forecast busy = with_data_traffic(setup_, passes, held, times_, traffic_);
    // The traffic of a pipeline's stage may run in its bubble.
    busy.bound = passes.bound + setup_.software.step_overhead;
    return idle + busy;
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
