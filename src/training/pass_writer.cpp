#include "training/pass_writer.h"

#include <cmath>
#include <numeric>
#include <set>

namespace sennit::training {
namespace {

/// Calls `visit` with each group along an axis that has members in a stage.
template <class Visit>
void for_each_group(const ParallelGrid& grid, int stage, ParallelAxis axis, Visit visit) {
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

PassContext::PassContext(const Deployment& deployment, Cluster cluster, std::vector<double> loads)
    : deployment_(deployment), lowering_cache_(std::move(cluster)), loads_(std::move(loads)) {}

const PlannedCollective* PassContext::plan_collective(int stage, const Traffic& traffic) {
  const int members = grid().size_of(traffic.axis);
  if (members == 1 || traffic.bytes <= 0) return nullptr;
  if (traffic.axis == ParallelAxis::kAll) stage = 0;
  const auto [entry, is_new] = collectives_.try_emplace({stage, traffic});
  PlannedCollective& planned = entry->second;
  if (!is_new) return &planned;

  const bool is_all_to_all = traffic.operation == collective::Operation::kAllToAll;
  Request request{.operation = traffic.operation,
                  .size = std::llround(std::ceil(std::min<double>(traffic.bytes, kLargestFlow))),
                  .element_size = traffic.element_size};
  if (traffic.uses_job_algorithm) {
    request.algorithm = deployment_.algorithm;
    request.parameters = deployment_.algorithm_parameters;
    request.precision = deployment_.precision;
    request.search = workload::Search::kInJob;
  }
  if (is_all_to_all && !loads_.empty()) request.skew = {&loads_, traffic.is_combine};

  planned.label = Label::of(std::string(traffic.name), traffic.purpose);
  planned.axis = traffic.axis;
  std::vector<Group> groups;
  for_each_group(grid(), stage, traffic.axis, [&](const Group& group) { groups.push_back(group); });
  planned.lowerings = lowering_cache_.lower(request, groups);
  for (const LoweredCollective* each : planned.lowerings) {
    const LoweredCollective& lowered = *each;
    planned.seconds = std::max(planned.seconds, to_seconds(lowered.estimate));
    planned.link_seconds = std::max(planned.link_seconds, to_seconds(lowered.floor));
    if (lowered.plans.empty()) continue;
    planned.is_inside_nodes = false;
    planned.messages = is_all_to_all ? members - lowered.hierarchy().rails() : 1;
    planned.fabric_bytes = traffic.bytes * bus_factor(traffic.operation, members) /
                           (is_all_to_all ? 1 : lowered.hierarchy().rails());
  }
  return &planned;
}

std::vector<std::string> PassContext::algorithms() const {
  std::set<std::string_view> names;
  for (const auto& [key, planned] : collectives_) {
    if (!key.second.uses_job_algorithm) continue;
    for (const LoweredCollective* lowered : planned.lowerings) names.insert(lowered->algorithm);
  }
  return {names.begin(), names.end()};
}

bool PassContext::is_inside_nodes(int stage, ParallelAxis axis) const {
  bool is_inside = true;
  for_each_group(grid(), stage, axis, [&](const Group& group) {
    const int node = cluster().place_of(group.first).node;
    for (int member = 1; is_inside && member < group.size; ++member) {
      is_inside = cluster().place_of(group.rank_of(member)).node == node;
    }
  });
  return is_inside;
}

double PassContext::load_of(Rank rank) const {
  return loads_.empty() ? 1 : loads_[grid().group_of(ParallelAxis::kExpert, rank).member_of(rank)];
}

double PassContext::peak_load() const { return loads_.empty() ? 1 : std::ranges::max(loads_); }

PassWriter::StageTraits PassWriter::StageTraits::of(const PassContext& context, int index,
                                                    bool merges_layers) {
  return {index, context.grid().tp > 1 && context.is_inside_nodes(index, ParallelAxis::kTensor),
          context.peak_load() == 1 || context.is_inside_nodes(index, ParallelAxis::kExpert),
          merges_layers};
}

void PassWriter::add(std::span<const PassSegment> segments) {
  std::vector<std::pair<PassSegment, int>> runs;
  for (const PassSegment& segment : segments) {
    const auto same = stage_.merges_layers
                          ? std::ranges::find(runs, segment, &std::pair<PassSegment, int>::first)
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
  if (const auto* queue = std::get_if<Pass::AsyncCollective>(&action)) count(*queue->planned);
}

Pass PassWriter::finish() {
  flush();
  return std::move(pass_);
}

void PassWriter::add(const PassSegment& segment, int repeats) {
  const PlannedCollective* once =
      segment.traffic ? context_.plan_collective(stage_.index, *segment.traffic) : nullptr;
  if (once == nullptr) return add_compute(segment, repeats);

  const double overlapped = segment.compute + segment.expert_compute * context_.peak_load();
  double& exposed = part(seconds_, segment.traffic->purpose);
  if (once->is_inside_nodes) {
    const double hidden =
        overlapped + std::min(segment.hidden_share * once->seconds, segment.hiding_compute);
    exposed += repeats * std::max(once->seconds - hidden, 0.0);
    on_links_ += repeats * once->link_seconds;
    return add_compute(segment, repeats);
  }
  Traffic traffic = *segment.traffic;
  traffic.bytes *= repeats;
  const PlannedCollective* all = context_.plan_collective(stage_.index, traffic);
  // The merged collective pays its start-up latency once, where the layers' own collectives would
  // each pay it. The difference is added back.
  on_fabric_ = std::max(0.0, repeats * std::max(once->seconds, overlapped) -
                                 std::max(all->seconds, repeats * overlapped));
  exposed += on_fabric_;
  flush();
  add_compute(segment, repeats);
  flush(all);
}

void PassWriter::add_compute(const PassSegment& segment, int repeats) {
  const double seconds =
      repeats * (segment.compute + segment.expert_compute * context_.peak_load());
  part(seconds_, Purpose::kCompute) += seconds;
  pass_.compute += seconds;
  pass_.mean_compute += repeats * (segment.compute + segment.expert_compute);
  if (!stage_.runs_at_peak_load) per_load_ += repeats * segment.expert_compute;
}

void PassWriter::flush(const PlannedCollective* overlapped, bool ends_step) {
  const double total = std::accumulate(seconds_.begin(), seconds_.end(), 0.0);
  Pass::Work work{.overlapped = overlapped};
  if (total > 0) {
    for (double& seconds : seconds_) seconds /= total;
    work.label = context_.keep({name_, seconds_, ends_step, on_fabric_ / total});
    work.use = {static_cast<float>(part(seconds_, Purpose::kCompute)),
                static_cast<float>(on_links_ / total)};
    work.fixed = scale(1s, std::max(total - per_load_ * context_.peak_load(), 0.0));
    work.per_load = scale(1s, per_load_);
    work.syncs_tp_group = stage_.syncs_tp_group && per_load_ == 0;
  }
  if (overlapped != nullptr) count(*overlapped);
  if (total > 0 || overlapped != nullptr) pass_.actions.emplace_back(work);
  seconds_ = {};
  per_load_ = on_links_ = on_fabric_ = 0;
}

void PassWriter::count(const PlannedCollective& planned) {
  pass_.fabric_bytes += planned.fabric_bytes;
  pass_.messages += planned.messages;
}

}  // namespace sennit::training
