#include "training/pass_writer.h"

#include <cmath>
#include <numeric>
#include <ranges>

namespace sennit::training {
namespace {

/// A pass takes the longer of the host's time and the GPU's. Where they are alike it takes somewhat
/// more, since short kernels drain the queue faster than long ones let it fill. This is the order
/// of the norm that joins the two.
constexpr double kQueueSharpness = 6;

double& part(ByPurpose<double>& parts, Purpose purpose) {
  return parts[static_cast<std::size_t>(purpose)];
}

}  // namespace

double PassContext::overhead_of(const PlannedCollective& planned) const {
  if (planned.is_inside_nodes) return 0;
  return software.fabric_overhead(planned.seconds, planner.grid().size_of(planned.axis));
}

PassWriter::PassWriter(PassContext& context, std::string name)
    : context_(context),
      syncs_tp_group_(context.planner.grid().tp > 1 &&
                      context.planner.is_inside_nodes(context.stage, ParallelAxis::kTensor)),
      runs_at_peak_load_(context.planner.grid().ep == 1 ||
                         context.planner.is_inside_nodes(context.stage, ParallelAxis::kExpert)),
      name_(std::move(name)) {}

void PassWriter::pace(std::span<const std::vector<PassSegment>> whole) {
  double host = 0;
  double gpu = 0;
  for (const PassSegment& segment : std::views::join(whole)) {
    const PlannedCollective* planned = plan(segment);
    host += host_time(segment, planned);
    gpu += segment.peak_compute() + (planned != nullptr ? exposed_time(segment, *planned) : 0);
  }
  if (host == 0) return;
  const double ratio = gpu / host;
  stall_share_ = std::pow(1 + std::pow(ratio, kQueueSharpness), 1 / kQueueSharpness) - ratio;
  stall_share_ = std::clamp(stall_share_, 0.0, 1.0);
}

void PassWriter::add(std::span<const PassSegment> segments) {
  std::vector<std::pair<PassSegment, int>> runs;
  for (const PassSegment& segment : segments) {
    const auto same = context_.merges_layers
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
  if (const auto* outer = std::get_if<Pass::StartOuter>(&action)) count(*outer->planned);
}

void PassWriter::add_stall(double seconds) {
  add_compute({seconds}, 1);
  pass_.stall += seconds;
}

void PassWriter::expose(Purpose purpose, double seconds, bool is_on_fabric) {
  part(seconds_, purpose) += seconds;
  if (is_on_fabric) on_fabric_ += seconds;
}

Pass PassWriter::finish() {
  flush();
  return std::move(pass_);
}

const PlannedCollective* PassWriter::plan(const PassSegment& segment) const {
  return segment.traffic ? context_.plan(*segment.traffic) : nullptr;
}

double PassWriter::host_time(const PassSegment& segment, const PlannedCollective* planned) const {
  return segment.host + (planned != nullptr ? context_.software.call : 0);
}

double PassWriter::exposed_time(const PassSegment& segment,
                                const PlannedCollective& planned) const {
  const double seconds = planned.seconds + context_.overhead_of(planned);
  // A collective's kernel takes SMs and memory bandwidth from the compute beside it.
  double hidden = std::min(seconds, segment.peak_compute()) * (1 - context_.software.interference);
  if (planned.is_inside_nodes) {
    hidden += std::min(segment.hidden_share * seconds, segment.hiding_compute);
  }
  return seconds - hidden;
}

void PassWriter::add(const PassSegment& segment, int repeats) {
  const PlannedCollective* once = plan(segment);
  add_stall(repeats * stall_share_ * host_time(segment, once));
  if (once == nullptr) return add_compute(segment, repeats);

  const Purpose purpose = segment.traffic->purpose;
  const double exposed = repeats * exposed_time(segment, *once);
  if (once->is_inside_nodes) {
    expose(purpose, exposed, false);
    on_links_ += repeats * once->link_seconds;
    return add_compute(segment, repeats);
  }
  // The engine times one collective for all the repeats, beside their compute. What they would take
  // beyond that on an idle fabric is added before it.
  Traffic traffic = *segment.traffic;
  traffic.bytes *= repeats;
  const PlannedCollective* all = context_.plan(traffic);
  const double simulated = std::max(0.0, all->seconds - repeats * segment.peak_compute());
  if (exposed - simulated > to_seconds(1ns)) expose(purpose, exposed - simulated, true);
  flush();
  add_compute(segment, repeats);
  flush(all);
}

void PassWriter::add_compute(const PassSegment& segment, int repeats) {
  const double seconds = repeats * segment.peak_compute();
  part(seconds_, Purpose::kCompute) += seconds;
  pass_.compute += seconds;
  pass_.mean_compute += repeats * (segment.compute + segment.expert_compute);
  if (runs_at_peak_load_ || segment.load.peak == 1) return;
  per_load_ += repeats * segment.expert_compute;
  load_ = segment.load;
}

void PassWriter::flush(const PlannedCollective* overlapped, bool ends_step) {
  const double total = std::accumulate(seconds_.begin(), seconds_.end(), 0.0);
  Pass::Work work{.overlapped = overlapped};
  if (total > 0) {
    for (double& seconds : seconds_) seconds /= total;
    work.label = context_.keep({name_, seconds_, ends_step, on_fabric_ / total});
    work.use = {static_cast<float>(part(seconds_, Purpose::kCompute)),
                static_cast<float>(on_links_ / total)};
    work.fixed = scale(1s, std::max(total - per_load_ * load_.peak, 0.0));
    work.per_load = scale(1s, per_load_);
    if (per_load_ > 0) work.loads = &context_.planner.loads(load_);
    work.syncs_tp_group = syncs_tp_group_ && per_load_ == 0;
  }
  pass_.seconds += std::max(total, overlapped != nullptr ? overlapped->seconds : 0);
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
