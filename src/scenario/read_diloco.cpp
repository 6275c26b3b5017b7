#include "scenario/read_diloco.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/strings.h"
#include "scenario/read_crossing.h"
#include "scenario/read_deployment.h"

namespace sennit::scenario {
namespace {

constexpr int kMaxDilocoPeriod = 100'000;

constexpr auto kOuterPrecisions = words({"fp32", "bf16", "fp8", "fp4"});
constexpr std::array kOuterElementSizes = {4.0, 2.0, 1 + 4.0 / 128, 0.5 + 4.0 / 128};

constexpr std::array kDilocoKeys = {
    Key{"period", Key::Integer{1, kMaxDilocoPeriod},
        "The steps in which the sites average every weight once."},
    Key{"fragments", Key::Integer{1, kMaxDilocoPeriod, 1},
        "The weights are cut into this many equal parts, and one is exchanged every `period / "
        "fragments` steps."},
    Key{"overlap_steps", Key::Integer{0, kMaxDilocoPeriod - 1, 0},
        "Training goes on for this many steps before it waits for an exchange."},
    Key{"precision", Key::Choice{kOuterPrecisions, "bf16"},
        "The type of the weights' changes on the wire. `fp8` and `fp4` add a scale for each 128."},
};

training::Diloco read_diloco_table(Section& table) {
  training::Diloco diloco{.period = table.integer("period"),
                          .fragments = table.integer("fragments"),
                          .overlap_steps = table.integer("overlap_steps"),
                          .element_size = kOuterElementSizes[table.choice("precision")]};
  require_divisor(table, "fragments", diloco.fragments, diloco.period,
                  fmt::format("the period of {}", format_count(diloco.period, "step")));
  if (diloco.overlap_steps >= diloco.interval()) {
    table.refuse("overlap_steps",
                 fmt::format("reaches the next exchange, which is period / fragments = {} later; "
                             "write {} or less",
                             format_count(diloco.interval(), "step"), diloco.interval() - 1));
  }
  return diloco;
}

}  // namespace

Key diloco_key() {
  return Key{"diloco", table_of(kDilocoKeys),
             "Streaming DiLoCo: each site trains alone, and now and then they average their "
             "weights. The result times steps, and not convergence."}
      .by_default("none");
}

void read_diloco(Section& job, const JobContext& context, training::TrainingSetup& setup) {
  if (!job.has("diloco")) return;
  const training::Diloco diloco = read_diloco_table(job.table("diloco"));
  const GpusBySite sites = gpus_by_site(context);
  if (sites.size() == 1) return job.warn("diloco", "is not applied: the job is in one site");
  training::ParallelGrid& grid = setup.grid;
  grid.islands = static_cast<int>(sites.size());
  const auto is_unlike = [&](const auto& site) { return site.size() != sites.front().size(); };
  if (grid.dp % grid.islands != 0 || std::ranges::any_of(sites, is_unlike)) {
    job.refuse("diloco", fmt::format("needs each of the {} sites to hold as many whole replicas of "
                                     "{}; change the placement, or tp, cp or pp",
                                     sites.size(), format_count(grid.ranks() / grid.dp, "GPU")));
  }
  const int holders = grid.island_size() / grid.expert_tp;
  require_divisor(
      job, "ep", grid.ep, holders,
      fmt::format("{}, which is a stage's GPUs in one of DiLoCo's sites over expert_tp", holders));
  setup.diloco = diloco;
}

}  // namespace sennit::scenario
