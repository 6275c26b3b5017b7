#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "sim/exec/critical_path.h"

namespace sennit::sim::packet {

/// Carries the trails of messages, which packets have no room for. Any thread may call it.
class TrailPost {
 public:
  /// The job, the sender's and the receiver's rank, and the tag.
  using Address = std::tuple<int, workload::Rank, workload::Rank, workload::Tag>;

  void post(const Address& address, Trail trail) {
    const std::scoped_lock lock(mutex_);
    trails_.emplace(address, std::move(trail));
  }

  /// The oldest.
  Trail collect(const Address& address) {
    const std::scoped_lock lock(mutex_);
    return std::move(trails_.extract(trails_.lower_bound(address)).mapped());
  }

 private:
  std::mutex mutex_;
  std::multimap<Address, Trail> trails_;
};

}  // namespace sennit::sim::packet
