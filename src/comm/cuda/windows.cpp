#include "comm/cuda/windows.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <tuple>

#include <fmt/core.h>

#include "comm/status.h"
#include "core/error.h"
#include "sennit/units.hpp"

namespace sennit::comm::cuda {
namespace {

constexpr std::size_t kDefaultBlocks = 32;
constexpr std::size_t kMaxBlocks = 256;
constexpr std::size_t kStagingStep = 4 << 10;
constexpr std::size_t kMaxStagingPerBlock = 16 << 20;

/// The driver shares memory in blocks of this size, so a smaller window would expose its
/// neighbours.
constexpr std::size_t kIpcGranule = 2 << 20;

/// Process ids alone may repeat between containers.
std::uint64_t process_identity() {
  static const std::uint64_t nonce = std::random_device()();
  return nonce << 32 | static_cast<std::uint32_t>(getpid());
}

/// Returns what `make` gave on every rank, or throws on every rank what it threw on the first.
template <class Make>
auto share(Communicator& comm, Make make) {
  struct Outcome {
    decltype(make()) value;
    sennit_status status;
    std::array<char, 256> message;
  };
  Outcome own{};
  own.status = guarded([&] { own.value = make(); });
  if (own.status != SENNIT_SUCCESS)
    std::string_view(last_error()).copy(own.message.data(), own.message.size() - 1);
  std::vector<Outcome> outcomes(comm.size());
  comm.run({Operation::kAllGather, reinterpret_cast<const std::byte*>(&own),
            reinterpret_cast<std::byte*>(outcomes.data()), sizeof own},
           nullptr);

  std::vector<decltype(make())> values;
  for (const Outcome& outcome : outcomes) {
    if (outcome.status != SENNIT_SUCCESS)
      throw Failure(outcome.status,
                    fmt::format("rank {}: {}", values.size(), outcome.message.data()));
    values.push_back(outcome.value);
  }
  return values;
}

sennit_cuda_config checked_config(const sennit_cuda_config* given) {
  sennit_cuda_config config = read_sized(given, "sennit_cuda_config");
  if (config.blocks > kMaxBlocks)
    throw InputError(fmt::format("blocks must be at most {}, not {}", kMaxBlocks, config.blocks));
  if (config.staging_per_block == 0) config.staging_per_block = kDefaultStagingPerBlock;
  if (config.staging_per_block % kStagingStep != 0 ||
      config.staging_per_block > kMaxStagingPerBlock) {
    throw InputError(
        fmt::format("staging_per_block must be a multiple of 4 KiB up to 16 MiB, not {} bytes",
                    config.staging_per_block));
  }
  return config;
}

}  // namespace

struct Windows::Offer {
  sennit_cuda_config config;
  std::uint64_t process;
  /// Names a GPU in every process, whichever GPUs each can see.
  std::array<char, 32> bus_id;
  Residency residency;
};

struct Windows::Export {
  cudaIpcMemHandle_t handle;
  /// Ranks in the same process use this address, since they cannot open the IPC handle.
  void* address;
  int device;
};

Windows::Windows(Communicator& comm, const sennit_cuda_config* config) : comm_(comm) {
  if (comm.size() < 2 || comm.size() > kMaxGpus)
    throw InputError(fmt::format("the CUDA path is for 2 to 8 ranks, not {}", comm.size()));
  if (comm.settings().spans_hosts) {
    throw InputError(
        "the CUDA path is for ranks that share a host's memory: split the communicator by host, "
        "and do not set the transport to mrc");
  }
  const std::vector<Offer> offers = share(comm, [&] { return make_offer(config); });
  agree(offers);

  const auto is_here = [](const Offer& offer) { return offer.process == process_identity(); };
  try {
    const std::vector<Export> exports =
        share(comm, [&] { return allocate(!std::ranges::all_of(offers, is_here)); });
    share(comm, [&] {
      for (int peer = 0; peer < context_.ranks; ++peer)
        context_.windows[peer] = reach(peer, exports[peer], is_here(offers[peer]));
      return true;
    });
  } catch (const std::exception&) {
    release();
    throw;
  }
}

Windows::Offer Windows::make_offer(const sennit_cuda_config* config) {
  Offer offer{.config = checked_config(config), .process = process_identity()};
  device_ = current_device();
  if (attribute_of(device_, cudaDevAttrUnifiedAddressing) == 0)
    throw Failure(SENNIT_SYSTEM_ERROR, "the GPU lacks unified addressing, which IPC needs");
  require_success(cudaDeviceGetPCIBusId(offer.bus_id.data(), offer.bus_id.size(), device_),
                  "query the GPU");
  offer.residency = residency_of(entry_of);
  return offer;
}

/// A block spins until its peers' blocks run, so all the blocks on a GPU must fit on it at once.
void Windows::agree(const std::vector<Offer>& offers) {
  const sennit_cuda_config& config = offers[0].config;
  std::size_t room = kMaxBlocks;
  for (std::size_t rank = 0; rank < offers.size(); ++rank) {
    const Offer& offer = offers[rank];
    if (offer.config.blocks != config.blocks ||
        offer.config.staging_per_block != config.staging_per_block) {
      throw InputError(fmt::format("rank 0 and rank {} differ in their sennit_cuda_config", rank));
    }
    const auto sharers = std::ranges::count(offers, offer.bus_id, &Offer::bus_id);
    room = std::min<std::size_t>(room, offer.residency.blocks / sharers);
    threads_ = std::min(threads_, offer.residency.threads);
  }
  const std::size_t blocks =
      config.blocks != 0 ? config.blocks : std::clamp<std::size_t>(room, 1, kDefaultBlocks);
  if (blocks > room) {
    throw InputError(
        fmt::format("the GPUs can run {} blocks for each rank at once, not {}", room, blocks));
  }
  const std::chrono::nanoseconds timeout =
      std::min<std::chrono::milliseconds>(comm_.settings().timeout, std::chrono::years(100));
  context_ = {.rank = comm_.rank(),
              .ranks = comm_.size(),
              .max_blocks = static_cast<int>(blocks),
              .slot_bytes = static_cast<int>(config.staging_per_block / 2),
              .timeout_ns = timeout.count()};
}

Windows::Export Windows::allocate(bool for_other_processes) {
  own_ = allocate_on_device(ceil_div(window_bytes(context_), kIpcGranule) * kIpcGranule);
  require_success(cudaMemset(own_.get(), 0, sync_offset(context_.max_blocks)), "clear the flags");
  // cudaMemset may return first, and a peer's kernel may write a flag as soon as it has the window.
  require_success(cudaStreamSynchronize(nullptr), "clear the flags");

  void* memory = nullptr;
  require_success(cudaHostAlloc(&memory, sizeof(Report), cudaHostAllocMapped), "pin host memory");
  report_.reset(new (memory) Report{});
  require_success(cudaHostGetDevicePointer(&memory, report_.get(), 0), "map host memory");
  context_.report = static_cast<Report*>(memory);

  cudaEvent_t event = nullptr;
  require_success(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  latest_launch_.reset(event);

  Export window{.address = own_.get(), .device = device_};
  if (for_other_processes)
    require_success(cudaIpcGetMemHandle(&window.handle, own_.get()), "share memory by CUDA IPC");
  return window;
}

std::byte* Windows::reach(int peer, const Export& window, bool same_process) {
  const std::string action = fmt::format("map the GPU memory of rank {}", peer);
  void* address = window.address;
  if (!same_process) {
    require_success(cudaIpcOpenMemHandle(&address, window.handle, cudaIpcMemLazyEnablePeerAccess),
                    action);
    peers_.emplace_back(address);
  } else if (window.device != device_) {
    // It stays enabled, since the program or another communicator may rely on it.
    const cudaError_t error = cudaDeviceEnablePeerAccess(window.device, 0);
    require_success(error == cudaErrorPeerAccessAlreadyEnabled ? cudaSuccess : error, action);
    cudaGetLastError();
  }
  return static_cast<std::byte*>(address);
}

/// Freeing memory that another process has open is undefined. If the ranks cannot meet to learn
/// that none has, the window stays until the process ends.
void Windows::release() {
  peers_.clear();
  try {
    comm_.submit(nullptr, [](Backend& backend) {
      backend.begin({.kind = Kind::kBarrier});
      backend.barrier();
    });
  } catch (const std::exception&) {
    std::ignore = own_.release();
  }
}

void Windows::abandon() {
  for (PeerMemory& peer : peers_) std::ignore = peer.release();
  std::ignore = own_.release();
  std::ignore = report_.release();
}

}  // namespace sennit::comm::cuda
