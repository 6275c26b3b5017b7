#include "workload/library.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "collective/names.h"
#include "core/error.h"
#include "core/random.h"
#include "workload/recipe_maker.h"

namespace sennit::workload {
namespace {

using collective::Algorithm;
using Kind = collective::Operation;

constexpr std::string_view kHierarchical = "hierarchical";
constexpr std::string_view kInSwitch = "in-switch";

/// A ring, or a pairwise exchange, loads a fabric least, so a rival must promise this share of its
/// time or less.
constexpr double kToBeatUsual = 0.9;

/// Beyond this, an all-to-all's messages go in turn unless starting all at once is faster.
constexpr int kMaxDirectRanks = 512;

bool has_hierarchy(Kind operation) {
  return operation == Kind::kAllReduce || operation == Kind::kAllGather ||
         operation == Kind::kReduceScatter;
}

bool suits_rails(Kind operation) {
  return has_hierarchy(operation) || operation == Kind::kBroadcast || operation == Kind::kReduce;
}

/// The length of the runs of equal values, if all are as long and no value has two. Otherwise 0.
int even_run(const std::vector<int>& values) {
  const auto length =
      std::ranges::find_if(values, [&](int value) { return value != values[0]; }) - values.begin();
  if (std::ssize(values) % length != 0) return 0;
  std::set<int> seen;
  for (std::ptrdiff_t index = 0; index < std::ssize(values); ++index) {
    const bool fits = index % length == 0 ? seen.insert(values[index]).second
                                          : values[index] == values[index - 1];
    if (!fits) return 0;
  }
  return static_cast<int>(length);
}

Layout layout_of(const Cluster& cluster, const Group& group) {
  std::vector<int> nodes;
  std::vector<int> sites;
  for (int member = 0; member < group.size; ++member) {
    const auto [node, site] = cluster.place_of(group.rank_of(member));
    nodes.push_back(node);
    sites.push_back(site);
  }
  const int per_node = std::max(even_run(nodes), 1);
  const int per_site = even_run(sites) > 0 ? even_run(sites) : group.size;
  return {per_node, per_site / per_node, group.size / per_site};
}

/// Picks among a RecipeMaker's recipes, by name or by cost.
class RecipeChooser {
 public:
  RecipeChooser(const Cluster& cluster, const Request& request, Layout layout)
      : node_(cluster.node), request_(request), layout_(layout), maker_(cluster, request, layout) {}

  [[nodiscard]] Recipe choose() const {
    const std::string_view algorithm = request_.algorithm;
    if (layout_.members() == 1) return {.algorithm = algorithm == "auto" ? "ring" : algorithm};
    if (algorithm == "auto") return layout_.nodes() == 1 ? best_inside_node() : best_across_nodes();
    if (algorithm == kHierarchical) {
      return layout_.nodes() == 1 ? best_inside_node() : hierarchical();
    }
    if (request_.precision == Precision::kFp8BetweenSites && layout_.sites > 1) {
      throw InputError(R"(has no step between sites alone for FP8; write "hierarchical")");
    }
    if (algorithm == kInSwitch) return in_switch();
    const auto* plan = std::ranges::find(collective::kAlgorithms, algorithm,
                                         [](Algorithm each) { return name(each); });
    if (plan == collective::kAlgorithms.end() || !supports(request_.operation, *plan)) {
      throw InputError(fmt::format("is no algorithm for {}; {}", name(request_.operation),
                                   suggest(algorithm, algorithms_for(request_.operation))));
    }
    if (request_.skew.loads != nullptr && *plan != Algorithm::kDirect &&
        *plan != Algorithm::kPairwise) {
      throw InputError(R"(forwards blocks of one size, so it has no skew; write "direct")");
    }
    return run_as(*plan);
  }

 private:
  [[nodiscard]] Recipe run_as(Algorithm algorithm) const {
    if (layout_.nodes() == 1) return maker_.inside_node(algorithm);
    if (layout_.per_node > 1 && suits_rails(request_.operation)) {
      if (algorithm == Algorithm::kRing) return maker_.ring_for_each_nic();
      if (algorithm == Algorithm::kTree) return maker_.trees();
    }
    return maker_.flat(algorithm);
  }

  [[nodiscard]] bool reduces_in_switch() const {
    return request_.operation == Kind::kAllReduce && layout_.per_node > 1 &&
           node_->switch_efficiency > 0;
  }

  [[nodiscard]] Recipe in_switch() const {
    if (layout_.nodes() > 1) {
      throw InputError(
          R"(works inside one node, and these GPUs span several; write "hierarchical", which uses it)");
    }
    if (!reduces_in_switch()) {
      throw InputError(fmt::format(
          "needs switches that reduce, which a node of {} lacks; set node.switch_efficiency",
          node_->gpu));
    }
    return maker_.in_switch();
  }

  [[nodiscard]] Recipe hierarchical() const {
    return unless_beaten(maker_.hierarchical(Algorithm::kRing),
                         {maker_.hierarchical(Algorithm::kHalvingDoubling)});
  }

  [[nodiscard]] Recipe best_inside_node() const {
    if (!suits_rails(request_.operation)) return run_as(Algorithm::kDirect);
    std::vector<Recipe> recipes{run_as(Algorithm::kRing)};
    if (reduces_in_switch()) recipes.push_back(maker_.in_switch());
    if (node_->dda && request_.operation == Kind::kAllReduce) {
      recipes.push_back(run_as(Algorithm::kDdaFlat));
      recipes.push_back(run_as(Algorithm::kDdaTree));
    } else if (node_->dda && has_hierarchy(request_.operation)) {
      recipes.push_back(run_as(Algorithm::kDirect));
    }
    return std::ranges::min(recipes, {}, &Recipe::estimate);
  }

  /// Among what NCCL offers, and a hierarchy wherever there are sites.
  [[nodiscard]] Recipe best_across_nodes() const {
    const Kind operation = request_.operation;
    if (!suits_rails(operation)) {
      Recipe direct = run_as(Algorithm::kDirect);
      if (operation != Kind::kAllToAll || layout_.members() <= kMaxDirectRanks) return direct;
      return unless_beaten(run_as(Algorithm::kPairwise), {direct});
    }
    if (layout_.sites > 1 && has_hierarchy(operation)) return hierarchical();
    std::vector<Recipe> rivals;
    if (layout_.per_node == 1 && has_hierarchy(operation)) {
      rivals.push_back(run_as(Algorithm::kHalvingDoubling));
    }
    if (operation == Kind::kAllReduce || has_root(operation)) {
      rivals.push_back(run_as(Algorithm::kTree));
    }
    if (reduces_in_switch()) rivals.push_back(hierarchical());
    return unless_beaten(run_as(Algorithm::kRing), rivals);
  }

  static Recipe unless_beaten(const Recipe& usual, const std::vector<Recipe>& rivals) {
    const auto best = std::ranges::min_element(rivals, {}, &Recipe::estimate);
    return best != rivals.end() && best->estimate < scale(usual.estimate, kToBeatUsual) ? *best
                                                                                        : usual;
  }

  const std::optional<Node>& node_;
  const Request& request_;
  Layout layout_;
  RecipeMaker maker_;
};

}  // namespace

std::vector<std::string_view> algorithms_for(Kind operation) {
  std::vector<std::string_view> names{"auto"};
  for (const Algorithm algorithm : collective::kAlgorithms) {
    if (supports(operation, algorithm)) names.push_back(name(algorithm));
  }
  if (has_hierarchy(operation)) names.push_back(kHierarchical);
  if (operation == Kind::kAllReduce) names.push_back(kInSwitch);
  return names;
}

const Recipe& Library::recipe(const Request& request, const Group& group) {
  const Layout layout = layout_of(cluster_, group);
  const auto names = algorithms_for(request.operation);
  Request kept = request;  // With a name that outlives the caller's.
  if (const auto name = std::ranges::find(names, request.algorithm); name != names.end()) {
    kept.algorithm = *name;
  }
  for (auto [entry, end] = entries_.equal_range(request.size); entry != end; ++entry) {
    const auto& [known, recipe] = entry->second;
    if (known == kept && recipe.layout == layout) return recipe;
  }
  return entries_
      .emplace(request.size, Entry{kept, RecipeChooser(cluster_, kept, layout).choose()})
      ->second.recipe;
}

std::vector<double> skewed_loads(int members, double peak, std::uint64_t seed) {
  std::vector<double> loads(members);
  const auto fill = [&](double exponent) {
    for (int index = 0; index < members; ++index) loads[index] = std::pow(index + 1, -exponent);
    const double mean = std::accumulate(loads.begin(), loads.end(), 0.0) / members;
    for (double& load : loads) load /= mean;
  };
  double low = 0;
  double high = 64;
  for (int halving = 0; halving < 48; ++halving) {
    fill((low + high) / 2);
    (loads[0] > peak ? high : low) = (low + high) / 2;
  }
  fill(low);
  Random(seed).shuffle(std::span(loads));
  return loads;
}

}  // namespace sennit::workload
