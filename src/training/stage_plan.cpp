#include "training/stage_plan.h"

#include <cmath>
#include <ranges>

#include <fmt/core.h>

namespace sennit::training {
namespace {

/// Layers whose parameters and gradients travel together.
struct Bucket {
  Slice slice;
  std::vector<Pass::Queue> gathers;
  std::vector<Pass::Queue> reductions;
};

class StageWriter {
 public:
  StageWriter(const TrainingSetup& setup, Catalogue& catalogue, int stage)
      : setup_(setup),
        catalogue_(catalogue),
        costs_(setup),
        stage_(PassWriter::Stage::of(catalogue, stage, setup.merge_layers)),
        sharding_(setup.software.sharding),
        overlaps_(setup.software.overlap.data) {
    const std::vector<Slice> slices = slices_of(setup);
    for (int chunk = stage; chunk < setup.chunks(); chunk += setup.grid.pp) {
      chunks_.push_back(buckets_of(slices[chunk]));
    }
  }

  /// Gathers the parameters that the step before left in shards.
  Pass opening() {
    PassWriter writer(catalogue_, stage_, "");
    if (sharding_ == Sharding::kOptimizer) {
      for (const Bucket& bucket : std::views::join(chunks_)) queue(writer, bucket.gathers);
      if (!overlaps_) writer.add(Pass::Drain{});
    }
    writer.add(Pass::Prefetch{});
    return writer.finish();
  }

  /// `is_edge`: the step's first forward pass of that chunk, or its last backward one.
  Pass pass(int chunk, bool is_forward, bool is_edge) {
    const Slice whole = whole_of(chunks_[chunk]);
    const bool is_sharded = sharding_ == Sharding::kFull;
    std::vector<Bucket> buckets{{whole}};
    if (is_sharded || (is_edge && overlaps_)) buckets = chunks_[chunk];
    if (!is_forward) std::ranges::reverse(buckets);
    const bool takes = goes_on(whole, !is_forward);
    const bool hands = goes_on(whole, is_forward);
    const Label* message = catalogue_.keep(
        Label::of(is_forward ? "activations" : "activation gradients", Purpose::kPipeline));

    PassWriter writer(catalogue_, stage_, name_of(whole, is_forward));
    if (takes) take(writer, {message, is_forward});
    for (std::size_t index = 0; index < buckets.size(); ++index) {
      const Bucket& bucket = buckets[index];
      if (is_sharded || is_forward) fetch(writer, std::span(buckets).subspan(index));
      writer.add(is_forward ? costs_.forward(bucket.slice) : costs_.backward(bucket.slice));
      if (hands && index + 1 == buckets.size()) writer.add(hand(message, is_forward));
      if (!is_forward) queue(writer, bucket.reductions);
      if (is_sharded && !overlaps_) writer.add(Pass::Drain{});
    }
    Pass pass = writer.finish();
    if (is_sharded && overlaps_) pass.opening = buckets.front().gathers;
    for (const Pass::Queue& gather : pass.opening) {
      pass.fabric_bytes += gather.exchange->fabric_bytes;
    }
    if (hands && crosses(is_forward, &Cluster::Place::node)) pass.fabric_bytes += handed_bytes();
    return pass;
  }

  /// Sums the gradients that are left, agrees on their norm, and updates the weights.
  Pass closing() {
    const Grid& grid = setup_.grid;
    PassWriter writer(catalogue_, stage_, "optimizer");
    Parameters held;
    for (const Bucket& bucket : std::views::join(chunks_)) {
      if (!overlaps_ && sharding_ != Sharding::kFull) queue(writer, bucket.reductions);
      const Parameters more = parameters_of(setup_, bucket.slice);
      held = {held.dense + more.dense, held.expert + more.expert};
    }
    writer.add(Pass::Drain{});
    const auto all_reduce = [&](std::string_view name, Purpose purpose, Axis axis, double bytes) {
      const Traffic traffic{name, purpose, axis, collective::Operation::kAllReduce, bytes};
      if (const Exchange* exchange = catalogue_.exchange(stage_.index, traffic)) {
        writer.add(Pass::Work{.beside = exchange});
      }
    };
    if (setup_.model.tied && (stage_.index == 0 || stage_.index == grid.pp - 1)) {
      const int shards = sharding_ == Sharding::kFull ? grid.size_of(Axis::kData) : 1;
      all_reduce("tied embedding's gradients", Purpose::kPipeline, Axis::kPipelineEnds,
                 setup_.model.embedding_parameters() / grid.tp / shards * setup_.gradient_size);
    }
    Purpose widest = grid.pp > 1 ? Purpose::kPipeline : Purpose::kTensor;
    if (grid.size_of(Axis::kData) > 1) widest = Purpose::kData;
    all_reduce("gradient norm", widest, Axis::kAll, sizeof(float));
    // Even a stage with no parameters must mark the end of its step.
    writer.add(std::array{Segment{std::max(costs_.optimizer(held), 1e-9)}});
    writer.end_step();
    return writer.finish();
  }

 private:
  static Slice whole_of(const std::vector<Bucket>& buckets) {
    const Slice& first = buckets.front().slice;
    const Slice& last = buckets.back().slice;
    return {first.begin, last.end, first.has_embedding, last.has_output};
  }

  /// Whether another chunk lies that way.
  static bool goes_on(const Slice& slice, bool is_forward) {
    return !(is_forward ? slice.has_output : slice.has_embedding);
  }

  static std::string name_of(const Slice& slice, bool is_forward) {
    const std::string_view way = is_forward ? "forward" : "backward";
    if (slice.end == slice.begin) return std::string(way);
    if (slice.end == slice.begin + 1) return fmt::format("{}, layer {}", way, slice.begin);
    return fmt::format("{}, layers {}-{}", way, slice.begin, slice.end - 1);
  }

  static void queue(PassWriter& writer, std::span<const Pass::Queue> collectives) {
    for (const Pass::Queue& collective : collectives) writer.add(collective);
  }

  std::vector<Bucket> buckets_of(const Slice& slice) {
    using enum collective::Operation;
    const int layers = slice.end - slice.begin;
    const int count = std::clamp(layers, 1, std::max(1, setup_.buckets / setup_.interleave));
    std::vector<Bucket> buckets(count);
    for (int index = 0; index < count; ++index) {
      Bucket& bucket = buckets[index];
      bucket.slice = {slice.begin + layers * index / count,
                      slice.begin + layers * (index + 1) / count, slice.has_embedding && index == 0,
                      slice.has_output && index == count - 1};
      const Parameters held = parameters_of(setup_, bucket.slice);
      for (const auto& [axis, parameters] :
           {std::pair{Axis::kData, held.dense}, std::pair{Axis::kExpertData, held.expert}}) {
        const auto reduction = sharding_ == Sharding::kNone ? kAllReduce : kReduceScatter;
        const int size = setup_.gradient_size;
        const Exchange* gradients = catalogue_.exchange(
            stage_.index,
            {"gradients", Purpose::kData, axis, reduction, parameters * size, size, true});
        if (gradients == nullptr) continue;
        bucket.reductions.push_back({gradients});
        if (sharding_ == Sharding::kNone) continue;
        const Traffic weights{"parameters", Purpose::kData, axis, kAllGather, parameters * 2, 2,
                              true};
        bucket.gathers.push_back({catalogue_.exchange(stage_.index, weights), overlaps_});
      }
    }
    return buckets;
  }

  /// Waits for the first bucket's parameters. Fully sharded, it then asks for the next one's.
  void fetch(PassWriter& writer, std::span<const Bucket> buckets) const {
    const std::vector<Pass::Queue>& gathers = buckets.front().gathers;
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

  void take(PassWriter& writer, const Pass::Take& wait) const {
    writer.add(wait);
    if (setup_.software.sequence_parallel) return;
    // Each rank was sent only its part.
    const Traffic parts{"activations' parts", Purpose::kPipeline, Axis::kTensor,
                        collective::Operation::kAllGather, costs_.boundary_bytes()};
    writer.add(std::array{Segment{.traffic = parts}});
  }

  [[nodiscard]] double handed_bytes() const { return costs_.boundary_bytes() / setup_.grid.tp; }

  /// Whether the way to a neighbouring stage leaves the node, or the site.
  [[nodiscard]] bool crosses(bool is_forward, int Cluster::Place::*border) const {
    const Grid& grid = setup_.grid;
    const int neighbour = (stage_.index + (is_forward ? 1 : grid.pp - 1)) % grid.pp;
    const auto& place_of = catalogue_.cluster().place_of;
    return place_of(stage_.index * grid.stage_size()).*border !=
           place_of(neighbour * grid.stage_size()).*border;
  }

  /// Messages follow each other as on one connection: no more are out than a round trip holds.
  [[nodiscard]] Pass::Hand hand(const Label* label, bool is_forward) const {
    const Cluster& cluster = catalogue_.cluster();
    const MessageCost& path =
        crosses(is_forward, &Cluster::Place::site) ? cluster.long_haul : cluster.fabric;
    const Bytes size = std::llround(std::ceil(handed_bytes()));
    const Bytes in_flight = bytes_in(2 * path.latency, cluster.fabric.rate);
    return {label, is_forward, size, static_cast<int>(1 + std::min(in_flight / size, 1_MiB))};
  }

  const TrainingSetup& setup_;
  Catalogue& catalogue_;
  Costs costs_;
  PassWriter::Stage stage_;
  Sharding sharding_;
  bool overlaps_;
  std::vector<std::vector<Bucket>> chunks_;
};

}  // namespace

StagePlan::StagePlan(const TrainingSetup& setup, Catalogue& catalogue, int stage)
    : schedule_(setup.schedule_of(stage)), micro_batches_(setup.micro_batches()) {
  StageWriter writer(setup, catalogue, stage);
  opening_ = writer.opening();
  for (int chunk = 0; chunk < setup.interleave; ++chunk) {
    chunks_.push_back({writer.pass(chunk, true, true), writer.pass(chunk, true, false),
                       writer.pass(chunk, false, false), writer.pass(chunk, false, true)});
  }
  closing_ = writer.closing();
}

Timetable::Turn StagePlan::turn(std::int64_t index) const {
  if (index == 0) return {&opening_};
  if (index > schedule_->length()) return {&closing_};
  const auto [is_forward, place, micro_batch] = schedule_->at(index - 1);
  const Chunk& chunk = chunks_[place];
  if (is_forward) return {micro_batch == 0 ? &chunk.first_forward : &chunk.forward, micro_batch};
  return {micro_batch == micro_batches_ - 1 ? &chunk.last_backward : &chunk.backward, micro_batch};
}

double StagePlan::sum(double Pass::*figure) const {
  double total = opening_.*figure + closing_.*figure;
  for (const Chunk& chunk : chunks_) {
    total += chunk.first_forward.*figure + chunk.last_backward.*figure +
             (micro_batches_ - 1) * (chunk.forward.*figure + chunk.backward.*figure);
  }
  return total;
}

}  // namespace sennit::training
