#pragma once

#include <optional>

#include "training/diloco.h"
#include "training/grid.h"
#include "training/model.h"
#include "training/schedule.h"
#include "training/software.h"
#include "workload/lowering_cache.h"

namespace sennit::training {

enum class Recompute : std::uint8_t { kNone, kSelective, kFull };

inline constexpr auto kRecomputeNames =
    std::to_array<std::string_view>({"none", "selective", "full"});

/// The type of the layers' matrix products.
enum class Dtype : std::uint8_t { kBf16, kFp8, kMxfp8, kNvfp4 };

/// Returns the bytes of one element, with its share of its block's one-byte scale.
constexpr double size_of(Dtype dtype) {
  constexpr std::array kSizes = {2.0, 1.0, 1 + 1.0 / 32, 0.5 + 1.0 / 16};
  return kSizes[static_cast<std::size_t>(dtype)];
}

/// Figures that a job states outright, in place of what its GPU and its software would give.
struct Efficiency {
  std::optional<double> matmul;
  std::optional<double> fp8_matmul;
  std::optional<double> attention;
  std::optional<double> memory;
  std::optional<Duration> kernel;

  bool operator==(const Efficiency&) const = default;
};

/// What training and inference share: a model, spread over GPUs.
struct Deployment {
  Model model;
  ParallelGrid grid;
  Node node;
  Software software;
  Efficiency efficiency;
  Dtype dtype = Dtype::kBf16;
  /// These two apply to the data-parallel collectives of training, and to the all-reduces of
  /// inference.
  std::string_view algorithm = collective::kAuto;
  collective::Parameters algorithm_parameters{};
  Precision precision = Precision::kNative;
};

struct TrainingSetup : Deployment {
  int sequence = 0;
  int global_batch = 0;
  int micro_batch = 1;
  int steps = 1;
  std::string_view schedule_name;  // It is "file" for one that a file gives.
  SchedulePointer schedule;
  int interleave = 1;
  /// The layers of each chunk, in the model's order.
  std::vector<int> chunk_layers;
  Recompute recompute = Recompute::kNone;
  int recompute_layers = kMaxLayers;  // The first this many of each chunk.
  bool reshards = false;  // Under full sharding, every pass gathers its parameters anew.
  int gradient_size = 2;  // Bytes.
  int buckets = 1;        // The most buckets that a rank's parameters are split into.
  /// The busiest GPU's load over the mean, which layers take in turn. It is empty if the load is
  /// what a router that nothing forces would give.
  std::vector<double> expert_skew{1};
  int expert_nodes = 1;  // How many nodes an expert-parallel group lies on.
  std::uint64_t seed = 0;
  /// A pass sends each kind of its layers' traffic as one collective, which is cheaper to simulate.
  bool merge_layers = false;
  std::string_view across_sites;  // The kind of parallelism that alone crosses, if one does.
  std::optional<Diloco> diloco;
  std::optional<Duration> measured_step;

  [[nodiscard]] int micro_batches() const { return global_batch / micro_batch / grid.dp; }
  [[nodiscard]] int chunks() const { return grid.pp * interleave; }
  [[nodiscard]] PipelineShape shape() const { return {grid.pp, interleave, micro_batches()}; }
  [[nodiscard]] int stage_of(int chunk) const { return schedule->stage_of(shape(), chunk); }
};

struct InferenceSetup : Deployment {
  int batch = 1;  // The sequences that one replica serves at once.
  int prompt = 0;
  int output = 0;  // Tokens decoded after the first, which the prefill gives.
};

}  // namespace sennit::training
