#include "sim/exec/flow_times.h"

#include <algorithm>
#include <span>
#include <utility>

namespace sennit::sim {

void FlowTimes::repeat_since(std::int64_t size, int count) {
  std::int64_t left = size_ - size;
  size_ += left * count;
  for (auto run = runs_.rbegin(); left > 0; ++run) {
    const std::int64_t recent = std::min(run->count, left);
    run->count += recent * count;
    left -= recent;
  }
}

void FlowTimes::merge(FlowTimes&& other) {
  FlowTimes taken = std::move(other);
  if (runs_.size() < taken.runs_.size()) runs_.swap(taken.runs_);
  runs_.insert(runs_.end(), taken.runs_.begin(), taken.runs_.end());
  size_ += taken.size_;
}

Duration FlowTimes::at_rank(std::int64_t rank) {
  if (rank == 1) return std::ranges::min(runs_, {}, &Run::time).time;
  if (rank == size_) return std::ranges::max(runs_, {}, &Run::time).time;
  std::span<Run> left = runs_;
  while (left.size() > 1) {
    const std::span<Run> lower = left.first(left.size() / 2);
    std::ranges::nth_element(left, left.begin() + std::ssize(lower), {}, &Run::time);
    std::int64_t below = 0;
    for (const Run& run : lower) below += run.count;
    left = rank <= below ? lower : left.subspan(lower.size());
    if (rank > below) rank -= below;
  }
  return left.front().time;
}

const std::vector<FlowTimes::Run>& FlowTimes::sorted() {
  std::ranges::sort(runs_, {}, &Run::time);
  return runs_;
}

}  // namespace sennit::sim
