#include "training/stage_plan.h"

#include <ranges>

#include <fmt/core.h>

#include "training/pass_pair.h"
#include "training/stage_links.h"

namespace sennit::training {
namespace {

using Collectives = std::vector<Pass::AsyncCollective>;

/// Layers whose parameters and gradients travel together.
struct Bucket {
  LayerRange range;
  Collectives gathers;
  Collectives reductions;
  Collectives replica_sums;   // Under hybrid sharding, these follow a step's last reductions.
  bool is_in_bubble = false;  // Its collectives run while the stage would stand idle.
};

class StageWriter {
 public:
  StageWriter(const TrainingSetup& setup, PassContext& context)
      : setup_(setup),
        context_(context),
        costs_(setup),
        links_(setup, context, costs_.boundary_bytes()),
        stage_(context.stage),
        sharding_(setup.software.sharding),
        overlaps_(setup.software.overlap.data),
        numbers_(chunks_on(setup, stage_)) {
    const std::vector<LayerRange> ranges = layer_ranges_of(setup);
    for (const int chunk : numbers_) chunks_.push_back(plan_buckets(ranges[chunk % ranges.size()]));
  }

  [[nodiscard]] Parameters held() const {
    Parameters sum;
    for (const Bucket& bucket : std::views::join(chunks_))
      sum += parameters_of(setup_, bucket.range);
    return sum;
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

  /// A pair starts when it has both its messages, and sends both when it ends.
  Pass pass(const Slot& slot) {
    if (slot.task.kind == PassKind::kSendForward || slot.task.kind == PassKind::kSendBackward) {
      return deferred_send(slot.task);
    }
    std::vector<Task> tasks{slot.task};
    if (slot.beside) tasks.push_back(*slot.beside);
    std::vector<Bucket> buckets;
    std::vector<std::vector<PassSegment>> segments;
    std::string name;
    int messages = 0;
    for (const Task& task : tasks) {
      const std::size_t earlier = segments.size();
      for (Bucket& bucket : buckets_in_pass(task)) {
        segments.push_back(costs_.pass(task.kind, bucket.range));
        buckets.push_back(std::move(bucket));
      }
      if (earlier > 0 && setup_.grid.ep > 1) {
        overlap_expert_traffic(std::span(segments).first(earlier),
                               std::span(segments).subspan(earlier));
      }
      name += (earlier > 0 ? ", with " : "") + name_of(task);
      messages += (links_.receives(task) ? 1 : 0) + (links_.sends(task) ? 1 : 0);
    }
    segments.front().push_back({.host = messages * setup_.software.call});

    PassWriter writer(context_, name);
    writer.pace(segments);
    for (const Task& task : tasks) links_.receive(writer, task);
    add_buckets(writer, tasks, buckets, segments);
    Pass pass = writer.finish();
    if (const Task& last = tasks.back();
        last.kind == PassKind::kBackward || last.kind == PassKind::kInputGradient) {
      pass.recompute = costs_.recomputation(whole_of(last));
    }
    if (setup_.reshards && overlaps_) pass.prefetched = buckets.front().gathers;
    for (const Pass::AsyncCollective& gather : pass.prefetched) {
      pass.fabric_bytes += gather.planned->fabric_bytes;
    }
    return pass;
  }

  /// Reduces the remaining gradients, all-reduces their norm, and runs the optimizer.
  Pass epilogue() {
    const ParallelGrid& grid = setup_.grid;
    PassWriter writer(context_, "optimizer");
    for (const Bucket& bucket : std::views::join(chunks_)) {
      if (overlaps_ || setup_.reshards) break;
      queue(writer, bucket.reductions);
      queue(writer, bucket.replica_sums);
    }
    writer.add(Pass::Drain{});
    const auto all_reduce = [&](std::string_view name, Purpose purpose, ParallelAxis axis,
                                double bytes) {
      const Traffic traffic{name, purpose, axis, collective::Operation::kAllReduce, bytes};
      if (const PlannedCollective* planned = context_.plan(traffic)) {
        writer.add(Pass::Work{.overlapped = planned});
      }
    };
    if (setup_.schedule->copies() > 1) {
      const double reduced = sharding_ == Sharding::kNone ? held().all() : held().shard(grid);
      all_reduce("gradients of both copies", Purpose::kPipeline, ParallelAxis::kMirror,
                 reduced * setup_.gradient_size);
    }
    if (has_two_tied_embeddings(setup_) && (stage_ == 0 || stage_ == grid.pp - 1)) {
      const int shards = sharding_ == Sharding::kFull ? grid.size_of(ParallelAxis::kShard) : 1;
      all_reduce("tied embedding's gradients", Purpose::kPipeline, ParallelAxis::kMirror,
                 setup_.model.embedding_parameters() / grid.tp / shards * setup_.gradient_size);
    }
    Purpose widest = grid.pp > 1 ? Purpose::kPipeline : Purpose::kTensor;
    if (grid.size_of(ParallelAxis::kData) > 1) widest = Purpose::kData;
    if (grid.islands == 1) {
      all_reduce("gradient norm", widest, ParallelAxis::kAll, sizeof(float));
    } else {
      all_reduce("gradient norm", widest, ParallelAxis::kIsland, sizeof(float));
      all_reduce("gradient norm", Purpose::kPipeline, ParallelAxis::kPipeline, sizeof(float));
    }
    writer.add_stall(setup_.software.step_overhead);
    // Even a stage with no parameters must mark the end of its step.
    writer.add(std::array{PassSegment{std::max(costs_.optimizer(held()), 1e-9)}});
    writer.end_step();
    return writer.finish();
  }

 private:
  [[nodiscard]] const std::vector<Bucket>& buckets_of(const Task& task) const {
    return chunks_[std::ranges::find(numbers_, task.chunk) - numbers_.begin()];
  }

  [[nodiscard]] LayerRange whole_of(const Task& task) const {
    const std::vector<Bucket>& buckets = buckets_of(task);
    LayerRange whole = buckets.front().range;
    whole.end = buckets.back().range.end;
    whole.has_output = buckets.back().range.has_output;
    return whole;
  }

  Pass deferred_send(const Task& task) {
    PassWriter writer(context_, "send");
    links_.send(writer, task);
    writer.add(Pass::Prefetch{});
    return writer.finish();
  }

  void add_buckets(PassWriter& writer, std::span<const Task> tasks, std::span<const Bucket> buckets,
                   std::span<const std::vector<PassSegment>> segments) {
    for (std::size_t index = 0; index < buckets.size(); ++index) {
      await_parameters(writer, buckets.subspan(index));
      writer.add(segments[index]);
      add_interference(writer, buckets[index], segments[index]);
      if (index + 1 == buckets.size()) {
        for (const Task& task : tasks) links_.send(writer, task);
      }
      queue(writer, buckets[index].reductions);
      if (setup_.reshards && !overlaps_) writer.add(Pass::Drain{});
    }
  }

  /// Returns a pass's buckets in the order that it takes them, each with only the gathers that the
  /// pass waits for and the reductions that it starts. Input gradients need the parameters, and
  /// weight gradients do not.
  std::vector<Bucket> buckets_in_pass(const Task& task) {
    using enum PassKind;
    const LayerRange whole = whole_of(task);
    if (!setup_.reshards && !(task.is_edge && overlaps_)) return {{whole}};
    // Later stages start late, and end early unless they have put off their weight gradients.
    const bool has_bubble = !chunks_.front().front().range.has_embedding;
    std::vector<Bucket> buckets = buckets_of(task);
    for (Bucket& bucket : buckets) {
      if (task.is_edge)
        std::ranges::copy(bucket.replica_sums, std::back_inserter(bucket.reductions));
      if (task.kind == kForward || task.kind == kInputGradient) bucket.reductions.clear();
      if (task.kind == kWeightGradient || (task.kind != kForward && !setup_.reshards)) {
        bucket.gathers.clear();
      }
      bucket.is_in_bubble = has_bubble && !setup_.reshards && task.kind != kWeightGradient;
    }
    if (task.kind == kForward) return buckets;
    std::ranges::reverse(buckets);
    // Every earlier stage waits for this pass. Gradients that competed with its layers' traffic
    // would delay the step once for each stage, so they leave afterwards, in the pipeline's bubble.
    if (!setup_.reshards && task.kind == kBackward && !whole.has_embedding &&
        layers_use_fabric(whole)) {
      return {{.range = whole, .reductions = reductions_of(buckets), .is_in_bubble = has_bubble}};
    }
    return buckets;
  }

  /// A bucket's collectives run beside the compute of a neighbouring bucket, and slow it. One
  /// bucket of a stage has no such neighbour.
  void add_interference(PassWriter& writer, const Bucket& bucket,
                        std::span<const PassSegment> segments) const {
    if (!overlaps_ || bucket.is_in_bubble) return;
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
    return std::ranges::any_of(costs_.pass(PassKind::kBackward, range),
                               [&](const PassSegment& segment) {
                                 const PlannedCollective* planned =
                                     segment.traffic ? context_.plan(*segment.traffic) : nullptr;
                                 return planned != nullptr && !planned->is_inside_nodes;
                               });
  }

  [[nodiscard]] std::string name_of(const Task& task) const {
    constexpr auto kNames = std::to_array<std::string_view>(
        {"forward", "backward", "input gradients", "weight gradients"});
    const std::string_view way = kNames[static_cast<std::size_t>(task.kind)];
    const LayerRange range = whole_of(task);
    if (range.end == range.begin) return std::string(way);
    if (range.end == range.begin + 1) return fmt::format("{}, layer {}", way, range.begin);
    return fmt::format("{}, layers {}-{}", way, range.begin, range.end - 1);
  }

  static void queue(PassWriter& writer, std::span<const Pass::AsyncCollective> collectives) {
    for (const Pass::AsyncCollective& collective : collectives) writer.add(collective);
  }

  std::vector<Bucket> plan_buckets(const LayerRange& range) {
    using enum ParallelAxis;
    const int layers = range.end - range.begin;
    const int count =
        std::clamp(layers, 1, std::max(1, setup_.buckets / static_cast<int>(numbers_.size())));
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

  const TrainingSetup& setup_;
  PassContext& context_;
  MicroBatchCosts costs_;
  StageLinks links_;
  int stage_;
  Sharding sharding_;
  bool overlaps_;
  std::vector<int> numbers_;  // Of the stage's chunks.
  std::vector<std::vector<Bucket>> chunks_;
};

}  // namespace

StagePlan::StagePlan(const TrainingSetup& setup, CollectivePlanner& planner, int stage)
    : setup_(setup),
      context_{planner, setup.software, stage, setup.merge_layers},
      order_(setup.schedule->order(setup.shape(), stage)),
      passes_in_order_(order_->length()) {
  StageWriter writer(setup, context_);
  prologue_ = writer.prologue();
  for (const auto& [slot, times] : order_->tally()) {
    places_.emplace(slot.form(), forms_.size());
    forms_.push_back({writer.pass(slot), slot.task.kind, times});
  }
  epilogue_ = writer.epilogue();
  if (setup.diloco) outer_ = write_outer_step(setup, context_, writer.held());
}

ScheduledPass StagePlan::pass_at(int step, std::int64_t index) const {
  if (outer_) {
    const int place = setup_.diloco->place_of(step, setup_.steps);
    if (index == 0) return {place == 0 ? &outer_->start : &nothing_};
    if (index == length() - 1) {
      return {.pass = place == setup_.diloco->window() - 1 ? &outer_->finish : &nothing_,
              .step = step};
    }
    --index;
  }
  if (index == 0) return {&prologue_};
  if (index > passes_in_order_) return {.pass = &epilogue_, .step = step};
  const Slot slot = order_->at(index - 1);
  return {&forms_[places_.find(slot.form())->second].pass, slot.task.micro_batch,
          slot.beside ? slot.beside->micro_batch : -1};
}

std::set<int> StagePlan::receivers() const {
  std::set<int> stages;
  for (const Form& form : forms_) {
    for (const Pass::Action& action : form.pass.actions) {
      if (const auto* send = std::get_if<Pass::P2pSend>(&action))
        stages.insert(send->message.stage);
    }
  }
  return stages;
}

double StagePlan::sum(double Pass::*figure, double exchanges) const {
  double total = prologue_.*figure + epilogue_.*figure;
  for (const Form& form : forms_) total += static_cast<double>(form.times) * form.pass.*figure;
  if (outer_) total += exchanges * (outer_->start.*figure + outer_->finish.*figure);
  return total;
}

PipelineTimes::Stage StagePlan::times() const {
  const auto mean_of = [&](PassKind kind) {
    double seconds = 0;
    for (const Form& form : forms_) {
      if (form.kind == kind) seconds += static_cast<double>(form.times) * form.pass.seconds;
    }
    return seconds / setup_.micro_batches();
  };
  return {mean_of(PassKind::kForward), mean_of(PassKind::kInputGradient),
          mean_of(PassKind::kWeightGradient)};
}

}  // namespace sennit::training
