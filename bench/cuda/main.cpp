// Checks and times the CUDA path with every rank on one GPU. No figure here is an interconnect's.

#include <cstdio>
#include <thread>

#include <fmt/core.h>
#include <sys/wait.h>

#include "collective/names.h"
#include "comm/bootstrap/secrets.h"
#include "joint.h"

namespace sennit::bench {
namespace {

using comm::cuda::allocate_on_device;
using comm::cuda::DeviceMemory;
using comm::cuda::require_success;
using test::Operation;
using test::Type;

/// As CTest and Automake know it.
constexpr int kSkipped = 77;

struct Effort {
  std::vector<int> rank_counts = {2, 3, 8};
  std::vector<std::size_t> checked_counts = {0, 5, 4096, 100'003, 9'000'001};
  std::vector<std::size_t> latency_bytes = {1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10};
  std::size_t large_bytes = 96 << 20;
  int calls = 20;
  std::size_t blocks = 0;
  bool every_type = true;
};

Effort least_effort() { return {{3}, {1100}, {1 << 10}, 3 << 10, 1, 2, false}; }

/// Returns whether `body` ran through.
bool as_rank(int rank, int ranks, const std::string& root,
             const std::function<void(const Comm&)>& body) {
  try {
    body(Comm(sennit_config{.rank = rank,
                            .size = ranks,
                            .root = root.c_str(),
                            .transport = "shm",
                            .timeout_ms = 30'000,
                            .fp8_from = SIZE_MAX}));
    return true;
  } catch (const std::exception& error) {
    fmt::print(stderr, "FAILED on rank {} of {}: {}\n", rank, ranks, error.what());
    return false;
  }
}

std::string new_root() { return "@sennit-cuda-" + comm::bootstrap::random_secret(); }

/// Through the C API. Unless MPS runs, the processes take turns, so nothing is timed.
void check_over_ipc(const Comm& comm, const Effort& effort) {
  const test::Gpu gpu(comm, {.blocks = effort.blocks});
  for (const test::Trial& trial : test::survey(effort.checked_counts.back() / 9))
    run_trial(comm, gpu, trial);
  test::DynamicTrial trial(comm, gpu.stream(), Type::kBfloat16, 5000, false);
  const test::Graph graph(gpu.stream(), [&] { gpu.queue(trial.config()); });
  for (int replay = 0; replay < 4; ++replay) {
    trial.deal(replay);
    graph.launch(gpu.stream());
    gpu.finish();
    trial.compare();
  }
}

/// Returns the exit status. CUDA does not survive a fork, so this comes before any call to it.
int run_processes(const Effort& effort) {
  const std::string root = new_root();
  std::array<pid_t, 2> children{};
  for (int rank = 0; rank < 2; ++rank) {
    children[rank] = fork();
    if (children[rank] < 0) comm::fail_system_call("start a process");
    if (children[rank] > 0) continue;
    int devices = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
      if (rank == 0) fmt::print("Skipped: there is no GPU ({})\n", cudaGetErrorString(error));
      std::fflush(stdout);
      _exit(kSkipped);
    }
    _exit(as_rank(rank, 2, root, [&](const Comm& comm) { check_over_ipc(comm, effort); }) ? 0 : 1);
  }
  std::array<int, 2> endings{};
  for (int rank = 0; rank < 2; ++rank) waitpid(children[rank], &endings[rank], 0);
  return endings[0] == endings[1] && WIFEXITED(endings[0]) ? WEXITSTATUS(endings[0]) : 1;
}

void check_jointly(const Comm& comm, JointRank& joint, const Effort& effort) {
  const auto check = [&](const test::Trial& trial) {
    run_trial(comm, joint.stream(), trial,
              [&](const comm::Arguments& arguments, const sennit_options& options) {
                joint.run(joint.plan(arguments, options));
              });
  };
  for (const std::size_t count : effort.checked_counts) {
    for (const test::Trial& trial : test::survey(count)) check(trial);
    test::DynamicTrial trial(comm, joint.stream(), Type::kFloat32, static_cast<int>(count / 8 + 1),
                             comm.size() % 2 == 1);
    trial.deal(count);
    joint.run(joint.plan(trial.config()));
    trial.compare();
  }
  if (!effort.every_type) return;
  for (std::size_t type = 0; type < numeric::kTypeNames.size(); ++type) {
    test::Trial trial{.operation = Operation::kAllReduce,
                      .count = comm.size() * std::size_t{1024},
                      .type = static_cast<Type>(type),
                      .values = test::Values::kExtreme,
                      .shift = static_cast<int>(type % 3)};
    for (std::size_t reduction = 0; reduction < numeric::kReductionNames.size(); ++reduction) {
      trial.reduction = static_cast<test::Reduction>(reduction);
      check(trial);
    }
    trial.precision = SENNIT_PRECISION_FP8;
    trial.error_feedback = true;
    if (fits_float(trial.type)) check(trial);
  }
}

/// Times fp32 calls on a rank's own buffers.
class Stopwatch {
 public:
  Stopwatch(const Comm& comm, JointRank& joint, const Effort& effort)
      : comm_(comm),
        joint_(joint),
        effort_(effort),
        send_(allocate_on_device(effort.large_bytes)),
        recv_(allocate_on_device(effort.large_bytes)) {
    require_success(cudaMemset(send_.get(), 0x3C, effort.large_bytes), "fill a buffer");
    require_success(cudaStreamSynchronize(nullptr), "fill a buffer");
  }

  void print_latency() {
    say("\n{:>10} {:>9} {:>9} {:>9}  DDA below the ring (aim: 30%)\n", "bytes", "flat us",
        "tree us", "ring us");
    const comm::AlgorithmTable algorithms(collective::built_in_algorithms(),
                                          comm::gpu_costs(comm_.size()));
    for (const std::size_t bytes : effort_.latency_bytes) {
      const auto time_of = [&](int algorithm) {
        return 1e6 * time(Operation::kAllReduce, bytes, {.algorithm = algorithm});
      };
      const double flat = time_of(SENNIT_ALGORITHM_DDA_FLAT);
      const double tree = time_of(SENNIT_ALGORITHM_DDA_TREE);
      const double ring = time_of(SENNIT_ALGORITHM_RING);
      comm::Call chosen{Operation::kAllReduce};
      algorithms.choose(chosen, SENNIT_ALGORITHM_AUTO, bytes);
      const bool is_flat = chosen.algorithm == SENNIT_ALGORITHM_DDA_FLAT;
      say("{:>10} {:>9.2f} {:>9.2f} {:>9.2f}  {:.0f}%\n", bytes, flat, tree, ring,
          100 * (1 - (is_flat ? flat : tree) / ring));
    }
  }

  /// Counts the bytes of every rank's send and receive buffers, and nothing that is staged.
  void print_bandwidth() {
    const auto bytes = static_cast<double>(effort_.large_bytes);
    double copy = 0;
    if (comm_.rank() == 0) {
      copy = 2 * bytes / time_in_graph(joint_.stream(), effort_.calls, [&] {
               joint_.stream().copy(recv_.get(), send_.get(), effort_.large_bytes);
             });
    }
    say("\n{:<20} {:>9}  of a copy's (aim: 70%), at {} bytes a rank\n{:<20} {:>9.1f}\n", "", "GB/s",
        effort_.large_bytes, "device copy", copy * 1e-9);
    for (const int precision : {SENNIT_PRECISION_NATIVE, SENNIT_PRECISION_FP8}) {
      for (const Operation operation : {Operation::kAllReduce, Operation::kReduceScatter,
                                        Operation::kAllGather, Operation::kAllToAll}) {
        const bool lopsided =
            operation == Operation::kReduceScatter || operation == Operation::kAllGather;
        const double rate = bytes * (comm_.size() + (lopsided ? 1 : comm_.size())) /
                            time(operation, effort_.large_bytes, {.precision = precision});
        say("{:<15} {:<4} {:>9.1f}  {:.0f}%\n", name(operation),
            precision == SENNIT_PRECISION_FP8 ? "fp8" : "", rate * 1e-9, 100 * rate / copy);
      }
    }
  }

 private:
  template <class... Args>
  void say(fmt::format_string<Args...> text, Args&&... args) const {
    if (comm_.rank() == 0) fmt::print(text, std::forward<Args>(args)...);
  }

  double time(Operation operation, std::size_t bytes, const sennit_options& options) {
    const std::size_t count =
        bytes / sizeof(float) / (counts_a_slice(operation) ? comm_.size() : 1);
    return joint_.time(
        joint_.plan({operation, send_.get(), recv_.get(), count, SENNIT_FLOAT32}, options),
        effort_.calls);
  }

  const Comm& comm_;
  JointRank& joint_;
  const Effort& effort_;
  DeviceMemory send_;
  DeviceMemory recv_;
};

bool run_jointly(int ranks, const Effort& effort) {
  const auto body = [&](const Comm& comm) {
    JointRank joint(comm, effort.blocks);
    check_jointly(comm, joint, effort);
    if (comm.rank() == 0) {
      fmt::print("\n{} ranks of {} blocks in one cooperative launch: the CPU's results\n", ranks,
                 joint.blocks());
    }
    Stopwatch stopwatch(comm, joint, effort);
    stopwatch.print_latency();
    stopwatch.print_bandwidth();
  };
  const std::string root = new_root();
  std::atomic<bool> sound = true;
  std::vector<std::thread> threads(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads[rank] = std::thread([&, rank] {
      if (!as_rank(rank, ranks, root, body)) sound = false;
    });
  }
  for (std::thread& thread : threads) thread.join();
  return sound;
}

int run(const Effort& effort) {
  if (const int status = run_processes(effort); status != 0) return status;
  cudaDeviceProp properties{};
  require_success(cudaGetDeviceProperties(&properties, 0), "query the GPU");
  fmt::print("Device: {}\n\nTwo processes over IPC: the CPU's results\n", properties.name);
  for (const int ranks : effort.rank_counts) {
    if (!run_jointly(ranks, effort)) return 1;
  }
  return 0;
}

}  // namespace
}  // namespace sennit::bench

int main(int argc, char** argv) try {
  using namespace sennit::bench;
  const bool brief = argc == 2 && std::string_view(argv[1]) == "--brief";
  if (argc == 1 || brief) return run(brief ? least_effort() : Effort{});
  std::fputs("Usage: bench_cuda [--brief]\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "FAILED: %s\n", error.what());
  return 1;
}
