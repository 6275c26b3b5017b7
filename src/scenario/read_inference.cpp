#include <numeric>

#include "core/strings.h"
#include "scenario/read_deployment.h"
#include "scenario/read_model.h"
#include "training/inference_job.h"

namespace sennit::scenario {

namespace {

constexpr std::array kInferenceKeys = {
    Key{"tp", Key::Integer{1, fabric::kMaxGpus},
        "Tensor parallelism. The job's other GPUs are replicas."}
        .by_default("a node's GPUs"),
    Key{"batch", Key::Integer{1, 65'536, 1}, "The sequences that each replica serves at once."},
    Key{"prompt", Key::Integer{1, kMaxTokens}, "The tokens of each prompt."},
    Key{"output", Key::Integer{1, 1'000'000, 128},
        "The tokens decoded for each. Every one is costed at the mean context."},
};

WorkloadPointer read_inference(Section& job, const JobContext& context) {
  training::InferenceSetup setup{{.model = read_model(job)}};
  const int in_node = std::gcd(context.ranks, context.simulation.scale_up.gpus);
  const int tp = job.integer("tp", {.fallback = std::gcd(in_node, setup.model.common_heads())});
  require_divisor(job, "tp", tp, context.ranks, "the job's " + format_count(context.ranks, "GPU"));
  check_heads(job, setup.model, tp);
  setup.grid = {.tp = tp, .dp = context.ranks / tp, .expert_tp = tp};
  setup.batch = job.integer("batch");
  setup.prompt = job.integer("prompt");
  setup.output = job.integer("output");
  read_gpu(job, context.simulation, setup);
  read_algorithm_and_precision(job, context, collective::Operation::kAllReduce, setup);
  const int tokens = setup.prompt + setup.output;
  require_bounded_time(job, "batch",
                       setup.model.flops_per_token(tokens) / 3 * tokens * setup.batch / tp,
                       setup.node);
  warn_unless_fits(job, memory_usage_of(setup), setup.node, "raise tp, or lower the batch");
  return make_job<training::InferenceJob>(job, context, setup);
}

}  // namespace
}  // namespace sennit::scenario

SENNIT_BUILT_IN(inference_job) {
  using namespace sennit::scenario;
  static const auto keys = concat(kInferenceKeys, deployment_keys());
  static const JobType kind{"inference", "The prefill and decoding of one served batch.", keys,
                            read_inference};
  registry.add(kind);
}
