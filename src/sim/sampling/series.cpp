#include "sim/sampling/series.h"

#include <algorithm>

namespace sennit::sim {

Duration Series::bin_for(Duration finest_bin, Instant end) {
  while (ceil_div(end.time_since_epoch().count(), finest_bin.count()) > kMaxBins) finest_bin *= 2;
  return finest_bin;
}

void Series::add(Instant start, Instant end, double amount) {
  if (amount == 0) return;
  end = std::max(end, start + Duration(1));
  if (const Duration wider = bin_for(bin_, end); wider != bin_) {
    sums_ = until(Instant(bin_ * std::ssize(sums_)), wider);
    bin_ = wider;
  }
  const Duration from = start.time_since_epoch();
  const Duration to = end.time_since_epoch();
  sums_.resize(std::max<std::size_t>(sums_.size(), ceil_div(to.count(), bin_.count())));
  const double per_tick = amount / static_cast<double>((to - from).count());
  for (std::int64_t index = from / bin_; bin_ * index < to; ++index) {
    const Duration overlap = std::min(to, bin_ * (index + 1)) - std::max(from, bin_ * index);
    sums_[index] += per_tick * static_cast<double>(overlap.count());
  }
}

std::vector<double> Series::until(Instant end, Duration bin) const {
  std::vector<double> sums(ceil_div(end.time_since_epoch().count(), bin.count()));
  const std::int64_t merged = bin / bin_;
  for (std::int64_t index = 0; index < std::ssize(sums_) && Instant(bin_ * index) < end; ++index) {
    sums[index / merged] += sums_[index];
  }
  return sums;
}

}  // namespace sennit::sim
