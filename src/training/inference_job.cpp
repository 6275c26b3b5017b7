#include "training/inference_job.h"

#include "training/layer_costs.h"
#include "training/pass_program.h"

namespace sennit::training {

InferenceJob::InferenceJob(InferenceSetup setup, Cluster cluster)
    : setup_(std::move(setup)),
      planner_(setup_, std::move(cluster)),
      context_{planner_, setup_.software},
      prefill_(write_phase(false)),
      decode_(write_phase(true)) {}

std::unique_ptr<Program> InferenceJob::program(Rank rank) const {
  return run_passes(*this, setup_.grid, rank);
}

std::optional<double> InferenceJob::rough_bytes() const {
  const auto bytes_of = [](const Pass& pass) {
    return std::max(pass.fabric_bytes, pass.messages * kLeastMessage);
  };
  return setup_.grid.ranks() * (bytes_of(prefill_.pass) + setup_.output * bytes_of(decode_.pass));
}

InferenceJob::Phase InferenceJob::write_phase(bool is_decoding) {
  const Batch batch{.sequences = 1.0 * setup_.batch,
                    .queries = is_decoding ? 1.0 : setup_.prompt,
                    .keys = setup_.prompt + (is_decoding ? (setup_.output + 1) / 2.0 : 0),
                    .is_decoding = is_decoding};
  const Traffic sum{.name = "tensor all-reduce",
                    .bytes = batch.tokens() * setup_.model.hidden * kActivationSize,
                    .uses_job_algorithm = true};

  const LayerCosts costs(setup_, batch);
  std::vector<PassSegment> segments{{costs.embedding().forward.seconds}, {.traffic = sum}};
  for (int layer = 0; layer < setup_.model.layers; ++layer) {
    const LayerShape shape = layer_shape(setup_.model, layer, setup_.grid.tp, batch.keys);
    const double seconds = costs.layer(shape).all().forward.seconds;
    for (int block = 0; block < shape.blocks(); ++block) {
      segments.insert(segments.end(), {{seconds / shape.blocks()}, {.traffic = sum}});
    }
  }
  // Only each sequence's last token needs logits.
  segments.push_back({costs.output(batch.sequences).forward.seconds});

  PassWriter writer(context_, is_decoding ? "decode" : "prefill");
  writer.add(segments);
  writer.end_step();
  const PlannedCollective* planned = context_.plan(sum);
  return {writer.finish(), planned != nullptr ? planned->lowerings.front()->algorithm : ""};
}

ScheduledPass InferenceJob::pass_at(int /*stage*/, std::int64_t index) const {
  if (index > setup_.output) return {};
  return {index == 0 ? &prefill_.pass : &decode_.pass, static_cast<int>(index)};
}

}  // namespace sennit::training
