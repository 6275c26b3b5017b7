#include "training/outer_step.h"

#include "training/kernels.h"

namespace sennit::training {
namespace {

/// The weights as of the last exchange and the outer momentum are in FP32.
constexpr double kOuterValueSize = 4;

/// The change is the difference of two FP32 values. Nesterov's update reads and writes the
/// momentum, the shared weight and the site's own, and writes the 16-bit weight.
constexpr double kDifferenceBytes = 2 * kOuterValueSize;
constexpr double kOuterUpdateBytes = 6 * kOuterValueSize + 2;

/// Returns the weights that one rank exchanges in a period.
double outer_share(const ParallelGrid& grid, const Parameters& held) {
  using enum ParallelAxis;
  return held.dense / grid.size_of(kData) +
         held.expert / (grid.size_of(kExpertShard) * grid.size_of(kExpertReplica));
}

/// Ranks that keep the same optimizer's state each updated a part of it, and gather the rest.
void gather_new_weights(const TrainingSetup& setup, const PassContext& context,
                        const Parameters& held, PassWriter& writer) {
  using enum ParallelAxis;
  const auto gather = [&](double parameters, ParallelAxis shards, ParallelAxis replicas) {
    const bool is_sharded = setup.software.sharding != Sharding::kNone;
    const double kept = is_sharded ? parameters / setup.grid.size_of(shards) : parameters;
    const PlannedCollective* planned = context.plan(
        {"new weights", Purpose::kData, is_sharded ? replicas : shards,
         collective::Operation::kAllGather, kept / setup.diloco->fragments * kOuterValueSize, 4});
    if (planned != nullptr) writer.add(Pass::Work{.overlapped = planned});
  };
  gather(held.dense, kShard, kReplica);
  gather(held.expert, kExpertShard, kExpertReplica);
}

}  // namespace

OuterPasses write_outer_step(const TrainingSetup& setup, PassContext& context,
                             const Parameters& held) {
  const Diloco& diloco = *setup.diloco;
  const double weights = outer_share(setup.grid, held) / diloco.fragments;
  const auto add_kernel = [&](PassWriter& writer, double bytes) {
    const double moved = weights * (bytes + diloco.element_size) / setup.software.optimizer_speed;
    // Even a stage with no parameters must mark the end of its step.
    writer.add(
        std::array{PassSegment{std::max(KernelModel(setup).memory_bound(moved).seconds, 1e-9)}});
  };

  PassWriter start(context, "outer optimizer");
  PassWriter finish(context, "outer optimizer");
  PassWriter& sender = diloco.overlap_steps > 0 ? start : finish;
  add_kernel(sender, kDifferenceBytes);
  if (const PlannedCollective* planned =
          context.plan({"changes of weights", Purpose::kData, ParallelAxis::kOuter,
                        collective::Operation::kAllReduce, weights * diloco.element_size,
                        std::max(1, static_cast<int>(diloco.element_size))})) {
    sender.add(Pass::StartOuter{planned});
  }
  finish.add(Pass::AwaitOuter{});
  gather_new_weights(setup, context, held, finish);
  add_kernel(finish, kOuterUpdateBytes);
  finish.end_step();
  return {start.finish(), finish.finish()};
}

double outer_memory(const TrainingSetup& setup, const Parameters& held) {
  const Diloco& diloco = *setup.diloco;
  return outer_share(setup.grid, held) *
         (2 * kOuterValueSize + diloco.element_size / diloco.fragments);
}

double fragment_bytes(const TrainingSetup& setup) {
  double weights = 0;
  for (const LayerRange& range : layer_ranges_of(setup)) {
    weights += outer_share(setup.grid, parameters_of(setup, range));
  }
  return weights * setup.schedule->copies() * setup.grid.island_size() *
         setup.diloco->element_size / setup.diloco->fragments;
}

}  // namespace sennit::training
