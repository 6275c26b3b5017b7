#include "training/inference_job.h"

#include "training/kernels.h"
#include "training/pass_program.h"

namespace sennit::training {

InferenceJob::InferenceJob(InferenceSetup setup, Cluster cluster)
    : setup_(std::move(setup)),
      catalogue_(setup_, std::move(cluster)),
      prefill_(write_phase(false)),
      decode_(write_phase(true)) {}

std::unique_ptr<Program> InferenceJob::program(Rank rank) const {
  return run_passes(*this, setup_.grid, rank);
}

std::optional<double> InferenceJob::rough_bytes() const {
  return setup_.grid.ranks() *
         (prefill_.pass.fabric_bytes + setup_.output * decode_.pass.fabric_bytes);
}

InferenceJob::Phase InferenceJob::write_phase(bool is_decoding) {
  const Kernels kernels(setup_);
  const Batch batch{.sequences = 1.0 * setup_.batch,
                    .queries = is_decoding ? 1.0 : setup_.prompt,
                    .keys = setup_.prompt + (is_decoding ? (setup_.output + 1) / 2.0 : 0),
                    .is_decoding = is_decoding};
  const Traffic sum{.name = "tensor all-reduce",
                    .bytes = batch.tokens() * setup_.model.hidden * kActivationSize,
                    .is_steered = true};

  std::vector<Segment> segments{{kernels.embedding(batch.tokens())}, {.traffic = sum}};
  for (int layer = 0; layer < setup_.model.layers; ++layer) {
    const LayerTimes times = kernels.layer(layer, batch);
    segments.insert(segments.end(), {{times.projections + times.attention + times.other},
                                     {.traffic = sum},
                                     {times.mlp + times.experts + times.norms},
                                     {.traffic = sum}});
  }
  // Only each sequence's last token needs logits.
  segments.push_back({kernels.output(batch.sequences)});

  PassWriter writer(catalogue_, PassWriter::Stage::of(catalogue_, 0, false),
                    is_decoding ? "decode" : "prefill");
  writer.add(segments);
  writer.end_step();
  const Exchange* exchange = catalogue_.exchange(0, sum);
  return {writer.finish(), exchange != nullptr ? exchange->recipes.front()->algorithm : ""};
}

Timetable::Turn InferenceJob::turn(int /*stage*/, std::int64_t index) const {
  if (index > setup_.output) return {};
  return {index == 0 ? &prefill_.pass : &decode_.pass, static_cast<int>(index)};
}

}  // namespace sennit::training
