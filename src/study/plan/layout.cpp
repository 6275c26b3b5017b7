#include "study/plan/layout.h"

#include <fmt/core.h>

#include "core/strings.h"
#include "scenario/read_software.h"

namespace sennit::study {

std::string Layout::degrees() const {
  std::string text;
  for (const auto& [name, degree] : {std::pair("tp", grid.tp), {"cp", grid.cp}, {"pp", grid.pp}}) {
    if (degree > 1) text += fmt::format("{} {} x ", name, degree);
  }
  text += fmt::format("dp {}", grid.dp);
  if (grid.ep > 1) text += fmt::format(", ep {}", grid.ep);
  if (grid.expert_tp != grid.tp) text += fmt::format(", expert_tp {}", grid.expert_tp);
  return text;
}

std::string Layout::pipeline() const {
  if (grid.pp == 1) return "";
  return interleave == 1 ? std::string(schedule) : fmt::format("{} x {}", schedule, interleave);
}

std::string Layout::recomputation() const {
  std::string name(training::kRecomputeNames[static_cast<std::size_t>(recompute)]);
  if (recompute == training::Recompute::kNone || recompute_layers == training::kMaxLayers)
    return name;
  return fmt::format("{}, {}", name, format_count(recompute_layers, "layer"));
}

std::string Layout::shards() const {
  std::string text(scenario::kShardings[static_cast<std::size_t>(sharding)]);
  if (reshards) text += ", resharded";
  return grid.replicas > 1 ? fmt::format("{}, {} replicas", text, grid.replicas) : text;
}

Layout layout_of(const training::TrainingSetup& setup) {
  return {setup.grid,         setup.micro_batch,   setup.software.sharding,
          setup.reshards,     setup.schedule_name, setup.interleave,
          setup.chunk_layers, setup.recompute,     setup.recompute_layers};
}

std::vector<Edit> keys_of(const Layout& layout, bool has_experts) {
  const auto number = [](int value) { return Value{std::int64_t{value}}; };
  const auto word = [](std::string_view text) { return Value{std::string(text)}; };
  const auto only_if = [](bool applies, Value value) {
    return applies ? std::optional(std::move(value)) : std::nullopt;
  };
  Value::Array layers;
  for (const int count : layout.stage_layers) layers.push_back(number(count));
  const training::ParallelGrid& grid = layout.grid;
  return {
      {"tp", number(grid.tp)},
      {"cp", number(grid.cp)},
      {"pp", number(grid.pp)},
      {"dp", number(grid.dp)},
      {"ep", number(grid.ep)},
      {"expert_tp", only_if(has_experts, number(grid.expert_tp))},
      {"micro_batch", number(layout.micro_batch)},
      {"sharding", word(scenario::kShardings[static_cast<std::size_t>(layout.sharding)])},
      {"reshard", only_if(layout.sharding == training::Sharding::kFull, {layout.reshards})},
      {"shard_replicas", number(grid.replicas)},
      {"schedule", word(layout.schedule)},
      {"interleave", number(layout.interleave)},
      {"stage_layers", Value{std::move(layers)}},
      {"recompute", word(training::kRecomputeNames[static_cast<std::size_t>(layout.recompute)])},
      {"recompute_layers", only_if(layout.recompute != training::Recompute::kNone &&
                                       layout.recompute_layers < training::kMaxLayers,
                                   number(layout.recompute_layers))}};
}

}  // namespace sennit::study
