#include "training/pass_writer.h"

#include <cmath>
#include <numeric>

namespace sennit::training {
namespace {

/// Calls `visit` with each group along an axis that has members in a stage.
template <class Visit>
void for_each_group(const Grid& grid, int stage, Axis axis, Visit visit) {
  const Rank first = stage * grid.stage_size();
  int seen = 0;
  for (Rank rank = first; rank < first + grid.stage_size(); ++rank) {
    if (grid.group_index(axis, rank) < seen) continue;
    ++seen;
    visit(grid.group_of(axis, rank));
  }
}

double& part(ByPurpose<double>& parts, Purpose purpose) {
  return parts[static_cast<std::size_t>(purpose)];
}

}  // namespace

Catalogue::Catalogue(const Deployment& deployment, Cluster cluster, std::vector<double> loads)
    : deployment_(deployment), recipe_cache_(std::move(cluster)), loads_(std::move(loads)) {}

const Exchange* Catalogue::exchange(int stage, const Traffic& traffic) {
  const int members = grid().size_of(traffic.axis);
  if (members == 1 || traffic.bytes <= 0) return nullptr;
  if (traffic.axis == Axis::kAll) stage = 0;
  const auto [entry, is_new] = exchanges_.try_emplace({stage, traffic});
  Exchange& exchange = entry->second;
  if (!is_new) return &exchange;

  const bool is_all_to_all = traffic.operation == collective::Operation::kAllToAll;
  Request request{.operation = traffic.operation,
                  .size = std::llround(std::ceil(std::min<double>(traffic.bytes, kLargestFlow))),
                  .element_size = traffic.element_size};
  if (traffic.is_steered) {
    request.algorithm = deployment_.algorithm;
    request.parameters = deployment_.algorithm_parameters;
    request.precision = deployment_.precision;
  }
  if (is_all_to_all && !loads_.empty()) request.skew = {&loads_, traffic.returns};

  exchange.label = Label::of(std::string(traffic.name), traffic.purpose);
  exchange.axis = traffic.axis;
  for_each_group(grid(), stage, traffic.axis, [&](const Group& group) {
    const Recipe& recipe = recipe_cache_.recipe(request, group);
    exchange.recipes.push_back(&recipe);
    exchange.seconds = std::max(exchange.seconds, to_seconds(recipe.estimate));
    if (recipe.plans.empty()) return;
    exchange.is_inside_nodes = false;
    exchange.messages = is_all_to_all ? members - recipe.layout.per_node : 1;
    exchange.fabric_bytes = traffic.bytes * bus_factor(traffic.operation, members) /
                            (is_all_to_all ? 1 : recipe.layout.per_node);
  });
  return &exchange;
}

bool Catalogue::is_inside_nodes(int stage, Axis axis) const {
  bool is_inside = true;
  for_each_group(grid(), stage, axis, [&](const Group& group) {
    const int node = cluster().place_of(group.first).node;
    for (int member = 1; is_inside && member < group.size; ++member) {
      is_inside = cluster().place_of(group.rank_of(member)).node == node;
    }
  });
  return is_inside;
}

double Catalogue::load_of(Rank rank) const {
  return loads_.empty() ? 1 : loads_[grid().group_of(Axis::kExpert, rank).member_of(rank)];
}

double Catalogue::peak_load() const { return loads_.empty() ? 1 : std::ranges::max(loads_); }

PassWriter::Stage PassWriter::Stage::of(const Catalogue& catalogue, int index, bool merges_layers) {
  return {index, catalogue.grid().tp > 1 && catalogue.is_inside_nodes(index, Axis::kTensor),
          catalogue.peak_load() == 1 || catalogue.is_inside_nodes(index, Axis::kExpert),
          merges_layers};
}

void PassWriter::add(std::span<const Segment> segments) {
  std::vector<std::pair<Segment, int>> runs;
  for (const Segment& segment : segments) {
    const auto same = stage_.merges_layers
                          ? std::ranges::find(runs, segment, &std::pair<Segment, int>::first)
                          : runs.end();
    if (same == runs.end()) {
      runs.emplace_back(segment, 1);
    } else {
      ++same->second;
    }
  }
  for (const auto& [segment, repeats] : runs) add(segment, repeats);
}

void PassWriter::add(const Pass::Action& action) {
  flush();
  pass_.actions.push_back(action);
  if (const auto* queue = std::get_if<Pass::Queue>(&action)) count(*queue->exchange);
}

Pass PassWriter::finish() {
  flush();
  return std::move(pass_);
}

void PassWriter::add(const Segment& segment, int repeats) {
  const Exchange* once =
      segment.traffic ? catalogue_.exchange(stage_.index, *segment.traffic) : nullptr;
  if (once == nullptr) return add_compute(segment, repeats);

  const double beside = segment.compute + segment.expert_compute * catalogue_.peak_load();
  double& exposed = part(seconds_, segment.traffic->purpose);
  if (once->is_inside_nodes) {
    const double hidden = beside + std::min(segment.hidden_share * once->seconds, segment.cover);
    exposed += repeats * std::max(once->seconds - hidden, 0.0);
    return add_compute(segment, repeats);
  }
  Traffic traffic = *segment.traffic;
  traffic.bytes *= repeats;
  const Exchange* all = catalogue_.exchange(stage_.index, traffic);
  // One large collective starts once, where the layers' own would each pay for it.
  exposed += std::max(
      0.0, repeats * std::max(once->seconds, beside) - std::max(all->seconds, repeats * beside));
  flush();
  add_compute(segment, repeats);
  flush(all);
}

void PassWriter::add_compute(const Segment& segment, int repeats) {
  const double seconds =
      repeats * (segment.compute + segment.expert_compute * catalogue_.peak_load());
  part(seconds_, Purpose::kCompute) += seconds;
  pass_.compute += seconds;
  if (!stage_.experts_wait) per_load_ += repeats * segment.expert_compute;
}

void PassWriter::flush(const Exchange* beside, bool ends_step) {
  const double total = std::accumulate(seconds_.begin(), seconds_.end(), 0.0);
  Pass::Work work{.beside = beside};
  if (total > 0) {
    for (double& seconds : seconds_) seconds /= total;
    work.label = catalogue_.keep({name_, seconds_, ends_step});
    work.fixed = scale(1s, std::max(total - per_load_ * catalogue_.peak_load(), 0.0));
    work.per_load = scale(1s, per_load_);
    work.is_together = stage_.is_together && per_load_ == 0;
  }
  if (beside != nullptr) count(*beside);
  if (total > 0 || beside != nullptr) pass_.actions.emplace_back(work);
  seconds_ = {};
  per_load_ = 0;
}

void PassWriter::count(const Exchange& exchange) {
  pass_.fabric_bytes += exchange.fabric_bytes;
  pass_.messages += exchange.messages;
}

}  // namespace sennit::training
