#include "training/schedule.h"

#include <algorithm>

namespace sennit::training {

Schedule::Schedule(int stage, int stages, int interleave, int micro_batches)
    : interleave_(interleave), each_way_(std::int64_t{interleave} * micro_batches) {
  const int groups = std::max(1, micro_batches / stages);
  group_ = micro_batches / groups;
  large_groups_ = micro_batches % groups;
  const int later_stages = stages - 1 - stage;
  const std::int64_t largest = group_ + (large_groups_ > 0 ? 1 : 0);
  warm_up_ = std::min<std::int64_t>(
      each_way_, interleave == 1 ? later_stages : 2 * later_stages + (interleave - 1) * largest);
}

Schedule::Slot Schedule::at(std::int64_t index) const {
  if (index < warm_up_) return nth(true, index);
  if (index >= length() - warm_up_) return nth(false, index - each_way_);
  const std::int64_t steady = index - warm_up_;
  return steady % 2 == 0 ? nth(true, warm_up_ + steady / 2) : nth(false, steady / 2);
}

std::int64_t Schedule::depth() const { return std::min(warm_up_ + 1, each_way_); }

Schedule::Slot Schedule::nth(bool forward, std::int64_t n) const {
  const std::int64_t in_large = std::int64_t{large_groups_} * (group_ + 1);
  const bool is_large = n < in_large * interleave_;
  const std::int64_t size = is_large ? group_ + 1 : group_;
  const std::int64_t before = is_large ? 0 : in_large;
  const std::int64_t place = n - before * interleave_;
  const auto round = static_cast<int>(place / size % interleave_);
  return {forward, forward ? round : interleave_ - 1 - round,
          static_cast<int>(before + place / (size * interleave_) * size + place % size)};
}

std::vector<int> split_layers(const Model& model, int chunks) {
  const bool is_even = model.layers % chunks == 0;
  std::vector<int> layers(chunks, is_even ? model.layers / chunks : 1);
  if (is_even) return layers;

  // In layers' worth. The embedding costs little, and only breaks ties.
  std::vector<double> loads(chunks, 1);
  loads.front() += 1e-3;
  loads.back() += model.prediction_layers + (1 + model.prediction_layers) *
                                                model.embedding_parameters() /
                                                model.active_parameters(model.layers - 1);
  for (int left = model.layers - chunks; left > 0; --left) {
    const auto lightest = std::ranges::min_element(loads);
    ++*lightest;
    ++layers[lightest - loads.begin()];
  }
  return layers;
}

}  // namespace sennit::training
