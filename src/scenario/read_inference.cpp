#include <numeric>

#include "core/strings.h"
#include "scenario/read_deployment.h"
#include "scenario/read_model.h"
#include "training/inference_job.h"

namespace sennit::scenario {

WorkloadPointer read_inference(Section& job, const JobSetting& setting) {
  training::InferenceSetup setup{{.model = read_model(job), .software = {.fused_attention = true}}};
  const int in_node = std::gcd(setting.ranks, setting.simulation.scale_up.gpus);
  const int tp = job.integer("tp", {1, fabric::kMaxGpus}, std::gcd(in_node, setup.model.heads));
  require_divisor(job, "tp", tp, setting.ranks, "the job's " + format_count(setting.ranks, "GPU"));
  check_heads(job, setup.model, tp);
  setup.grid = {.tp = tp, .dp = setting.ranks / tp, .expert_tp = tp};
  setup.batch = job.integer("batch", {1, 65'536}, 1);
  setup.prompt = job.integer("prompt", {1, kMaxTokens});
  setup.output = job.integer("output", {1, 1'000'000}, 128);
  read_gpu(job, setting.simulation, setup);
  read_steering(job, setting, collective::Operation::kAllReduce, setup);
  const int tokens = setup.prompt + setup.output;
  require_bounded_time(job, "batch",
                       setup.model.flops_per_token(tokens) / 3 * tokens * setup.batch / tp,
                       setup.node);
  warn_unless_fits(job, footprint_of(setup), setup.node, "raise tp, or lower the batch");
  return make_job<training::InferenceJob>(job, setting, setup);
}

}  // namespace sennit::scenario
