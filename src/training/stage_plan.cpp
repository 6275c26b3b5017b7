#include "training/stage_plan.h"

#include <cmath>
#include <ranges>

#include <fmt/core.h>

namespace sennit::training {
namespace {

/// Layers whose parameters and gradients travel together.
struct Bucket {
  LayerRange range;
  std::vector<Pass::AsyncCollective> gathers;
  std::vector<Pass::AsyncCollective> reductions;
};

class StageWriter {
 public:
  StageWriter(const TrainingSetup& setup, PassContext& context, int stage)
      : setup_(setup),
        context_(context),
        costs_(setup),
        stage_(PassWriter::StageTraits::of(context, stage, setup.merge_layers)),
        sharding_(setup.software.sharding),
        overlaps_(setup.software.overlap.data) {
    const std::vector<LayerRange> ranges = layer_ranges_of(setup);
    for (int chunk = stage; chunk < setup.chunks(); chunk += setup.grid.pp) {
      chunks_.push_back(buckets_of(ranges[chunk]));
    }
  }

  /// Under ZeRO-1, this gathers the parameters that the previous step left in shards. Under ZeRO-3
  /// with overlap, it prefetches those of the first pass.
  Pass prologue() {
    PassWriter writer(context_, stage_, "");
    if (sharding_ == Sharding::kOptimizer) {
      for (const Bucket& bucket : std::views::join(chunks_)) queue(writer, bucket.gathers);
      if (!overlaps_) writer.add(Pass::Drain{});
    }
    writer.add(Pass::Prefetch{});
    return writer.finish();
  }

  /// `is_edge` marks a chunk's first forward pass of the step, or its last backward pass.
  Pass pass(int chunk, bool is_forward, bool is_edge) {
    const LayerRange whole = whole_of(chunks_[chunk]);
    const bool is_sharded = sharding_ == Sharding::kFull;
    std::vector<Bucket> buckets{{whole}};
    const bool receives = has_neighbour(whole, !is_forward);
    const bool sends = has_neighbour(whole, is_forward);
    if (is_sharded || (is_edge && overlaps_)) buckets = chunks_[chunk];
    if (!is_forward) std::ranges::reverse(buckets);
    // Every earlier stage waits for this pass. Gradients that competed with its layers' traffic
    // would delay the step once for each stage, so they leave afterwards, in the pipeline's bubble.
    if (!is_forward && !is_sharded && sends && layers_use_fabric(whole)) {
      buckets = {{.range = whole, .reductions = reductions_of(buckets)}};
    }
    const Label* message = context_.keep(
        Label::of(is_forward ? "activations" : "activation gradients", Purpose::kPipeline));

    PassWriter writer(context_, stage_, name_of(whole, is_forward));
    if (receives) receive(writer, {message, is_forward});
    for (std::size_t index = 0; index < buckets.size(); ++index) {
      const Bucket& bucket = buckets[index];
      if (is_sharded || is_forward) await_parameters(writer, std::span(buckets).subspan(index));
      writer.add(is_forward ? costs_.forward(bucket.range) : costs_.backward(bucket.range));
      if (sends && index + 1 == buckets.size()) writer.add(send_action(message, is_forward));
      if (!is_forward) queue(writer, bucket.reductions);
      if (is_sharded && !overlaps_) writer.add(Pass::Drain{});
    }
    Pass pass = writer.finish();
    if (!is_forward) pass.recompute = costs_.recomputation(whole);
    if (is_sharded && overlaps_) pass.prefetched = buckets.front().gathers;
    for (const Pass::AsyncCollective& gather : pass.prefetched) {
      pass.fabric_bytes += gather.planned->fabric_bytes;
    }
    if (sends && crosses(is_forward, &Cluster::Place::node)) pass.fabric_bytes += p2p_bytes();
    return pass;
  }

  /// Reduces the remaining gradients, all-reduces their norm, and runs the optimizer.
  Pass epilogue() {
    const ParallelGrid& grid = setup_.grid;
    PassWriter writer(context_, stage_, "optimizer");
    Parameters held;
    for (const Bucket& bucket : std::views::join(chunks_)) {
      if (!overlaps_ && sharding_ != Sharding::kFull) queue(writer, bucket.reductions);
      const Parameters more = parameters_of(setup_, bucket.range);
      held = {held.dense + more.dense, held.expert + more.expert};
    }
    writer.add(Pass::Drain{});
    const auto all_reduce = [&](std::string_view name, Purpose purpose, ParallelAxis axis,
                                double bytes) {
      const Traffic traffic{name, purpose, axis, collective::Operation::kAllReduce, bytes};
      if (const PlannedCollective* planned = context_.plan_collective(stage_.index, traffic)) {
        writer.add(Pass::Work{.overlapped = planned});
      }
    };
    if (setup_.model.tied && (stage_.index == 0 || stage_.index == grid.pp - 1)) {
      const int shards = sharding_ == Sharding::kFull ? grid.size_of(ParallelAxis::kData) : 1;
      all_reduce("tied embedding's gradients", Purpose::kPipeline, ParallelAxis::kPipelineEnds,
                 setup_.model.embedding_parameters() / grid.tp / shards * setup_.gradient_size);
    }
    Purpose widest = grid.pp > 1 ? Purpose::kPipeline : Purpose::kTensor;
    if (grid.size_of(ParallelAxis::kData) > 1) widest = Purpose::kData;
    all_reduce("gradient norm", widest, ParallelAxis::kAll, sizeof(float));
    // Even a stage with no parameters must mark the end of its step.
    writer.add(std::array{PassSegment{std::max(costs_.optimizer(held), 1e-9)}});
    writer.end_step();
    return writer.finish();
  }

 private:
  static LayerRange whole_of(const std::vector<Bucket>& buckets) {
    const LayerRange& first = buckets.front().range;
    const LayerRange& last = buckets.back().range;
    return {first.begin, last.end, first.has_embedding, last.has_output};
  }

  static std::vector<Pass::AsyncCollective> reductions_of(std::span<const Bucket> buckets) {
    std::vector<Pass::AsyncCollective> all;
    for (const Bucket& bucket : buckets) {
      all.insert(all.end(), bucket.reductions.begin(), bucket.reductions.end());
    }
    return all;
  }

  bool layers_use_fabric(const LayerRange& range) {
    return std::ranges::any_of(costs_.backward(range), [&](const PassSegment& segment) {
      const PlannedCollective* planned =
          segment.traffic ? context_.plan_collective(stage_.index, *segment.traffic) : nullptr;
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
    using enum collective::Operation;
    const int layers = range.end - range.begin;
    const int count = std::clamp(layers, 1, std::max(1, setup_.buckets / setup_.interleave));
    std::vector<Bucket> buckets(count);
    for (int index = 0; index < count; ++index) {
      Bucket& bucket = buckets[index];
      bucket.range = {range.begin + layers * index / count,
                      range.begin + layers * (index + 1) / count, range.has_embedding && index == 0,
                      range.has_output && index == count - 1};
      const Parameters held = parameters_of(setup_, bucket.range);
      for (const auto& [axis, parameters] : {std::pair{ParallelAxis::kData, held.dense},
                                             std::pair{ParallelAxis::kExpertData, held.expert}}) {
        const auto reduction = sharding_ == Sharding::kNone ? kAllReduce : kReduceScatter;
        const int size = setup_.gradient_size;
        const PlannedCollective* gradients = context_.plan_collective(
            stage_.index,
            {"gradients", Purpose::kData, axis, reduction, parameters * size, size, true});
        if (gradients == nullptr) continue;
        bucket.reductions.push_back({gradients});
        if (sharding_ == Sharding::kNone) continue;
        const Traffic weights{"parameters", Purpose::kData, axis, kAllGather, parameters * 2, 2,
                              true};
        bucket.gathers.push_back({context_.plan_collective(stage_.index, weights), overlaps_});
      }
    }
    return buckets;
  }

  /// Waits for the first bucket's parameters. Under ZeRO-3 with overlap, it then prefetches the
  /// next bucket's.
  void await_parameters(PassWriter& writer, std::span<const Bucket> buckets) const {
    const std::vector<Pass::AsyncCollective>& gathers = buckets.front().gathers;
    if (!overlaps_) {
      queue(writer, gathers);
      if (!gathers.empty()) writer.add(Pass::Drain{});
      return;
    }
    if (!gathers.empty()) writer.add(Pass::Await{static_cast<int>(gathers.size())});
    if (sharding_ != Sharding::kFull) return;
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

  [[nodiscard]] double p2p_bytes() const { return costs_.boundary_bytes() / setup_.grid.tp; }

  /// Whether the path to a neighbouring stage leaves the node or the site, whichever `border`
  /// selects.
  [[nodiscard]] bool crosses(bool is_forward, int Cluster::Place::*border) const {
    const ParallelGrid& grid = setup_.grid;
    const int neighbour = (stage_.index + (is_forward ? 1 : grid.pp - 1)) % grid.pp;
    const auto& place_of = context_.cluster().place_of;
    return place_of(stage_.index * grid.stage_size()).*border !=
           place_of(neighbour * grid.stage_size()).*border;
  }

  /// Sends are windowed as on one connection: one message may be in flight, plus as many as fit in
  /// a bandwidth-delay product (BDP).
  [[nodiscard]] Pass::P2pSend send_action(const Label* label, bool is_forward) const {
    const Cluster& cluster = context_.cluster();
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
  PassWriter::StageTraits stage_;
  Sharding sharding_;
  bool overlaps_;
  std::vector<std::vector<Bucket>> chunks_;
};

}  // namespace

StagePlan::StagePlan(const TrainingSetup& setup, PassContext& context, int stage)
    : schedule_(setup.schedule_of(stage)), micro_batches_(setup.micro_batches()) {
  StageWriter writer(setup, context, stage);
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
