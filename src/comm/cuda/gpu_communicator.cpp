#include "comm/cuda/gpu_communicator.h"

#include <fmt/core.h>

#include "core/error.h"

namespace sennit::comm::cuda {
namespace {

void refuse_request(sennit_request** request) {
  if (request != nullptr) throw InputError("a call on a GPU has no request: wait for its stream");
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  require_success(cudaStreamIsCapturing(stream, &status), "use the stream");
  if (status == cudaStreamCaptureStatusInvalidated)
    throw InputError("an earlier error has invalidated the stream's capture");
  return status == cudaStreamCaptureStatusActive;
}

}  // namespace

GpuCommunicator::GpuCommunicator(Communicator& comm, const sennit_cuda_config* config)
    : comm_(comm),
      windows_(comm, config),
      planner_(windows_.context(), windows_.threads()),
      monitor_(comm.group(), windows_.report(), comm.settings().timeout) {}

void GpuCommunicator::run(const Arguments& arguments, cudaStream_t stream,
                          const sennit_options* given) {
  const sennit_options options = read_sized(given, "sennit_options");
  refuse_request(options.request);
  const Call call = checked_call(arguments, options, comm_.settings(), planner_.algorithms());
  const auto [send, recv] = extents_of(call, comm_.rank(), comm_.size());

  const bool feeds_back = call.fp8 && call.error_feedback != nullptr;
  const std::array<Buffer, 3> buffers = {
      {{"send", call.send, send.size},
       {"recv", call.recv, recv.size},
       {"error_feedback", call.error_feedback,
        feeds_back ? send.size / size_of(call.type) * sizeof(float) : 0}}};
  if (call.send - call.recv != static_cast<std::ptrdiff_t>(send.offset - recv.offset))
    check_apart(buffers[0], buffers[1]);
  enqueue(planner_.plan(call), buffers, stream);
}

void GpuCommunicator::run_dynamic(const sennit_dynamic_config* given, cudaStream_t stream,
                                  const sennit_options* options) {
  refuse_request(plain_request("dynamic all-to-all", options));
  const sennit_dynamic_config config = checked_dynamic(given);
  const std::size_t width = size_of(static_cast<Type>(config.dtype));
  const std::size_t row = comm_.size() * sizeof(std::int64_t);
  const std::array<Buffer, 5> buffers = {
      {{"send", config.send, config.send_capacity * width},
       {"send_counts", config.send_counts, row},
       {"send_offsets", config.send_offsets, config.send_offsets != nullptr ? row : 0},
       {"recv_counts", config.recv_counts, row},
       {"recv", config.recv, config.recv_capacity * width}}};
  for (const Buffer& counts : std::span(buffers).subspan(1, 3)) {
    if (reinterpret_cast<std::uintptr_t>(counts.address) % sizeof(std::int64_t) != 0)
      throw InputError(fmt::format("{} must be aligned to 8 bytes", counts.name));
  }
  for (const int written : {3, 4}) {
    for (const Buffer& other : std::span(buffers).first(written))
      check_apart(other, buffers[written]);
  }
  enqueue(planner_.plan(config), buffers, stream);
}

void GpuCommunicator::check_apart(const Buffer& one, const Buffer& other) {
  if (!overlap(one.address, one.bytes, other.address, other.bytes)) return;
  throw InputError(fmt::format("{} and {} overlap in a way that a GPU cannot take: keep them apart",
                               one.name, other.name));
}

/// A kernel that touched such memory would take the program's whole CUDA context with it.
void GpuCommunicator::check_reachable(const Buffer& buffer) const {
  if (buffer.bytes == 0) return;
  cudaPointerAttributes attributes{};
  require_success(cudaPointerGetAttributes(&attributes, buffer.address), "look up a buffer");
  // Some systems, such as Grace Hopper, do reach memory from malloc.
  if (attributes.type == cudaMemoryTypeUnregistered && attributes.devicePointer == nullptr)
    throw InputError(fmt::format("{} is ordinary host memory, not GPU memory", buffer.name));
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != device()) {
    throw InputError(fmt::format("{} is on GPU {}, but this rank uses GPU {}", buffer.name,
                                 attributes.device, device()));
  }
}

void GpuCommunicator::enqueue(const Launch& launch, std::span<const Buffer> buffers,
                              cudaStream_t stream) {
  monitor_.throw_if_failed();
  try {
    const OnDevice on_device(device());
    // A capture cannot depend on work outside it, and its own allocations do not exist yet.
    const bool now = !is_capturing(stream);
    if (now) {
      for (const Buffer& buffer : buffers) check_reachable(buffer);
      require_success(cudaStreamWaitEvent(stream, windows_.latest_launch(), 0),
                      "order the call after the one before");
    }
    Launches<1> launches{launch};
    void* argument = &launches;
    require_success(cudaLaunchKernel(entry_of(launch.kernel), dim3(launch.blocks),
                                     dim3(windows_.threads()), &argument, 0, stream),
                    "launch a kernel");
    if (now) require_success(cudaEventRecord(windows_.latest_launch(), stream), "record an event");
  } catch (const Failure& failure) {
    fail_group(failure);
  }
}

void GpuCommunicator::check() {
  monitor_.throw_if_failed();
  monitor_.throw_if_refused();
}

void GpuCommunicator::drain() {
  try {
    // Graphs may have launched kernels on any stream.
    const OnDevice on_device(device());
    require_success(cudaDeviceSynchronize(), "wait for the GPU");
  } catch (const Failure& failure) {
    windows_.abandon();
    fail_group(failure);
  }
}

/// Peers would otherwise wait for a kernel that never comes.
void GpuCommunicator::fail_group(const Failure& failure) {
  comm_.group().fail(failure.status(), fmt::format("rank {}: {}", comm_.rank(), failure.what()));
}

}  // namespace sennit::comm::cuda
