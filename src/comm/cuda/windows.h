#pragma once

#include <vector>

#include <sennit/cuda.h>

#include "comm/communicator.h"
#include "comm/cuda/runtime.h"

namespace sennit::comm::cuda {

inline constexpr std::size_t kDefaultStagingPerBlock = 512 << 10;

/// A rank's window, its mappings of its peers' windows, and its Report. Making and destroying it
/// are collective.
class Windows {
 public:
  /// Uses the current device. What fails on one rank is thrown on all.
  Windows(Communicator& comm, const sennit_cuda_config* config);
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;
  /// No kernel of this rank may be running.
  ~Windows() { release(); }

  [[nodiscard]] const RankContext& context() const { return context_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] int threads() const { return threads_; }
  /// At the host's address.
  [[nodiscard]] Report& report() const { return *static_cast<Report*>(report_.get()); }
  /// Recorded after each launch.
  [[nodiscard]] cudaEvent_t latest_launch() const { return latest_launch_.get(); }

  /// Leaves all memory as it is, for when a kernel may still be using it.
  void abandon();

 private:
  struct Offer;
  struct Export;

  Offer make_offer(const sennit_cuda_config* config);
  void agree(const std::vector<Offer>& offers);
  Export allocate(bool for_other_processes);
  std::byte* reach(int peer, const Export& window, bool same_process);
  void release();

  Communicator& comm_;
  RankContext context_{};
  int device_ = 0;
  int threads_ = kMaxThreads;
  DeviceMemory own_;
  std::vector<PeerMemory> peers_;
  PinnedMemory report_;
  Event latest_launch_;
};

}  // namespace sennit::comm::cuda
