#pragma once

#include "comm/cuda/device/bodies.h"
#include "comm/cuda/device/vendor.h"

namespace sennit::comm::cuda {

static_assert(sizeof(Launches<kMaxGpus>) <= 4096, "the limit on a kernel's arguments");

template <Kernel Which, int Ranks>
__global__ void __launch_bounds__(kMaxThreads)
    collective_kernel(const SENNIT_GRID_CONSTANT Launches<Ranks> launches) {
  run_kernel<GpuThread, Which>(launches.of_rank[Ranks == 1 ? 0 : blockIdx.y]);
}

template <int Ranks>
const void* entry_for_ranks(Kernel kernel) {
  switch (kernel) {
    case Kernel::kNative:
      return reinterpret_cast<const void*>(collective_kernel<Kernel::kNative, Ranks>);
    case Kernel::kFp8:
      return reinterpret_cast<const void*>(collective_kernel<Kernel::kFp8, Ranks>);
    default:
      return reinterpret_cast<const void*>(collective_kernel<Kernel::kDynamic, Ranks>);
  }
}

}  // namespace sennit::comm::cuda
