#include "comm/algorithm_table.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/check.h"
#include "core/error.h"

namespace sennit::comm {
namespace {

using collective::Choice;
using collective::Standing;

/// The second barrier of a two-step all-reduce, on CPUs.
constexpr std::int64_t kCpuBarrier = 32 << 10;

/// RCCLX's default for eight MI300X keeps to the flat all-reduce up to this size.
constexpr std::int64_t kGpuBarrier = 200 << 10;

/// Up to this size two hosts sum faster in one step than in two.
constexpr std::int64_t kFlatPairUntil = 1 << 20;

/// From this size a broadcast between hosts is faster along a chain.
constexpr std::int64_t kChainFrom = 1 << 20;

/// Everything is direct, and an all-reduce may save a barrier by reading `extra_arrays` more.
std::vector<CostRow> direct_costs(std::int64_t barrier, int extra_arrays) {
  std::vector<CostRow> rows = {
      {Operation::kAllReduce, "dda-flat", 0, extra_arrays, false, true},
      {Operation::kAllReduce, "dda-tree", barrier},
  };
  for (const Operation operation : collective::kOperations) {
    if (operation != Operation::kAllReduce) rows.push_back({operation, "direct", 0, 0, true, true});
  }
  return rows;
}

const CostRow* find_row(std::span<const CostRow> rows, Operation operation, std::string_view name) {
  const auto found = std::ranges::find_if(rows, [&](const CostRow& row) {
    return row.operation == operation && row.algorithm == name;
  });
  return found == rows.end() ? nullptr : &*found;
}

/// The rows, as they apply to one call.
class RowCosts final : public collective::Costs {
 public:
  RowCosts(std::span<const CostRow> rows, Operation operation, bool fp8, std::size_t bytes)
      : rows_(rows), operation_(operation), fp8_(fp8), bytes_(static_cast<std::int64_t>(bytes)) {}

  [[nodiscard]] Standing standing(const Choice& choice) const override {
    const CostRow* row = find_row(rows_, operation_, choice.name());
    return row != nullptr && (row->carries_fp8 || !fp8_) ? Standing::kRival : Standing::kByNameOnly;
  }

  std::int64_t cost(const Choice& choice) override {
    const CostRow& row = *find_row(rows_, operation_, choice.name());
    return row.fixed + row.per_byte * bytes_;
  }

 private:
  std::span<const CostRow> rows_;
  Operation operation_;
  bool fp8_;
  std::int64_t bytes_;
};

}  // namespace

std::vector<CostRow> cpu_costs(int ranks, bool spans_hosts) {
  // Flat reads N - 1 arrays from its peers and the tree less than two, so for a pair they tie.
  // Between hosts a step costs far more, but in the end the tree wins, as each rank sums only half.
  std::vector<CostRow> rows = direct_costs(spans_hosts && ranks == 2 ? kFlatPairUntil : kCpuBarrier,
                                           std::max(ranks - 2, spans_hosts ? 1 : 0));
  if (!spans_hosts) return rows;
  // Sent directly, a broadcast leaves the root's NIC once for each peer.
  for (CostRow& row : rows) {
    if (row.operation == Operation::kBroadcast) row.per_byte = 1;
  }
  rows.push_back({Operation::kBroadcast, "ring", kChainFrom - 1});
  return rows;
}

std::vector<CostRow> gpu_costs(int ranks) { return direct_costs(kGpuBarrier, ranks > 2 ? 1 : 0); }

int number_of(const collective::Algorithm& algorithm) {
  const auto* found = std::ranges::find(kAlgorithmNames, algorithm.name);
  CHECK(found != kAlgorithmNames.end());
  return static_cast<int>(found - kAlgorithmNames.begin());
}

AlgorithmTable::AlgorithmTable(const Registry& registry, std::vector<CostRow> costs)
    : tuner_(registry), costs_(std::move(costs)) {
  std::ranges::transform(kAlgorithmNames, by_number_.begin(),
                         [&](std::string_view name) { return tuner_.find(name); });
  for (const CostRow& row : costs_) {
    whole_counts_[static_cast<std::size_t>(row.operation)][number_of(tuner_.at(row.algorithm))] =
        row.sends_whole_counts;
  }
  for (const Operation operation : collective::kOperations) {
    bands_[static_cast<std::size_t>(operation)] = {find_bands(operation, false),
                                                   find_bands(operation, true)};
  }
}

/// Costs are linear in the size, so each algorithm is best in one band, whose end a bisection
/// finds.
std::vector<AlgorithmTable::Band> AlgorithmTable::find_bands(Operation operation, bool fp8) const {
  const auto best_at = [&](std::size_t bytes) {
    RowCosts costs(costs_, operation, fp8, bytes);
    return number_of(*tuner_.choose(operation, collective::kAuto, costs).algorithm);
  };
  const int best_at_end = best_at(kMaxBytes);
  std::vector<Band> bands;
  for (std::size_t first = 0; best_at(first) != best_at_end; first = bands.back().last_size + 1) {
    Band band{first, best_at(first)};
    for (std::size_t beyond = kMaxBytes; beyond - band.last_size > 1;) {
      const std::size_t middle = band.last_size + (beyond - band.last_size) / 2;
      (best_at(middle) == band.algorithm ? band.last_size : beyond) = middle;
    }
    bands.push_back(band);
  }
  bands.push_back({SIZE_MAX, best_at_end});
  return bands;
}

void AlgorithmTable::choose_by_name(Call& call, int wanted, std::size_t bytes) const {
  if (wanted < 0 || wanted >= std::ssize(kAlgorithmNames)) {
    throw InputError(fmt::format("{} is not an algorithm", wanted));
  }
  // The two are one plan, so ranks that name it differently must still agree.
  if (wanted == SENNIT_ALGORITHM_DIRECT && call.operation == Operation::kAllReduce)
    wanted = SENNIT_ALGORITHM_DDA_TREE;
  const std::string_view name = kAlgorithmNames[wanted];
  if (wanted == SENNIT_ALGORITHM_IN_SWITCH) {
    throw InputError("in-switch needs switches that reduce (NVLS), which only the simulator has");
  }
  if (wanted == SENNIT_ALGORITHM_HIERARCHICAL) {
    if (!has_hierarchy(call.operation)) refuse_for(call.operation, name);
    call.algorithm = automatic(call, bytes);
    call.through_hosts = ThroughHosts::kAlways;
    return;
  }

  const collective::Algorithm& algorithm = *by_number_[wanted];
  if (!supports(call.operation, algorithm)) refuse_for(call.operation, name);
  const CostRow* row = find_row(costs_, call.operation, name);
  if (call.fp8 && (row == nullptr || !row->carries_fp8)) {
    throw InputError(fmt::format("FP8 has no {} form: it is always direct", name));
  }
  if (averages_integers(call) && !algorithm.sums_once) {
    throw InputError(
        fmt::format("{} cannot average integers, as its partial sums could overflow", name));
  }
  call.algorithm = wanted;
  // To name an algorithm that `auto` may choose is to get just what `auto` would then do.
  if (row == nullptr) call.through_hosts = ThroughHosts::kNever;
}

void AlgorithmTable::refuse_for(Operation operation, std::string_view name) const {
  std::vector<std::string_view> names = tuner_.names(operation);
  std::erase_if(names, collective::is_only_simulated);
  if (!has_hierarchy(operation)) std::erase(names, collective::kHierarchical);
  throw InputError(fmt::format("{} has no {} algorithm; choose from {}",
                               collective::name(operation), name, fmt::join(names, ", ")));
}

}  // namespace sennit::comm
