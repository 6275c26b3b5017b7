#pragma once

#include "training/grid.h"
#include "training/model.h"
#include "training/schedule.h"
#include "training/software.h"
#include "workload/lowering_cache.h"

namespace sennit::training {

enum class Recompute : std::uint8_t { kNone, kSelective, kFull };

inline constexpr auto kRecomputeNames =
    std::to_array<std::string_view>({"none", "selective", "full"});

/// What training and inference share: a model, spread over GPUs.
struct Deployment {
  Model model;
  ParallelGrid grid;
  Node node;
  Software software;
  Efficiency efficiency;
  bool fp8 = false;  // The layers' matmuls run in FP8.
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
  std::string_view schedule_name;
  ScheduleFactory schedule;
  int interleave = 1;
  /// The layers of each chunk, in the model's order. Chunk c is on stage c mod pp.
  std::vector<int> chunk_layers;
  Recompute recompute = Recompute::kNone;
  int gradient_size = 2;  // Bytes.
  int buckets = 1;        // The most buckets that a rank's parameters are split into.
  double expert_skew = 1;
  std::uint64_t seed = 0;
  /// A pass sends each kind of its layers' traffic as one collective, which is cheaper to simulate.
  bool merge_layers = false;
  std::string_view across_sites;  // The kind of parallelism that alone crosses, if one does.

  [[nodiscard]] int micro_batches() const { return global_batch / micro_batch / grid.dp; }
  [[nodiscard]] int chunks() const { return grid.pp * interleave; }
  [[nodiscard]] std::unique_ptr<const PipelineSchedule> schedule_of(int stage) const {
    return schedule({grid.pp, interleave, micro_batches()}, stage);
  }
};

struct InferenceSetup : Deployment {
  int batch = 1;  // The sequences that one replica serves at once.
  int prompt = 0;
  int output = 0;  // Tokens decoded after the first, which the prefill gives.
};

}  // namespace sennit::training
