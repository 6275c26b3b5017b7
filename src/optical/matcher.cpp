#include "optical/matcher.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "optical/validate.h"
#include "sennit/units.hpp"

namespace sennit::optical {
namespace {

constexpr std::int64_t kTakenBit = kMaxPorts;
constexpr std::int64_t kColumnMask = kTakenBit - 1;
constexpr std::int64_t kWeightUnit = 2 * kTakenBit;
constexpr std::int64_t kWeightMask = -kWeightUnit;
constexpr double kHeaviestWeight = 0x1p46;
constexpr std::int64_t kFarAway = std::int64_t{1} << 62;
static_assert(std::has_single_bit(unsigned{kMaxPorts}));
static_assert(8 * static_cast<std::int64_t>(kHeaviestWeight) * kWeightUnit <= kFarAway);

/// Keeps four independent minima, so that the CPU can overlap their comparisons.
constexpr int kLanes = 4;

std::int64_t min_of(const std::int64_t* keys, std::size_t count) {
  std::int64_t a = keys[0];
  std::int64_t b = keys[1];
  std::int64_t c = keys[2];
  std::int64_t d = keys[3];
  for (std::size_t at = kLanes; at < count; at += kLanes) {
    a = std::min(a, keys[at]);
    b = std::min(b, keys[at + 1]);
    c = std::min(c, keys[at + 2]);
    d = std::min(d, keys[at + 3]);
  }
  return std::min(std::min(a, b), std::min(c, d));
}

}  // namespace

Matcher::Matcher(const Matrix& matrix)
    : matrix_(matrix),
      edges_(matrix.entries()),
      row_starts_(matrix.ports() + 1),
      profits_(matrix.ports()),
      prices_(matrix.ports()),
      block_bits_(std::max(2, std::countr_zero(std::bit_ceil<unsigned>(matrix.ports())) / 2)),
      reached_by_(matrix.ports()) {
  const int blocks = ceil_div(matrix.ports(), kLanes << block_bits_) * kLanes;
  block_minima_.resize(blocks);
  distances_.resize(blocks << block_bits_);
}

std::vector<int> Matcher::match(std::span<const double> weights) {
  const double old_heaviest = heaviest_;
  load_edges(weights);
  // Successive matchings have similar dual prices, so a warm start saves most of the work. Its
  // result is optimal only if it is a perfect matching, since an unmatched column must have a price
  // of zero.
  is_full_ = is_full_ && heaviest_ > 0 && add_rows(old_heaviest / heaviest_);
  if (!is_full_) is_full_ = add_rows(0);
  std::vector<int> entries = entry_of_row_;
  std::erase(entries, -1);
  return entries;
}

bool Matcher::add_rows(double price_scale) {
  entry_of_row_.assign(matrix_.ports(), -1);
  row_of_column_.assign(matrix_.ports(), -1);
  const Key cheapest = prices_.empty() ? 0 : std::ranges::min(prices_) / kWeightUnit;
  for (int column = 0; column < matrix_.ports(); ++column) {
    const Key premium = prices_[column] / kWeightUnit - cheapest;
    const double units = std::min(kHeaviestWeight, static_cast<double>(premium) * price_scale);
    prices_[column] = static_cast<Key>(units) * kWeightUnit + column;
  }
  bool is_full = true;
  for (int row = 0; row < matrix_.ports() && (is_full || price_scale == 0); ++row) {
    is_full &= row_starts_[row] < row_starts_[row + 1] && add_row(row);
  }
  return is_full;
}

void Matcher::load_edges(std::span<const double> weights) {
  double heaviest = 0;
  for (const double weight : weights) heaviest = std::max(heaviest, weight);
  heaviest_ = heaviest;
  int count = 0;
  for (int row = 0; row < matrix_.ports(); ++row) {
    for (int entry = matrix_.row_start(row); entry < matrix_.row_start(row + 1); ++entry) {
      if (weights[entry] <= 0) continue;
      const auto units = static_cast<Key>(weights[entry] / heaviest * kHeaviestWeight);
      edges_[count++] = {std::max<Key>(units, 1) * kWeightUnit, matrix_.column(entry), entry};
    }
    row_starts_[row + 1] = count;
  }
}

/// Grows shortest paths from `root` until one ends at a free column, or at a row that is better
/// left unmatched. Distances count from the root's being left unmatched, so they are negative.
bool Matcher::add_row(int root) {
  clear_queue();
  Key shortest = 0;
  int dropped_row = root;
  int last_column = -1;
  relax(root, 0);
  while (true) {
    const Key nearest = min_of(block_minima_.data(), block_minima_.size());
    const Key distance = nearest & kWeightMask;
    if (distance >= shortest) break;
    const auto column = static_cast<int>(nearest & kColumnMask);
    const int row = row_of_column_[column];
    if (row < 0) {
      shortest = distance;
      last_column = column;
      break;
    }
    settle(column, distance);
    const Key offset = distance + profits_[row];
    if (offset < shortest) {
      shortest = offset;
      dropped_row = row;
    }
    relax(row, offset);
  }

  profits_[root] = -shortest;
  for (const auto& [column, distance, price] : settled_) {
    prices_[column] = price + (shortest - distance);
    profits_[row_of_column_[column]] -= shortest - distance;
  }
  if (last_column >= 0) {
    augment(last_column);
  } else if (dropped_row != root) {
    augment(matrix_.column(std::exchange(entry_of_row_[dropped_row], -1)));
  }
  return last_column >= 0;
}

void Matcher::clear_queue() {
  for (std::size_t block = 0; block < block_minima_.size(); ++block) {
    if (std::exchange(block_minima_[block], kFarAway) == kFarAway) continue;
    std::fill_n(&distances_[block << block_bits_], 1U << block_bits_, kFarAway);
  }
  settled_.clear();
}

void Matcher::relax(int row, Key offset) {
  const int block_bits = block_bits_;
  const Edge* const end = edges_.data() + row_starts_[row + 1];
  for (const Edge* edge = edges_.data() + row_starts_[row]; edge != end; ++edge) {
    const int column = edge->column;
    const Key distance = offset + prices_[column] - edge->weight;
    const int nearer = -static_cast<int>(distance < distances_[column]);
    reached_by_[column] ^= (reached_by_[column] ^ edge->entry) & nearer;
    distances_[column] = std::min(distances_[column], distance);
    Key& block_minimum = block_minima_[column >> block_bits];
    block_minimum = std::min(block_minimum, distance);
  }
}

void Matcher::settle(int column, Key distance) {
  // A very high price keeps the column out of the queue, which saves a branch in relax().
  settled_.push_back({column, distance, std::exchange(prices_[column], kFarAway + kFarAway / 2)});
  distances_[column] = kFarAway;
  const int block = column >> block_bits_;
  block_minima_[block] = min_of(&distances_[block << block_bits_], 1U << block_bits_);
}

void Matcher::augment(int column) {
  prices_[column] |= kTakenBit;
  while (true) {
    const int entry = reached_by_[column];
    const int row = matrix_.row(entry);
    row_of_column_[column] = row;
    const int displaced = std::exchange(entry_of_row_[row], entry);
    if (displaced < 0) return;
    column = matrix_.column(displaced);
  }
}

}  // namespace sennit::optical
