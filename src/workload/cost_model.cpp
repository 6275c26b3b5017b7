#include "workload/cost_model.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/error.h"

namespace sennit::workload {
namespace {

using collective::Algorithm;
using collective::Choice;
using collective::Graph;
using collective::Reach;
using Kind = collective::Operation;

/// NCCL's LL protocol for small collectives puts a flag beside each word in place of a handshake.
/// That halves the rate, and its tuner takes a step to cost 0.6 us against 3.4, or 2.7 against 14.
constexpr double kLlLatencyFactor = 0.19;
constexpr double kLlRateFactor = 0.5;
constexpr Bytes kMaxLlSlice = 128_KiB;

/// NCCL's tuner takes 25 us for a reduction by NVLS, which is this many steps.
constexpr double kNvlsSteps = 7.4;

constexpr int kMaxChunks = 32;

double in_fp8(double bytes, const Request& request) {
  return bytes / request.element_size * collective::kFp8BytesPerValue;
}

/// Longer than any run. Times stop there, so that a few can be added without overflow.
constexpr Duration kEndless = kNever.time_since_epoch() / 2 + 1s;

Duration repeated(std::int64_t steps, Duration each) {
  return each > 0s && steps > kEndless / each ? kEndless : steps * each;
}

/// A node's part and the fabric's overlap only as slices pass from one to the other. Over d steps,
/// G slices take (d + G) x (step + streaming / G), and the best G leaves this beyond the two sums.
Duration pipeline_loss(Duration steps, Duration streaming) {
  return scale(1s, 2 * std::sqrt(to_seconds(steps) * to_seconds(streaming)));
}

}  // namespace

CostModel::CostModel(const Cluster& cluster, const Request& request, const Teams& teams,
                     collective::PluginGuard& guard)
    : cluster_(cluster),
      request_(request),
      teams_(teams),
      hierarchy_(teams.hierarchy()),
      most_in_node_(hierarchy_.layout().per_node),
      fewest_in_node_(most_in_node_),
      guard_(guard),
      node_(cluster.node.value_or(Node{})),
      size_(static_cast<double>(request.size)) {
  if (request.precision == Precision::kFp8) size_ = in_fp8(size_, request);
  for (int node = 0; node < hierarchy_.nodes(); ++node) {
    const int members = hierarchy_.ranks_in(node);
    if (members > 1) fewest_in_node_ = std::min(fewest_in_node_, members);
  }
}

const LoweredCollective& CostModel::lower(const Choice& choice) {
  const auto known = std::ranges::find(made_, choice, &std::pair<Choice, LoweredCollective>::first);
  if (known != made_.end()) return known->second;
  LoweredCollective lowered = choice.form == Choice::Form::kNvls ? by_nvls()
                              : choice.form == Choice::Form::kPlan
                                  ? by_plan(*choice.algorithm)
                                  : hierarchical(*choice.algorithm);
  lowered.algorithm = choice.name();
  return made_.emplace_back(choice, std::move(lowered)).second;
}

bool CostModel::has_nvls() const {
  return request_.operation == Kind::kAllReduce && most_in_node_ > 1 && node_.switch_efficiency > 0;
}

LoweredCollective CostModel::by_plan(const Algorithm& algorithm) const {
  if (request_.skew.loads != nullptr && relays(request_.operation, algorithm)) {
    throw InputError(R"(forwards blocks of one size, so it has no skew; write "direct")");
  }
  if (hierarchy_.nodes() == 1) return inside_node(algorithm);
  if ((most_in_node_ > 1 || !hierarchy_.is_in_order()) && !is_personalized(request_.operation)) {
    if (algorithm.graph == Graph::kRing) return ring_for_each_nic(algorithm);
    if (algorithm.graph == Graph::kTree) return on_each_rail(algorithm);
  }
  return flat(algorithm);
}

LoweredCollective CostModel::by_nvls() const {
  if (hierarchy_.nodes() > 1) {
    throw InputError(
        R"(works inside one node, and these GPUs span several; write "hierarchical", which uses it)");
  }
  if (!has_nvls()) {
    throw InputError(fmt::format(
        "needs switches that reduce, which a node of {} lacks; set node.switch_efficiency",
        node_.gpu));
  }
  return complete({}, nvls(), {});
}

LoweredCollective CostModel::hierarchical(const Algorithm& algorithm) const {
  LoweredCollective best{.estimate = Duration::max()};
  for (int chunks = 1; chunks <= (hierarchy_.sites() > 1 ? kMaxChunks : 1); chunks *= 2) {
    const FabricWork fabric = composed(algorithm, hierarchy_, chunks);
    LoweredCollective lowered = cheapest_protocol([&](Protocol protocol) {
      LoweredCollective by_links = complete(fabric, around_node(protocol), protocol);
      if (!has_nvls()) return by_links;
      return std::ranges::min(by_links, complete(fabric, nvls(), protocol), {},
                              &LoweredCollective::estimate);
    });
    if (lowered.estimate < best.estimate) best = std::move(lowered);
  }
  return best;
}

LoweredCollective CostModel::inside_node(const Algorithm& algorithm) const {
  return cheapest_protocol([&](Protocol protocol) {
    // With direct access the barriers are flags, and the data need none.
    if (algorithm.direct_access) protocol = {kLlLatencyFactor, 1};
    const MessageCost link{scale(node_.scale_up_step, protocol.step), scale_up_rate(protocol)};
    const PlanCost cost = cost_of(spec_of(request_.operation, algorithm, most_in_node_, size_,
                                          request_.root, {link.latency + 1ns, link.rate}));
    const double peak = request_.skew.loads == nullptr ? 1 : std::ranges::max(*request_.skew.loads);
    return complete({},
                    {repeated(cost.steps + (algorithm.direct_access ? 1 : 0), link.latency),
                     PlanCost::time_for(cost.bytes * peak, link.rate)},
                    protocol);
  });
}

LoweredCollective CostModel::flat(const Algorithm& algorithm) const {
  const collective::Spec spec = spec_of(request_.operation, algorithm, hierarchy_.ranks(), size_,
                                        request_.root, cluster_.fabric);
  const FabricWork fabric = fabric_work(cluster_, hierarchy_, {{Reach::kAll, spec}});
  return cheapest_protocol([&](Protocol protocol) { return complete(fabric, {}, protocol); });
}

LoweredCollective CostModel::ring_for_each_nic(const Algorithm& algorithm) const {
  const Kind operation = request_.operation;
  const int members = hierarchy_.ranks();
  const int rails = hierarchy_.rails();
  // A ring of n ranks moves (n - 1) / n of its share over each link, however few the nodes.
  const double lengthened =
      bus_factor(operation, members) / bus_factor(operation, hierarchy_.nodes());
  const collective::Spec spec =
      spec_of(operation, algorithm, hierarchy_.nodes(), size_ / rails * lengthened,
              hierarchy_.node_of(request_.root), cluster_.fabric);
  const FabricWork fabric = fabric_work(cluster_, hierarchy_, {{Reach::kRail, spec}});
  const int passes = operation == Kind::kAllReduce ? 2 : 1;
  // A member on no rail passes every ring on inside its node.
  const double inside =
      size_ * bus_factor(operation, members) * (most_in_node_ > rails ? rails : rails - 1) / rails;
  return cheapest_protocol([&](Protocol protocol) {
    return complete(fabric,
                    {repeated(std::int64_t{passes} * (members - hierarchy_.nodes()),
                              scale(node_.scale_up_step, protocol.step)),
                     inside > 0 ? PlanCost::time_for(inside, scale_up_rate(protocol)) : 0s},
                    protocol);
  });
}

LoweredCollective CostModel::on_each_rail(const Algorithm& algorithm) const {
  const FabricWork fabric = composed(algorithm, hierarchy_.as_one_site(), 1);
  return cheapest_protocol(
      [&](Protocol protocol) { return complete(fabric, around_node(protocol), protocol); });
}

FabricWork CostModel::composed(const Algorithm& algorithm, const collective::Hierarchy& hierarchy,
                               int chunks) const {
  const Kind operation = request_.operation;
  const bool has_sites = hierarchy.sites() > 1;
  // Two sites swap their sums, which takes one crossing and no more bytes than two would.
  const bool swaps = hierarchy.sites() == 2 && operation == Kind::kAllReduce;
  const Algorithm& between_sites = cluster_.tuner.at(swaps ? "dda-flat" : "direct");
  // An array of one element for each member shows what share of the real one each part carries.
  collective::Composition composition{
      .operation = operation,
      .count = counts_a_slice(operation) ? 1 : hierarchy.ranks(),
      .root = request_.root,
      .in_site = &algorithm,
      .outermost = has_sites ? &between_sites : &algorithm,
      .fp8 = has_sites && request_.precision == Precision::kFp8BetweenSites,
      .pads = !hierarchy.is_in_order() || (has_sites && has_root(operation))};
  const double chunk = size_ / chunks;
  const auto on_wire = [&](const collective::Subcollective& part, int ranks, double bytes) {
    return spec_of(part.operation, *part.algorithm, ranks,
                   part.fp8 ? in_fp8(bytes, request_) : bytes, part.root, cluster_.fabric,
                   part.reach == Reach::kRailInSite);
  };

  FabricWork fabric;
  if (composition.pads) {
    // Its pieces are of any length, so it is composed byte for byte.
    composition.count = static_cast<Bytes>(
        std::ceil(counts_a_slice(operation) ? chunk / hierarchy.ranks() : chunk));
    fabric = fabric_work(cluster_, hierarchy, composition, [&](const auto& part, int ranks) {
      return on_wire(part, ranks,
                     static_cast<double>(elements_of(part.operation, part.count, ranks)));
    });
  } else {
    LoweredCollective::Plans plans;
    FabricParts parts([&](const collective::Subcollective& part) {
      const int ranks = hierarchy.team_rank(part.reach, 0).size;
      const std::int64_t shares =
          hierarchy.ranks() / (elements_of(part.operation, part.count, ranks) * part.repeats);
      plans.push_back({part.reach, on_wire(part, ranks, chunk / static_cast<double>(shares))});
    });
    compose(composition, hierarchy, 0, parts);
    fabric = fabric_work(cluster_, hierarchy, std::move(plans));
  }
  fabric.chunks = chunks;
  return fabric;
}

collective::Spec CostModel::spec_of(Kind operation, const Algorithm& algorithm, int ranks,
                                    double bytes, int root, const MessageCost& link,
                                    bool stays_in_site) const {
  collective::Spec spec{operation, &algorithm, ranks, static_cast<Bytes>(std::ceil(bytes)), root};
  std::optional<MessageWindow> window;
  if (cluster_.max_open_messages && hierarchy_.nodes() > 1) {
    const bool crosses = hierarchy_.sites() > 1 && !stays_in_site;
    window = {*cluster_.max_open_messages, 2 * (crosses ? cluster_.long_haul : link).latency};
  }
  spec.segments = choose_segments(spec, link, window);
  spec.parameters = request_.parameters;
  guard_.admit(spec);
  return spec;
}

LoweredCollective CostModel::cheapest_protocol(
    const std::function<LoweredCollective(Protocol)>& make) const {
  LoweredCollective plain = make({});
  if (!cluster_.node || size_ / hierarchy_.ranks() > kMaxLlSlice) return plain;
  // The estimate of a plan over all members charges steps inside a node as if they left it. Judged
  // by that, LL would be kept too long, and the time would drop where it ends.
  const bool is_overestimated = most_in_node_ > 1 && !plain.plans.empty() && !plain.is_on_rails() &&
                                request_.operation != Kind::kAllToAll;
  return std::ranges::min(
      plain, make({kLlLatencyFactor, kLlRateFactor}), {},
      is_overestimated ? &LoweredCollective::least_time : &LoweredCollective::estimate);
}

Bandwidth CostModel::scale_up_rate(Protocol protocol) const {
  const double links_used = node_.mesh && fewest_in_node_ > 1
                                ? static_cast<double>(fewest_in_node_ - 1) / (node_.gpus - 1)
                                : 1;
  return scaled(node_.scale_up_rate, node_.scale_up_efficiency * links_used * protocol.rate);
}

CostModel::NodeWork CostModel::around_node(Protocol protocol) const {
  if (most_in_node_ == 1) return {};
  const int passes = request_.operation == Kind::kAllReduce ? 2 : 1;
  // With fewer rails than members, the links of those on a rail carry the whole array in each pass.
  const double arrays =
      most_in_node_ > hierarchy_.rails() ? passes : bus_factor(request_.operation, most_in_node_);
  return {.latency = repeated(std::int64_t{passes} * (most_in_node_ - 1),
                              scale(node_.scale_up_step, protocol.step)),
          .busy = PlanCost::time_for(size_ * arrays, scale_up_rate(protocol)),
          .feeds_fabric = true};
}

/// A GPU sends its array to be reduced and its own slice to be spread, so its link carries about
/// half of what a ring's does.
CostModel::NodeWork CostModel::nvls() const {
  return {.latency = scale(node_.scale_up_step, kNvlsSteps),
          .busy = PlanCost::time_for(size_ + size_ / hierarchy_.rails(),
                                     scaled(node_.scale_up_rate, node_.switch_efficiency)),
          .feeds_fabric = true};
}

LoweredCollective CostModel::complete(const FabricWork& fabric, NodeWork work,
                                      Protocol protocol) const {
  LoweredCollective lowered{.teams = &teams_,
                            .skew = request_.skew,
                            .plans = fabric.plans,
                            .plans_by_node = fabric.plans_by_node,
                            .chunks = fabric.chunks};
  lowered.lead = node_.launch;
  if (cluster_.node && request_.precision == Precision::kFp8) {
    // Encoding reads the array and writes its FP8, and decoding does the reverse.
    lowered.lead +=
        PlanCost::time_for(2 * (static_cast<double>(request_.size) + size_), node_.memory_rate);
  }

  Duration handshakes = work.latency;
  Duration first_chunk{};
  Duration slowest_plan{};
  for (const auto& [steps, time] : fabric.stages) {
    handshakes += repeated(steps, scale(node_.fabric_step, protocol.step));
    handshakes = std::min(handshakes, kEndless);
    first_chunk += time;
    slowest_plan = std::max(slowest_plan, time);
  }
  const double nic_bytes = fabric.nic_bytes * fabric.chunks;
  lowered.lead += handshakes;
  lowered.floor = work.busy;
  const Bandwidth nic = cluster_.fabric.rate;
  if (lowered.is_on_rails() && node_.collective_limit) {
    lowered.floor = std::max(
        lowered.floor, PlanCost::time_for(nic_bytes * hierarchy_.rails(), *node_.collective_limit));
  }
  if (protocol.rate < 1) {
    lowered.floor = std::max(lowered.floor, PlanCost::time_for(nic_bytes / protocol.rate, nic));
  }
  const Duration streaming =
      std::max({lowered.floor, first_chunk + (lowered.chunks - 1) * slowest_plan,
                PlanCost::time_for(nic_bytes, nic)});
  if (work.feeds_fabric && lowered.is_on_rails() && hierarchy_.sites() == 1) {
    lowered.lead += pipeline_loss(handshakes, streaming);
  }
  lowered.estimate = lowered.lead + streaming;
  // A plan over all members may send much of its traffic to others in the same node.
  const double on_nic = lowered.is_on_rails() ? nic_bytes : nic_bytes / most_in_node_;
  lowered.least_time = lowered.lead + std::max(lowered.floor, PlanCost::time_for(on_nic, nic));
  return lowered;
}

}  // namespace sennit::workload
