#pragma once

#include <numeric>
#include <span>
#include <vector>

namespace sennit {

/// Values sorted into numbered buckets, all in one array. Each bucket keeps their order.
template <class T>
class Buckets {
 public:
  Buckets() = default;

  /// `visit_all(put)` calls `put(bucket, value)` for every value, and is called twice.
  template <class VisitAll>
  Buckets(std::size_t count, VisitAll visit_all) : starts_(count + 2) {
    visit_all([&](std::size_t bucket, const T& /*value*/) { ++starts_[bucket + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    values_.resize(starts_.back());
    visit_all([&](std::size_t bucket, const T& value) { values_[starts_[bucket + 1]++] = value; });
    starts_.pop_back();
  }

  [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }

  std::span<T> operator[](std::size_t bucket) {
    return {values_.data() + starts_[bucket], values_.data() + starts_[bucket + 1]};
  }
  std::span<const T> operator[](std::size_t bucket) const {
    return {values_.data() + starts_[bucket], values_.data() + starts_[bucket + 1]};
  }

 private:
  std::vector<std::size_t> starts_{0};
  std::vector<T> values_;
};

}  // namespace sennit
