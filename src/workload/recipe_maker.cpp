#include "workload/recipe_maker.h"

#include <algorithm>
#include <cmath>

#include "collective/names.h"

namespace sennit::workload {
namespace {

using collective::Algorithm;
using Kind = collective::Operation;
using Reach = Recipe::Reach;

/// A byte for each value, and a four-byte scale for each 128, as libsennit's codec has it.
constexpr double kFp8BytesPerValue = 1 + 4.0 / 128;

/// Small collectives put a flag beside each word in place of a handshake, as NCCL's LL does. That
/// halves the rate, and its tuner takes a step to cost 0.6 us against 3.4, or 2.7 against 14.
constexpr double kFlaggedStep = 0.19;
constexpr double kFlaggedRate = 0.5;
constexpr Bytes kLargestFlaggedSlice = 128_KiB;

/// NCCL's tuner takes 25 us for a reduction in the switches, which is this many steps.
constexpr double kStepsOfSwitch = 7.4;

constexpr int kMaxChunks = 32;

Bandwidth scaled(Bandwidth rate, double factor) {
  return Bandwidth::from_bits_per_second(std::max<std::int64_t>(
      1, std::llround(static_cast<double>(rate.bits_per_second()) * factor)));
}

double in_fp8(double bytes, const Request& request) {
  return bytes / request.element_size * kFp8BytesPerValue;
}

bool stays_among_neighbours(Algorithm algorithm) {
  return algorithm == Algorithm::kRing || algorithm == Algorithm::kTree;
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

RecipeMaker::RecipeMaker(const Cluster& cluster, const Request& request, Layout layout)
    : cluster_(cluster),
      request_(request),
      layout_(layout),
      node_(cluster.node.value_or(Node{})),
      size_(static_cast<double>(request.size)) {
  if (request.precision == Precision::kFp8) size_ = in_fp8(size_, request);
}

Recipe RecipeMaker::inside_node(Algorithm algorithm) const {
  const bool is_dda = algorithm == Algorithm::kDdaFlat || algorithm == Algorithm::kDdaTree;
  return cheapest_protocol([&](Protocol protocol) {
    // DDA reads its peers' memory in place: its barriers are flags, and its data need none.
    if (is_dda) protocol = {kFlaggedStep, 1};
    const MessageCost link{scale(node_.scale_up_step, protocol.step), scale_up_rate(protocol)};
    collective::Spec spec = spec_of(request_.operation, algorithm, layout_.per_node, size_);
    spec.root = request_.root;
    spec.segments = choose_segments(spec, {link.latency + 1ns, link.rate});
    const PlanCost cost = cost_of(spec);
    const double peak = request_.skew.loads == nullptr ? 1 : std::ranges::max(*request_.skew.loads);
    return complete({.algorithm = name(algorithm)},
                    {repeated(cost.steps + (is_dda ? 1 : 0), link.latency),
                     PlanCost::time_for(cost.bytes * peak, link.rate)},
                    protocol);
  });
}

Recipe RecipeMaker::in_switch() const {
  return complete({.algorithm = "in-switch"}, through_switch(), {});
}

Recipe RecipeMaker::flat(Algorithm algorithm) const {
  collective::Spec spec = spec_of(request_.operation, algorithm, layout_.members(), size_);
  spec.root = request_.root;
  return cheapest_protocol([&](Protocol protocol) {
    return complete({.algorithm = name(algorithm), .stages = {{Reach::kAll, spec}}}, {}, protocol);
  });
}

Recipe RecipeMaker::ring_for_each_nic() const {
  // A ring of n ranks moves (n - 1) / n of its share over each link, however few the nodes.
  const double lengthened = bus_factor(request_.operation, layout_.members()) /
                            bus_factor(request_.operation, layout_.nodes());
  collective::Spec spec = spec_of(request_.operation, Algorithm::kRing, layout_.nodes(),
                                  size_ / layout_.per_node * lengthened);
  spec.root = request_.root / layout_.per_node;
  const int passes = request_.operation == Kind::kAllReduce ? 2 : 1;
  const double inside = size_ * bus_factor(request_.operation, layout_.members()) *
                        (layout_.per_node - 1) / layout_.per_node;
  return cheapest_protocol([&](Protocol protocol) {
    return complete({.algorithm = "ring", .stages = {{Reach::kRail, spec}}},
                    {repeated(std::int64_t{passes} * (layout_.members() - layout_.nodes()),
                              scale(node_.scale_up_step, protocol.step)),
                     PlanCost::time_for(inside, scale_up_rate(protocol))},
                    protocol);
  });
}

Recipe RecipeMaker::hierarchical(Algorithm algorithm) const {
  return cheapest_protocol([&](Protocol protocol) {
    const auto best_with = [&](NodeWork work) {
      Recipe best{.estimate = Duration::max()};
      for (int chunks = 1; chunks <= (layout_.sites > 1 ? kMaxChunks : 1); chunks *= 2) {
        Recipe recipe = complete(
            {.algorithm = "hierarchical", .stages = levels(algorithm, chunks), .chunks = chunks},
            work, protocol);
        if (recipe.estimate < best.estimate) best = std::move(recipe);
      }
      return best;
    };
    Recipe by_links = best_with(around_node(protocol));
    if (node_.switch_efficiency == 0 || layout_.per_node == 1 ||
        request_.operation != Kind::kAllReduce) {
      return by_links;
    }
    return std::ranges::min(by_links, best_with(through_switch()), {}, &Recipe::estimate);
  });
}

Recipe RecipeMaker::trees() const {
  collective::Spec spec =
      spec_of(request_.operation, Algorithm::kTree, layout_.nodes(), size_ / layout_.per_node);
  spec.root = request_.root / layout_.per_node;
  return cheapest_protocol([&](Protocol protocol) {
    return complete({.algorithm = "tree", .stages = {{Reach::kRail, spec}}}, around_node(protocol),
                    protocol);
  });
}

Recipe RecipeMaker::cheapest_protocol(const std::function<Recipe(Protocol)>& make) const {
  Recipe plain = make({});
  if (!cluster_.node || size_ / layout_.members() > kLargestFlaggedSlice) return plain;
  return std::ranges::min(plain, make({kFlaggedStep, kFlaggedRate}), {}, &Recipe::estimate);
}

Bandwidth RecipeMaker::scale_up_rate(Protocol protocol) const {
  const double links_used = node_.mesh && layout_.per_node > 1
                                ? static_cast<double>(layout_.per_node - 1) / (node_.gpus - 1)
                                : 1;
  return scaled(node_.scale_up_rate, node_.scale_up_efficiency * links_used * protocol.rate);
}

collective::Spec RecipeMaker::spec_of(Kind operation, Algorithm algorithm, int ranks,
                                      double bytes) const {
  collective::Spec spec{operation, algorithm, ranks, static_cast<Bytes>(std::ceil(bytes))};
  spec.segments = choose_segments(spec, cluster_.fabric);
  return spec;
}

RecipeMaker::NodeWork RecipeMaker::around_node(Protocol protocol) const {
  if (layout_.per_node == 1) return {};
  const int passes = request_.operation == Kind::kAllReduce ? 2 : 1;
  return {repeated(std::int64_t{passes} * (layout_.per_node - 1),
                   scale(node_.scale_up_step, protocol.step)),
          PlanCost::time_for(size_ * bus_factor(request_.operation, layout_.per_node),
                             scale_up_rate(protocol))};
}

/// A GPU sends its array to be reduced and its own slice to be spread, so its link carries about
/// half of what a ring's does.
RecipeMaker::NodeWork RecipeMaker::through_switch() const {
  return {scale(node_.scale_up_step, kStepsOfSwitch),
          PlanCost::time_for(size_ + size_ / layout_.per_node,
                             scaled(node_.scale_up_rate, node_.switch_efficiency))};
}

MessageCost RecipeMaker::cost_for(const Recipe::Stage& stage) const {
  const auto [latency, rate] = cluster_.fabric;
  if (stage.reach == Reach::kAcrossSites) {
    const int sharers = layout_.members() / layout_.sites;
    return {cluster_.long_haul.latency,
            std::min(rate, scaled(cluster_.long_haul.rate, (layout_.sites - 1.0) / sharers))};
  }
  const Duration switching = stage.spec.algorithm == Algorithm::kRing ? 0s : cluster_.switching;
  return {latency + switching,
          scaled(rate, stays_among_neighbours(stage.spec.algorithm) ? 1 : cluster_.taper)};
}

std::vector<Recipe::Stage> RecipeMaker::levels(Algorithm algorithm, int chunks) const {
  const Kind operation = request_.operation;
  const int nodes = layout_.nodes_per_site;
  const double on_rail = size_ / layout_.per_node / chunks;
  if (layout_.sites == 1) return {{Reach::kRail, spec_of(operation, algorithm, nodes, on_rail)}};

  double across = on_rail / nodes;
  if (request_.precision == Precision::kFp8BetweenSites) across = in_fp8(across, request_);
  // Two sites swap their sums, which takes one crossing and no more bytes than two would.
  const bool swaps = layout_.sites == 2 && operation == Kind::kAllReduce;
  std::vector<Recipe::Stage> stages;
  if (nodes > 1 && operation != Kind::kAllGather) {
    stages.push_back(
        {Reach::kRailInSite, spec_of(Kind::kReduceScatter, algorithm, nodes, on_rail)});
  }
  stages.push_back(
      {Reach::kAcrossSites, spec_of(operation, swaps ? Algorithm::kDdaFlat : Algorithm::kDirect,
                                    layout_.sites, across)});
  if (nodes > 1 && operation != Kind::kReduceScatter) {
    stages.push_back({Reach::kRailInSite, spec_of(Kind::kAllGather, algorithm, nodes, on_rail)});
  }
  return stages;
}

Recipe RecipeMaker::complete(Recipe recipe, NodeWork work, Protocol protocol) const {
  recipe.layout = layout_;
  recipe.skew = request_.skew;
  recipe.lead = node_.launch;
  if (cluster_.node && request_.precision == Precision::kFp8) {
    // Encoding reads the array and writes its FP8, and decoding does the reverse.
    recipe.lead +=
        PlanCost::time_for(2 * (static_cast<double>(request_.size) + size_), node_.memory_rate);
  }

  Duration handshakes = work.latency;
  Duration first_chunk{};
  Duration slowest_stage{};
  double nic_bytes = 0;
  for (const Recipe::Stage& stage : recipe.stages) {
    const PlanCost cost = cost_of(stage.spec);
    handshakes += repeated(cost.steps, scale(node_.fabric_step, protocol.step));
    handshakes = std::min(handshakes, kEndless);
    first_chunk += cost.at(cost_for(stage));
    slowest_stage = std::max(slowest_stage, cost.at(cost_for(stage)));
    nic_bytes += cost.bytes * recipe.chunks;
  }
  recipe.lead += handshakes;
  recipe.floor = work.busy;
  const Bandwidth nic = cluster_.fabric.rate;
  const bool on_rails = !recipe.stages.empty() && recipe.stages[0].reach != Reach::kAll;
  if (on_rails && node_.collective_limit) {
    recipe.floor = std::max(
        recipe.floor, PlanCost::time_for(nic_bytes * layout_.per_node, *node_.collective_limit));
  }
  if (protocol.rate < 1) {
    recipe.floor = std::max(recipe.floor, PlanCost::time_for(nic_bytes / protocol.rate, nic));
  }
  const Duration streaming =
      std::max({recipe.floor, first_chunk + (recipe.chunks - 1) * slowest_stage,
                PlanCost::time_for(nic_bytes, nic)});
  const bool feeds_fabric = on_rails && layout_.per_node > 1 && recipe.algorithm != "ring";
  if (feeds_fabric && layout_.sites == 1) recipe.lead += pipeline_loss(handshakes, streaming);
  recipe.estimate = recipe.lead + streaming;
  return recipe;
}

}  // namespace sennit::workload
