#include "comm/cuda/runtime.h"

#include <algorithm>
#include <climits>

namespace sennit::comm::cuda {

Residency residency_of(const void* (*entry)(Kernel)) {
  int threads = kMaxThreads;
  for (const Kernel kernel : kAllKernels) {
    cudaFuncAttributes attributes{};
    require_success(cudaFuncGetAttributes(&attributes, entry(kernel)),
                    "load the kernels, which CMAKE_CUDA_ARCHITECTURES must build for this GPU");
    threads = std::min(threads, attributes.maxThreadsPerBlock);
  }
  int fewest = INT_MAX;
  for (const Kernel kernel : kAllKernels) {
    int blocks = 0;
    require_success(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, entry(kernel), threads, 0),
        "find how many blocks the GPU holds");
    fewest = std::min(fewest, blocks);
  }
  return {threads, fewest * attribute_of(current_device(), cudaDevAttrMultiProcessorCount)};
}

}  // namespace sennit::comm::cuda
