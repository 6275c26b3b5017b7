#include "study/ranks.h"

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include <dlfcn.h>
#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::study {
namespace {

constexpr std::string_view kUseShards =
    "or run without mpirun, where a sweep can be split with --shard I/N";

std::optional<std::int64_t> count_in_variable(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets variables.
  return text == nullptr ? std::nullopt : to_integer(text);
}

std::int64_t launched_processes(bool is_sharded) {
  if (const auto count = count_in_variable("OMPI_COMM_WORLD_SIZE")) return *count;
  if (const auto count = count_in_variable("SLURM_STEP_NUM_TASKS")) return is_sharded ? 1 : *count;
  return count_in_variable("PMI_SIZE").value_or(1);
}

/// Beside the program in a build, and among the libraries once installed.
std::optional<std::filesystem::path> find_plugin() {
  const std::filesystem::path folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  for (const auto& place : {folder, folder / SENNIT_PLUGINS_FROM_PROGRAM}) {
    if (exists(place / "sennit_mpi.so")) return place / "sennit_mpi.so";
  }
  return std::nullopt;
}

}  // namespace

std::unique_ptr<Ranks> join_ranks(bool is_sharded) {
  const std::int64_t launched = launched_processes(is_sharded);
  if (launched <= 1) return nullptr;
  const std::optional<std::filesystem::path> path = find_plugin();
  if (!path) {
    throw std::runtime_error(fmt::format(
        "this is one of {} processes, but Sennit was built without MPI, so each would run the "
        "whole study; install libopenmpi-dev and build again, {}",
        launched, kUseShards));
  }
  // Open MPI's own plug-ins look for its symbols among the global ones.
  void* const plugin = dlopen(path->c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* const entry = plugin == nullptr ? nullptr : dlsym(plugin, "sennit_join_mpi_1");
  if (entry == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps one message for each thread.
    const std::string cause = dlerror();
    throw std::runtime_error(fmt::format("cannot load MPI: {}; mend that, {}", cause, kUseShards));
  }
  std::unique_ptr<Ranks> ranks(reinterpret_cast<Ranks* (*)()>(entry)());
  if (ranks->size() != launched) {
    throw std::runtime_error(
        fmt::format("{} processes were started, but MPI joined {}; use the launcher of the MPI "
                    "that Sennit was built with (under Slurm, srun --mpi=pmix), {}",
                    launched, ranks->size(), kUseShards));
  }
  return ranks;
}

}  // namespace sennit::study
