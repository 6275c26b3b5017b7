#include "comm/settings.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/core.h>
#include <unistd.h>

#include "comm/shm/segment.h"
#include "core/entropy.h"
#include "core/error.h"
#include "core/quantity.h"
#include "core/strings.h"

namespace sennit::comm {
namespace {

/// The variables through which a launcher describes a job.
struct Launcher {
  const char* rank;
  const char* size;
  const char* local_size;
};

// Slurm comes last, since the others may run inside one of its allocations.
constexpr std::array<Launcher, 5> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"},
}};

const Launcher* find_launcher(const Environment& environment) {
  for (const Launcher& launcher : kLaunchers) {
    if (environment(launcher.rank) && environment(launcher.size)) return &launcher;
  }
  return nullptr;
}

int checked_integer(const char* name, const std::string& text, int min, int max) {
  const std::optional<std::int64_t> number = to_integer(trim(text));
  if (!number || *number < min || *number > max) {
    throw InputError(
        fmt::format("{}=\"{}\": write a whole number from {} to {}", name, text, min, max));
  }
  return static_cast<int>(*number);
}

int read_integer(const Environment& environment, const char* name, int min, int max) {
  return checked_integer(name, environment(name).value_or(""), min, max);
}

template <class Parse>
auto read_quantity(const char* name, const std::string& text, Parse parse) {
  try {
    return parse(trim(text));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}=\"{}\" {}", name, text, error.what()));
  }
}

std::string read_text(const char* given, const Environment& environment, const char* name) {
  return given != nullptr && *given != '\0' ? given : environment(name).value_or("");
}

/// Refuses variables by which each process would take itself for a whole job, or wait for ranks
/// that no one has started.
void check_launcher(const Launcher& launcher, const Environment& environment,
                    const Settings& settings) {
  if (&launcher == &kLaunchers.back() && settings.size > 1 && !environment("SLURM_STEP_ID")) {
    throw InputError(
        fmt::format("Slurm has allotted {} tasks, but has started only this one: start the program "
                    "with srun, or set RANK and WORLD_SIZE",
                    settings.size));
  }
  // torchrun may itself be one of another launcher's processes.
  if (&launcher != &kLaunchers.front() || environment(launcher.local_size)) return;
  for (const Launcher& outer : std::span(kLaunchers).subspan(1, 2)) {
    const std::int64_t size = to_integer(environment(outer.size).value_or("")).value_or(0);
    const std::int64_t rank = to_integer(environment(outer.rank).value_or("")).value_or(0);
    if (size < settings.size || (size == settings.size && rank == settings.rank)) continue;
    throw InputError(
        fmt::format("RANK and WORLD_SIZE make this rank {} of {}, but {} and {} make it rank {} of "
                    "{}; unset the pair that is stale",
                    settings.rank, settings.size, outer.rank, outer.size, rank, size));
  }
}

void resolve_place(const sennit_config& config, const Environment& environment,
                   Settings& settings) {
  if (config.size != 0) {
    if (config.rank < 0 || config.rank >= config.size) {
      throw InputError(fmt::format("there is no rank {} among {} ranks", config.rank, config.size));
    }
    settings.rank = config.rank;
    settings.size = config.size;
  } else if (const Launcher* launcher = find_launcher(environment)) {
    settings.size = read_integer(environment, launcher->size, 1, INT32_MAX);
    settings.rank = read_integer(environment, launcher->rank, 0, settings.size - 1);
    check_launcher(*launcher, environment, settings);
  } else {
    throw InputError(
        "this process has no rank: set RANK and WORLD_SIZE, or start it with torchrun, mpirun or "
        "srun");
  }
  if (settings.size > kMaxRanks)
    throw InputError(
        fmt::format("{} ranks are too many: a job has at most {}", settings.size, kMaxRanks));
}

/// What tells this job from the others on a host, under a launcher that names no address.
std::optional<std::string> job_name(const Environment& environment) {
  if (auto name = environment("PMIX_NAMESPACE")) return name;
  if (environment("MPI_LOCALNRANKS")) return fmt::format("hydra-{}", getppid());
  const std::optional<std::string> job = environment("SLURM_JOB_ID");
  if (!job) return std::nullopt;
  return fmt::format("slurm-{}.{}", *job, environment("SLURM_STEP_ID").value_or(""));
}

std::string default_root(const Environment& environment) {
  const Launcher* launcher = find_launcher(environment);
  const std::optional<std::string> local_size =
      launcher != nullptr ? environment(launcher->local_size) : std::nullopt;
  const bool one_host = local_size && local_size == environment(launcher->size);
  if (const std::optional<std::string> host = environment("MASTER_ADDR")) {
    // On one host, loopback serves as well as the host's name and needs no token.
    return fmt::format("{}:{}", one_host ? "127.0.0.1" : *host,
                       read_integer(environment, "MASTER_PORT", 1, 65534) + 1);
  }
  const bool several_nodes = to_integer(environment("SLURM_STEP_NUM_NODES").value_or("")) > 1;
  if (local_size ? !one_host : several_nodes) {
    throw InputError(
        "this job spans several hosts: set SENNIT_ROOT to rank 0's host and a free port, and "
        "SENNIT_TOKEN to a secret");
  }
  if (const std::optional<std::string> job = job_name(environment))
    return fmt::format("@sennit-{}-{}", getuid(), *job);
  throw InputError(
      "the ranks have nowhere to meet: set SENNIT_ROOT to a host and port for rank 0 to listen on, "
      "as 127.0.0.1:29501");
}

Transport read_transport(const std::string& text) {
  const std::string name = lower_case(trim(text));
  if (name.empty() || name == "auto") return Transport::kAuto;
  if (name == "shm") return Transport::kShm;
  if (name == "mrc") return Transport::kMrc;
  throw InputError(fmt::format("SENNIT_TRANSPORT=\"{}\": write auto, shm or mrc", text));
}

bool read_encryption(const std::string& text) {
  const std::string word = lower_case(trim(text));
  if (word.empty() || word == "on" || word == "off") return word != "off";
  throw InputError(fmt::format("SENNIT_ENCRYPTION=\"{}\": write on or off", text));
}

LogLevel read_log_level(const std::string& text) {
  const std::string word = lower_case(trim(text));
  if (word.empty() || word == "warn") return LogLevel::kWarn;
  if (word == "off") return LogLevel::kOff;
  if (word == "info") return LogLevel::kInfo;
  throw InputError(fmt::format("SENNIT_LOG=\"{}\": write off, warn or info", text));
}

/// The variables are other libraries', so nothing in them is refused before it is known to matter.
void borrow_interfaces(const Environment& environment, NetworkSettings& network) {
  const std::string gloo = environment("GLOO_SOCKET_IFNAME").value_or("");
  for (const std::string_view name : split(gloo, ',')) {
    std::vector<std::string>& names = network.gloo_interfaces;
    if (!trim(name).empty() && std::ssize(names) < kMaxPlanes &&
        std::ranges::count(names, trim(name)) == 0)
      names.emplace_back(trim(name));
  }
  network.nccl_interfaces = trim(environment("NCCL_SOCKET_IFNAME").value_or(""));
}

std::vector<std::string> read_interfaces(const std::string& text) {
  std::vector<std::string> names;
  if (text.empty()) return names;
  for (const std::string_view piece : split(text, ',')) {
    const std::string_view name = trim(piece);
    if (name.empty() || std::ssize(names) == kMaxPlanes ||
        std::ranges::find(names, name) != names.end()) {
      throw InputError(fmt::format(
          "SENNIT_INTERFACES=\"{}\": write all, or 1 to {} different names, as eth0,eth1", text,
          kMaxPlanes));
    }
    names.emplace_back(name);
  }
  return names;
}

void read_ports(const std::string& text, NetworkSettings& network) {
  if (text.empty()) return;
  const std::vector<std::string_view> ends = split(text, '-');
  const std::int64_t first = to_integer(trim(ends.front())).value_or(0);
  const std::int64_t last = to_integer(trim(ends.back())).value_or(0);
  if (ends.size() > 2 || first < 1 || last < first || last > UINT16_MAX)
    throw InputError(
        fmt::format("SENNIT_PORTS=\"{}\": write a range of ports, as 49152-49407", text));
  network.first_port = static_cast<int>(first);
  network.last_port = static_cast<int>(last);
}

void resolve_transport(const sennit_config& config, const Environment& environment,
                       Settings& settings) {
  settings.transport = read_transport(read_text(config.transport, environment, "SENNIT_TRANSPORT"));
  const bool shm = settings.transport == Transport::kShm;
  if (shm && settings.size > shm::kMaxRanks) {
    throw InputError(
        fmt::format("{} ranks are too many for SENNIT_TRANSPORT=shm, which joins at most {}",
                    settings.size, shm::kMaxRanks));
  }
  const auto read = [&](const char* given, const char* name) {
    std::string text = read_text(given, environment, name);
    if (shm && !text.empty())
      throw InputError(fmt::format(
          "{} is for the network, which SENNIT_TRANSPORT=shm rules out; unset one", name));
    return text;
  };
  settings.network.interfaces = read_interfaces(read(config.interfaces, "SENNIT_INTERFACES"));
  borrow_interfaces(environment, settings.network);
  read_ports(read(config.ports, "SENNIT_PORTS"), settings.network);
  settings.network.fabric_map = read(config.fabric_map, "SENNIT_FABRIC_MAP");
  settings.network.encrypts = read_encryption(read(config.encryption, "SENNIT_ENCRYPTION"));
  const std::string given = config.threads != 0 ? std::to_string(config.threads) : "";
  if (const std::string threads = read(given.c_str(), "SENNIT_THREADS"); !threads.empty())
    settings.network.threads = checked_integer("SENNIT_THREADS", threads, 1, kMaxThreads);
}

}  // namespace

std::optional<std::string> process_environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any.
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool was_launched(const Environment& environment) { return find_launcher(environment) != nullptr; }

Settings resolve_settings(const sennit_config& config, const Environment& environment) {
  Settings settings;
  resolve_place(config, environment, settings);
  resolve_transport(config, environment, settings);

  if (config.store != nullptr) {
    if (config.store->set == nullptr || config.store->get == nullptr)
      throw InputError("a store needs both its set and its get function");
    if (config.root != nullptr) throw InputError("give a store or a root, but not both");
    settings.store = *config.store;
    settings.network.store_host = read_text(config.store_host, environment, "MASTER_ADDR");
  } else if (settings.size > 1) {
    settings.root = trim(read_text(config.root, environment, "SENNIT_ROOT"));
    if (settings.root.empty()) settings.root = default_root(environment);
  }
  settings.token = read_text(config.token, environment, "SENNIT_TOKEN");

  settings.log_level = read_log_level(environment("SENNIT_LOG").value_or(""));

  if (config.timeout_ms != 0) {
    constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
    settings.timeout = std::min(std::chrono::milliseconds(config.timeout_ms), kLongest);
  } else if (const auto text = environment("SENNIT_TIMEOUT")) {
    settings.timeout = std::chrono::ceil<std::chrono::milliseconds>(
        read_quantity("SENNIT_TIMEOUT", *text, parse_duration));
  }
  if (settings.timeout.count() <= 0)
    throw InputError("the timeout (SENNIT_TIMEOUT) must be more than 0");

  if (config.fp8_from != 0) {
    settings.fp8_from = config.fp8_from;
  } else if (const auto text = environment("SENNIT_FP8_FROM")) {
    settings.fp8_from = read_quantity("SENNIT_FP8_FROM", *text, parse_bytes);
  }
  return settings;
}

}  // namespace sennit::comm
