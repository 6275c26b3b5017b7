#include "workload/cost_model.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "collective/compose.h"
#include "core/error.h"

namespace sennit::workload {
namespace {

using collective::Algorithm;
using collective::Choice;
using collective::Graph;
using collective::Reach;
using collective::Standing;
using Kind = collective::Operation;

/// NCCL's LL protocol for small collectives puts a flag beside each word in place of a handshake.
/// That halves the rate, and its tuner takes a step to cost 0.6 us against 3.4, or 2.7 against 14.
constexpr double kLlLatencyFactor = 0.19;
constexpr double kLlRateFactor = 0.5;
constexpr Bytes kMaxLlSlice = 128_KiB;

/// NCCL's tuner takes 25 us for a reduction by NVLS, which is this many steps.
constexpr double kNvlsSteps = 7.4;

/// A ring or a pairwise exchange loads a fabric least, so between nodes a rival must promise this
/// share of its time or less.
constexpr double kMarginBetweenNodes = 0.9;

constexpr int kMaxChunks = 32;

Bandwidth scaled(Bandwidth rate, double factor) {
  return Bandwidth::from_bits_per_second(std::max<std::int64_t>(
      1, std::llround(static_cast<double>(rate.bits_per_second()) * factor)));
}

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

/// Keeps the parts of a composition that leave the node.
struct FabricParts final : collective::CompositionListener {
  std::vector<collective::Subcollective> parts;

  void need_scratch(std::int64_t /*count*/) override {}
  void copy(collective::Location /*from*/, collective::Location /*to*/,
            std::int64_t /*count*/) override {}
  void run(const collective::Subcollective& part) override {
    if (part.reach != Reach::kNode) parts.push_back(part);
  }
};

}  // namespace

CostModel::CostModel(const Cluster& cluster, const Request& request, collective::Layout layout,
                     collective::PluginGuard& guard)
    : cluster_(cluster),
      request_(request),
      layout_(layout),
      guard_(guard),
      node_(cluster.node.value_or(Node{})),
      size_(static_cast<double>(request.size)) {
  if (request.precision == Precision::kFp8) size_ = in_fp8(size_, request);
}

Standing CostModel::standing(const Choice& choice) const {
  const auto rival_if = [](bool holds) { return holds ? Standing::kRival : Standing::kByNameOnly; };
  const bool spans_nodes = layout_.nodes() > 1;
  const bool needs_hierarchy = layout_.sites > 1 && has_hierarchy(request_.operation);
  if (choice.form == Choice::Form::kNvls) return rival_if(has_nvls() && !spans_nodes);
  if (choice.algorithm == nullptr) return needs_hierarchy ? Standing::kUsual : rival_if(has_nvls());

  const bool in_hierarchy = choice.form == Choice::Form::kHierarchy;
  const bool is_open = in_hierarchy ? spans_nodes : !needs_hierarchy;
  if (!is_open || choice.algorithm->standing == nullptr) return Standing::kByNameOnly;
  return choice.algorithm->standing(
      {request_.operation, layout_.members(), layout_.per_node, node_.dda, in_hierarchy});
}

double CostModel::margin() const { return layout_.nodes() > 1 ? kMarginBetweenNodes : 1; }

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
  return request_.operation == Kind::kAllReduce && layout_.per_node > 1 &&
         node_.switch_efficiency > 0;
}

LoweredCollective CostModel::by_plan(const Algorithm& algorithm) const {
  if (request_.skew.loads != nullptr && relays(request_.operation, algorithm)) {
    throw InputError(R"(forwards blocks of one size, so it has no skew; write "direct")");
  }
  if (layout_.nodes() == 1) return inside_node(algorithm);
  if (layout_.per_node > 1 && !is_personalized(request_.operation)) {
    if (algorithm.graph == Graph::kRing) return ring_for_each_nic(algorithm);
    if (algorithm.graph == Graph::kTree) return on_each_rail(algorithm);
  }
  return flat(algorithm);
}

LoweredCollective CostModel::by_nvls() const {
  if (layout_.nodes() > 1) {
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
  return cheapest_protocol([&](Protocol protocol) {
    const auto best_with = [&](NodeWork work) {
      LoweredCollective best{.estimate = Duration::max()};
      for (int chunks = 1; chunks <= (layout_.sites > 1 ? kMaxChunks : 1); chunks *= 2) {
        LoweredCollective lowered = complete(
            {.plans = composed(algorithm, layout_, chunks), .chunks = chunks}, work, protocol);
        if (lowered.estimate < best.estimate) best = std::move(lowered);
      }
      return best;
    };
    LoweredCollective by_links = best_with(around_node(protocol));
    if (!has_nvls()) return by_links;
    return std::ranges::min(by_links, best_with(nvls()), {}, &LoweredCollective::estimate);
  });
}

LoweredCollective CostModel::inside_node(const Algorithm& algorithm) const {
  return cheapest_protocol([&](Protocol protocol) {
    // With direct access the barriers are flags, and the data need none.
    if (algorithm.direct_access) protocol = {kLlLatencyFactor, 1};
    const MessageCost link{scale(node_.scale_up_step, protocol.step), scale_up_rate(protocol)};
    const PlanCost cost = cost_of(spec_of(request_.operation, algorithm, layout_.per_node, size_,
                                          request_.root, {link.latency + 1ns, link.rate}));
    const double peak = request_.skew.loads == nullptr ? 1 : std::ranges::max(*request_.skew.loads);
    return complete({},
                    {repeated(cost.steps + (algorithm.direct_access ? 1 : 0), link.latency),
                     PlanCost::time_for(cost.bytes * peak, link.rate)},
                    protocol);
  });
}

LoweredCollective CostModel::flat(const Algorithm& algorithm) const {
  const collective::Spec spec = spec_of(request_.operation, algorithm, layout_.members(), size_,
                                        request_.root, cluster_.fabric);
  return cheapest_protocol([&](Protocol protocol) {
    return complete({.plans = {{Reach::kAll, spec}}}, {}, protocol);
  });
}

LoweredCollective CostModel::ring_for_each_nic(const Algorithm& algorithm) const {
  // A ring of n ranks moves (n - 1) / n of its share over each link, however few the nodes.
  const double lengthened = bus_factor(request_.operation, layout_.members()) /
                            bus_factor(request_.operation, layout_.nodes());
  const collective::Spec spec =
      spec_of(request_.operation, algorithm, layout_.nodes(), size_ / layout_.per_node * lengthened,
              request_.root / layout_.per_node, cluster_.fabric);
  const int passes = request_.operation == Kind::kAllReduce ? 2 : 1;
  const double inside = size_ * bus_factor(request_.operation, layout_.members()) *
                        (layout_.per_node - 1) / layout_.per_node;
  return cheapest_protocol([&](Protocol protocol) {
    return complete({.plans = {{Reach::kRail, spec}}},
                    {repeated(std::int64_t{passes} * (layout_.members() - layout_.nodes()),
                              scale(node_.scale_up_step, protocol.step)),
                     PlanCost::time_for(inside, scale_up_rate(protocol))},
                    protocol);
  });
}

LoweredCollective CostModel::on_each_rail(const Algorithm& algorithm) const {
  const auto plans = composed(algorithm, {layout_.per_node, layout_.nodes(), 1}, 1);
  return cheapest_protocol([&](Protocol protocol) {
    return complete({.plans = plans}, around_node(protocol), protocol);
  });
}

std::vector<LoweredCollective::FabricPlan> CostModel::composed(const Algorithm& algorithm,
                                                               collective::Layout layout,
                                                               int chunks) const {
  const Kind operation = request_.operation;
  // Two sites swap their sums, which takes one crossing and no more bytes than two would.
  const bool swaps = layout.sites == 2 && operation == Kind::kAllReduce;
  const Algorithm& between_sites = cluster_.tuner.at(swaps ? "dda-flat" : "direct");
  // An array of one element for each member shows what share of the real one each part carries.
  const collective::Hierarchy hierarchy(layout);
  FabricParts fabric;
  compose({.operation = operation,
           .count = counts_a_slice(operation) ? 1 : layout.members(),
           .root = request_.root,
           .in_site = &algorithm,
           .outermost = layout.sites > 1 ? &between_sites : &algorithm,
           .fp8 = layout.sites > 1 && request_.precision == Precision::kFp8BetweenSites},
          hierarchy, 0, fabric);

  const double on_rail = size_ / layout.per_node / chunks;
  std::vector<LoweredCollective::FabricPlan> plans;
  for (const collective::Subcollective& part : fabric.parts) {
    const int ranks = hierarchy.team_rank(part.reach, 0).size;
    const std::int64_t shares =
        layout.nodes() / (elements_of(part.operation, part.count, ranks) * part.repeats);
    const double bytes = on_rail / static_cast<double>(shares);
    plans.push_back({part.reach, spec_of(part.operation, *part.algorithm, ranks,
                                         part.fp8 ? in_fp8(bytes, request_) : bytes, part.root,
                                         cluster_.fabric)});
  }
  return plans;
}

collective::Spec CostModel::spec_of(Kind operation, const Algorithm& algorithm, int ranks,
                                    double bytes, int root, const MessageCost& link) const {
  collective::Spec spec{operation, &algorithm, ranks, static_cast<Bytes>(std::ceil(bytes)), root};
  std::optional<MessageWindow> window;
  if (cluster_.max_open_messages && layout_.nodes() > 1) {
    window = {*cluster_.max_open_messages,
              2 * (layout_.sites > 1 ? cluster_.long_haul : link).latency};
  }
  spec.segments = choose_segments(spec, link, window);
  spec.parameters = request_.parameters;
  guard_.admit(spec);
  return spec;
}

LoweredCollective CostModel::cheapest_protocol(
    const std::function<LoweredCollective(Protocol)>& make) const {
  LoweredCollective plain = make({});
  if (!cluster_.node || size_ / layout_.members() > kMaxLlSlice) return plain;
  return std::ranges::min(plain, make({kLlLatencyFactor, kLlRateFactor}), {},
                          &LoweredCollective::estimate);
}

Bandwidth CostModel::scale_up_rate(Protocol protocol) const {
  const double links_used = node_.mesh && layout_.per_node > 1
                                ? static_cast<double>(layout_.per_node - 1) / (node_.gpus - 1)
                                : 1;
  return scaled(node_.scale_up_rate, node_.scale_up_efficiency * links_used * protocol.rate);
}

CostModel::NodeWork CostModel::around_node(Protocol protocol) const {
  if (layout_.per_node == 1) return {};
  const int passes = request_.operation == Kind::kAllReduce ? 2 : 1;
  return {.latency = repeated(std::int64_t{passes} * (layout_.per_node - 1),
                              scale(node_.scale_up_step, protocol.step)),
          .busy = PlanCost::time_for(size_ * bus_factor(request_.operation, layout_.per_node),
                                     scale_up_rate(protocol)),
          .feeds_fabric = true};
}

/// A GPU sends its array to be reduced and its own slice to be spread, so its link carries about
/// half of what a ring's does.
CostModel::NodeWork CostModel::nvls() const {
  return {.latency = scale(node_.scale_up_step, kNvlsSteps),
          .busy = PlanCost::time_for(size_ + size_ / layout_.per_node,
                                     scaled(node_.scale_up_rate, node_.switch_efficiency)),
          .feeds_fabric = true};
}

MessageCost CostModel::cost_for(const LoweredCollective::FabricPlan& plan) const {
  const auto [latency, rate] = cluster_.fabric;
  if (plan.reach == Reach::kAcrossSites) {
    const int sharers = layout_.members() / layout_.sites;
    return {cluster_.long_haul.latency,
            std::min(rate, scaled(cluster_.long_haul.rate, (layout_.sites - 1.0) / sharers))};
  }
  // A ring never changes its peers, and most messages of rings and trees stay below the spines.
  const Graph graph = plan.spec.algorithm->graph;
  return {latency + (graph == Graph::kRing ? 0s : cluster_.switching),
          scaled(rate, graph == Graph::kRing || graph == Graph::kTree ? 1 : cluster_.taper)};
}

LoweredCollective CostModel::complete(LoweredCollective lowered, NodeWork work,
                                      Protocol protocol) const {
  lowered.layout = layout_;
  lowered.skew = request_.skew;
  lowered.lead = node_.launch;
  if (cluster_.node && request_.precision == Precision::kFp8) {
    // Encoding reads the array and writes its FP8, and decoding does the reverse.
    lowered.lead +=
        PlanCost::time_for(2 * (static_cast<double>(request_.size) + size_), node_.memory_rate);
  }

  Duration handshakes = work.latency;
  Duration first_chunk{};
  Duration slowest_plan{};
  double nic_bytes = 0;
  for (const LoweredCollective::FabricPlan& plan : lowered.plans) {
    const PlanCost cost = cost_of(plan.spec);
    handshakes += repeated(cost.steps, scale(node_.fabric_step, protocol.step));
    handshakes = std::min(handshakes, kEndless);
    first_chunk += cost.at(cost_for(plan));
    slowest_plan = std::max(slowest_plan, cost.at(cost_for(plan)));
    nic_bytes += cost.bytes * lowered.chunks;
  }
  lowered.lead += handshakes;
  lowered.floor = work.busy;
  const Bandwidth nic = cluster_.fabric.rate;
  if (lowered.is_on_rails() && node_.collective_limit) {
    lowered.floor = std::max(
        lowered.floor, PlanCost::time_for(nic_bytes * layout_.per_node, *node_.collective_limit));
  }
  if (protocol.rate < 1) {
    lowered.floor = std::max(lowered.floor, PlanCost::time_for(nic_bytes / protocol.rate, nic));
  }
  const Duration streaming =
      std::max({lowered.floor, first_chunk + (lowered.chunks - 1) * slowest_plan,
                PlanCost::time_for(nic_bytes, nic)});
  if (work.feeds_fabric && lowered.is_on_rails() && layout_.sites == 1) {
    lowered.lead += pipeline_loss(handshakes, streaming);
  }
  lowered.estimate = lowered.lead + streaming;
  return lowered;
}

}  // namespace sennit::workload
