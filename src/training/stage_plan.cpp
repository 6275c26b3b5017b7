#include "training/stage_plan.h"

#include <cmath>
#include <ranges>

#include <fmt/core.h>

namespace sennit::training {
namespace {

using Collectives = std::vector<Pass::AsyncCollective>;

/// Layers whose parameters and gradients travel together.
struct Bucket {
  LayerRange range;
  Collectives gathers;
  Collectives reductions;
  Collectives replica_sums;  // Under hybrid sharding, these follow a step's last reductions.
};

class StageWriter {
 public:
  StageWriter(const TrainingSetup& setup, PassContext& context)
      : setup_(setup),
        context_(context),
        costs_(setup),
        stage_(context.stage),
        sharding_(setup.software.sharding),
        overlaps_(setup.software.overlap.data) {
    const std::vector<LayerRange> ranges = layer_ranges_of(setup);
    for (int chunk = stage_; chunk < setup.chunks(); chunk += setup.grid.pp) {
      chunks_.push_back(buckets_of(ranges[chunk]));
    }
  }

  /// This gathers the parameters that the previous step left in shards. If every pass gathers its
  /// own, it only prefetches those of the first.
  Pass prologue() {
    PassWriter writer(context_, "");
    if (!setup_.reshards) {
      for (const Bucket& bucket : std::views::join(chunks_)) queue(writer, bucket.gathers);
      if (!overlaps_) writer.add(Pass::Drain{});
    }
    writer.add(Pass::Prefetch{});
    return writer.finish();
  }

  /// `is_edge` marks a chunk's first forward pass of the step, or its last backward pass.
  Pass pass(int chunk, bool is_forward, bool is_edge) {
    const LayerRange whole = whole_of(chunks_[chunk]);
    const bool receives = has_neighbour(whole, !is_forward);
    const bool sends = has_neighbour(whole, is_forward);
    const std::vector<Bucket> buckets = buckets_in_pass(chunk, is_forward, is_edge);
    std::vector<std::vector<PassSegment>> segments;
    segments.reserve(buckets.size());
    for (const Bucket& bucket : buckets) {
      segments.push_back(is_forward ? costs_.forward(bucket.range) : costs_.backward(bucket.range));
    }
    const int messages = (receives ? 1 : 0) + (sends ? 1 : 0);
    segments.front().push_back({.host = messages * setup_.software.call});
    const Label* message = context_.keep(
        Label::of(is_forward ? "activations" : "activation gradients", Purpose::kPipeline));

    PassWriter writer(context_, name_of(whole, is_forward));
    writer.pace(segments);
    if (receives) receive(writer, {message, is_forward});
    for (std::size_t index = 0; index < buckets.size(); ++index) {
      const Bucket& bucket = buckets[index];
      await_parameters(writer, std::span(buckets).subspan(index));
      writer.add(segments[index]);
      add_interference(writer, bucket, segments[index]);
      if (sends && index + 1 == buckets.size()) send(writer, message, is_forward);
      queue(writer, bucket.reductions);
      if (setup_.reshards && !overlaps_) writer.add(Pass::Drain{});
    }
    Pass pass = writer.finish();
    if (!is_forward) pass.recompute = costs_.recomputation(whole);
    if (setup_.reshards && overlaps_) pass.prefetched = buckets.front().gathers;
    for (const Pass::AsyncCollective& gather : pass.prefetched) {
      pass.fabric_bytes += gather.planned->fabric_bytes;
    }
    if (sends && crosses(is_forward, &Cluster::Place::node)) pass.fabric_bytes += p2p_bytes();
    return pass;
  }

  /// Reduces the remaining gradients, all-reduces their norm, and runs the optimizer.
  Pass epilogue() {
    const ParallelGrid& grid = setup_.grid;
    PassWriter writer(context_, "optimizer");
    Parameters held;
    for (const Bucket& bucket : std::views::join(chunks_)) {
      if (!overlaps_ && !setup_.reshards) {
        queue(writer, bucket.reductions);
        queue(writer, bucket.replica_sums);
      }
      const Parameters more = parameters_of(setup_, bucket.range);
      held = {held.dense + more.dense, held.expert + more.expert};
    }
    writer.add(Pass::Drain{});
    const auto all_reduce = [&](std::string_view name, Purpose purpose, ParallelAxis axis,
                                double bytes) {
      const Traffic traffic{name, purpose, axis, collective::Operation::kAllReduce, bytes};
      if (const PlannedCollective* planned = context_.plan(traffic)) {
        writer.add(Pass::Work{.overlapped = planned});
      }
    };
    if (setup_.model.tied && (stage_ == 0 || stage_ == grid.pp - 1)) {
      const int shards = sharding_ == Sharding::kFull ? grid.size_of(ParallelAxis::kShard) : 1;
      all_reduce("tied embedding's gradients", Purpose::kPipeline, ParallelAxis::kMirror,
                 setup_.model.embedding_parameters() / grid.tp / shards * setup_.gradient_size);
    }
    Purpose widest = grid.pp > 1 ? Purpose::kPipeline : Purpose::kTensor;
    if (grid.size_of(ParallelAxis::kData) > 1) widest = Purpose::kData;
    all_reduce("gradient norm", widest, ParallelAxis::kAll, sizeof(float));
    writer.add_stall(setup_.software.step_overhead);
    // Even a stage with no parameters must mark the end of its step.
    writer.add(std::array{PassSegment{std::max(costs_.optimizer(held), 1e-9)}});
    writer.end_step();
    return writer.finish();
  }

 private:
  static LayerRange whole_of(const std::vector<Bucket>& buckets) {
    LayerRange whole = buckets.front().range;
    whole.end = buckets.back().range.end;
    whole.has_output = buckets.back().range.has_output;
    return whole;
  }

  /// Returns a pass's buckets in the order that it takes them, each with only the gathers that the
  /// pass waits for and the reductions that it starts.
  std::vector<Bucket> buckets_in_pass(int chunk, bool is_forward, bool is_edge) {
    const LayerRange whole = whole_of(chunks_[chunk]);
    if (!setup_.reshards && !(is_edge && overlaps_)) return {{whole}};
    std::vector<Bucket> buckets = chunks_[chunk];
    for (Bucket& bucket : buckets) {
      if (is_edge) std::ranges::copy(bucket.replica_sums, std::back_inserter(bucket.reductions));
      if (is_forward) bucket.reductions.clear();
      if (!is_forward && !setup_.reshards) bucket.gathers.clear();
    }
    if (is_forward) return buckets;
    std::ranges::reverse(buckets);
    // Every earlier stage waits for this pass. Gradients that competed with its layers' traffic
    // would delay the step once for each stage, so they leave afterwards, in the pipeline's bubble.
    if (!setup_.reshards && has_neighbour(whole, false) && layers_use_fabric(whole)) {
      return {{.range = whole, .reductions = reductions_of(buckets)}};
    }
    return buckets;
  }

  /// A bucket's collectives run beside the compute of a neighbouring bucket, and slow it. One
  /// bucket of a stage has no such neighbour, and later stages' buckets travel in their bubble.
  void add_interference(PassWriter& writer, const Bucket& bucket,
                        std::span<const PassSegment> segments) const {
    if (!overlaps_ || (stage_ > 0 && !setup_.reshards)) return;
    double traffic = 0;
    bool is_on_fabric = false;
    for (const Collectives* collectives : {&bucket.gathers, &bucket.reductions}) {
      for (const Pass::AsyncCollective& collective : *collectives) {
        traffic += collective.planned->seconds + to_seconds(collective.wait);
        is_on_fabric |= !collective.planned->is_inside_nodes;
      }
    }
    double compute = 0;
    for (const PassSegment& segment : segments) compute += segment.peak_compute();
    const auto buckets = static_cast<double>(std::ranges::distance(std::views::join(chunks_)));
    const double beside = std::min(traffic, compute) * (1 - 1 / buckets);
    writer.expose(Purpose::kData, setup_.software.interference * beside, is_on_fabric);
  }

  static Collectives reductions_of(std::span<const Bucket> buckets) {
    Collectives all;
    for (const Bucket& bucket : buckets) {
      all.insert(all.end(), bucket.reductions.begin(), bucket.reductions.end());
    }
    return all;
  }

  bool layers_use_fabric(const LayerRange& range) {
    return std::ranges::any_of(costs_.backward(range), [&](const PassSegment& segment) {
      const PlannedCollective* planned =
          segment.traffic ? context_.plan(*segment.traffic) : nullptr;
      return planned != nullptr && !planned->is_inside_nodes;
    });
  }

  /// Whether another chunk follows this range in the given direction.
  static bool has_neighbour(const LayerRange& range, bool is_forward) {
    return !(is_forward ? range.has_output : range.has_embedding);
  }

  static std::string name_of(const LayerRange& range, bool is_forward) {
    const std::string_view way = is_forward ? "forward" : "backward";
    if (range.end == range.begin) return std::string(way);
    if (range.end == range.begin + 1) return fmt::format("{}, layer {}", way, range.begin);
    return fmt::format("{}, layers {}-{}", way, range.begin, range.end - 1);
  }

  static void queue(PassWriter& writer, std::span<const Pass::AsyncCollective> collectives) {
    for (const Pass::AsyncCollective& collective : collectives) writer.add(collective);
  }

  std::vector<Bucket> buckets_of(const LayerRange& range) {
    using enum ParallelAxis;
    const int layers = range.end - range.begin;
    const int count = std::clamp(layers, 1, std::max(1, setup_.buckets / setup_.interleave));
    std::vector<Bucket> buckets(count);
    for (int index = 0; index < count; ++index) {
      Bucket& bucket = buckets[index];
      bucket.range = {range.begin + layers * index / count,
                      range.begin + layers * (index + 1) / count, range.has_embedding && index == 0,
                      range.has_output && index == count - 1, range.recomputed_end};
      const Parameters held = parameters_of(setup_, bucket.range);
      plan_bucket(bucket, held.dense, kShard, kReplica);
      plan_bucket(bucket, held.expert, kExpertShard, kExpertReplica);
    }
    return buckets;
  }

  void plan_bucket(Bucket& bucket, double parameters, ParallelAxis shards, ParallelAxis replicas) {
    using enum collective::Operation;
    const auto add = [&](Collectives& list, const Traffic& traffic) {
      const PlannedCollective* planned = context_.plan(traffic);
      if (planned == nullptr) return;
      const bool is_awaited = overlaps_ && traffic.operation == kAllGather;
      list.push_back({planned, is_awaited, scale(1s, context_.overhead_of(*planned))});
    };
    const int size = setup_.gradient_size;
    const auto reduction = sharding_ == Sharding::kNone ? kAllReduce : kReduceScatter;
    add(bucket.reductions,
        {"gradients", Purpose::kData, shards, reduction, parameters * size, size, true});
    if (sharding_ == Sharding::kNone) return;
    add(bucket.replica_sums, {"gradients of replicas", Purpose::kData, replicas, kAllReduce,
                              parameters * size / setup_.grid.size_of(shards), size, true});
    const double weight = gathered_size(setup_);
    add(bucket.gathers, {"parameters", Purpose::kData, shards, kAllGather, parameters * weight,
                         weight < kActivationSize ? 1 : 2, true});
  }

  /// Waits for the first bucket's parameters. If every pass gathers its own, with overlap, it then
  /// prefetches the next bucket's.
  void await_parameters(PassWriter& writer, std::span<const Bucket> buckets) const {
    const Collectives& gathers = buckets.front().gathers;
    if (!overlaps_) {
      queue(writer, gathers);
      if (!gathers.empty()) writer.add(Pass::Drain{});
      return;
    }
    if (!gathers.empty()) writer.add(Pass::Await{static_cast<int>(gathers.size())});
    if (!setup_.reshards) return;
    if (buckets.size() > 1) {
      queue(writer, buckets[1].gathers);
    } else {
      writer.add(Pass::Prefetch{});
    }
  }

  void receive(PassWriter& writer, const Pass::P2pRecv& wait) const {
    writer.add(wait);
    if (setup_.software.sequence_parallel) return;
    // Each tensor-parallel rank was sent only its part, as in Megatron's scatter-gather
    // optimisation.
    const Traffic parts{"activations' parts", Purpose::kPipeline, ParallelAxis::kTensor,
                        collective::Operation::kAllGather, costs_.boundary_bytes()};
    writer.add(std::array{PassSegment{.traffic = parts}});
  }

  void send(PassWriter& writer, const Label* label, bool is_forward) const {
    if (crosses(is_forward, &Cluster::Place::node)) {
      const double seconds =
          p2p_bytes() / context_.planner.cluster().fabric.rate.bytes_per_second();
      writer.expose(Purpose::kPipeline, setup_.software.fabric_overhead(seconds, 2), true);
    }
    writer.add(send_action(label, is_forward));
  }

  [[nodiscard]] double p2p_bytes() const { return costs_.boundary_bytes() / setup_.grid.tp; }

  /// Whether the path to a neighbouring stage leaves the node or the site, whichever `border`
  /// selects.
  [[nodiscard]] bool crosses(bool is_forward, int Cluster::Place::*border) const {
    const ParallelGrid& grid = setup_.grid;
    const int neighbour = (stage_ + (is_forward ? 1 : grid.pp - 1)) % grid.pp;
    const auto& place_of = context_.planner.cluster().place_of;
    return place_of(stage_ * grid.stage_size()).*border !=
           place_of(neighbour * grid.stage_size()).*border;
  }

  /// Sends are windowed as on one connection: one message may be in flight, plus as many as fit in
  /// a bandwidth-delay product (BDP).
  [[nodiscard]] Pass::P2pSend send_action(const Label* label, bool is_forward) const {
    const Cluster& cluster = context_.planner.cluster();
    const bool is_long = crosses(is_forward, &Cluster::Place::site);
    const MessageCost& path = is_long ? cluster.long_haul : cluster.fabric;
    const Bytes size = std::llround(std::ceil(p2p_bytes()));
    const Bytes in_flight = bytes_in(2 * path.latency, cluster.fabric.rate);
    const auto window = static_cast<int>(1 + std::min(in_flight / size, 1_MiB));
    // Between sites, most of the wait for its acknowledgement is no use of the NIC.
    const bool goes_first = !is_long && crosses(is_forward, &Cluster::Place::node);
    return {label, is_forward, size, window, goes_first};
  }

  const TrainingSetup& setup_;
  PassContext& context_;
  MicroBatchCosts costs_;
  int stage_;
  Sharding sharding_;
  bool overlaps_;
  std::vector<std::vector<Bucket>> chunks_;
};

}  // namespace

StagePlan::StagePlan(const TrainingSetup& setup, CollectivePlanner& planner, int stage)
    : context_{planner, setup.software, stage, setup.merge_layers},
      schedule_(setup.schedule_of(stage)),
      micro_batches_(setup.micro_batches()) {
  StageWriter writer(setup, context_);
  prologue_ = writer.prologue();
  for (int chunk = 0; chunk < setup.interleave; ++chunk) {
    chunks_.push_back({writer.pass(chunk, true, true), writer.pass(chunk, true, false),
                       writer.pass(chunk, false, false), writer.pass(chunk, false, true)});
  }
  epilogue_ = writer.epilogue();
}

ScheduledPass StagePlan::pass_at(std::int64_t index) const {
  if (index == 0) return {&prologue_};
  if (index > schedule_->length()) return {&epilogue_};
  const auto [is_forward, place, micro_batch] = schedule_->at(index - 1);
  const Chunk& chunk = chunks_[place];
  if (is_forward) return {micro_batch == 0 ? &chunk.first_forward : &chunk.forward, micro_batch};
  return {micro_batch == micro_batches_ - 1 ? &chunk.last_backward : &chunk.backward, micro_batch};
}

double StagePlan::sum(double Pass::*figure) const {
  double total = prologue_.*figure + epilogue_.*figure;
  for (const Chunk& chunk : chunks_) {
    total += chunk.first_forward.*figure + chunk.last_backward.*figure +
             (micro_batches_ - 1) * (chunk.forward.*figure + chunk.backward.*figure);
  }
  return total;
}

}  // namespace sennit::training
