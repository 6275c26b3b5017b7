#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "sim/exec/critical_path.h"

namespace sennit::sim::packet {

/// Carries the critical paths of messages, which packets have no room for. Any thread may call it.
class CriticalPathRelay {
 public:
  /// The job, the sender's and the receiver's rank, and the tag.
  using Address = std::tuple<int, workload::Rank, workload::Rank, workload::Tag>;

  void post(const Address& address, CriticalPath critical_path) {
    const std::scoped_lock lock(mutex_);
    critical_paths_.emplace(address, std::move(critical_path));
  }

  /// Takes the oldest that was posted to the address.
  CriticalPath collect(const Address& address) {
    const std::scoped_lock lock(mutex_);
    return std::move(critical_paths_.extract(critical_paths_.lower_bound(address)).mapped());
  }

 private:
  std::mutex mutex_;
  std::multimap<Address, CriticalPath> critical_paths_;
};

}  // namespace sennit::sim::packet
