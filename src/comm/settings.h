#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <sennit/sennit.h>

#include "comm/log.h"

namespace sennit::comm {

inline constexpr int kMaxRanks = 16'384;
inline constexpr int kMaxThreads = 8;

enum class Transport { kAuto, kShm, kMrc };

struct NetworkSettings {
  /// Names, or "all" alone, or nothing for the one that reaches the root.
  std::vector<std::string> interfaces;
  /// Between hosts, GLOO_SOCKET_IFNAME and then NCCL_SOCKET_IFNAME stand in for no names.
  std::vector<std::string> gloo_interfaces;
  std::string nccl_interfaces;
  /// Where the store is, if that is known.
  std::string store_host;
  /// Both 0 for any.
  int first_port = 0;
  int last_port = 0;
  std::string fabric_map;
  bool encrypts = true;
  /// How many threads drive the planes.
  int threads = 1;
  /// How many ranks get the table of all ranks' cards from rank 0. The others get it from them.
  int seeds = 16;
  /// Whether to try GSO and GRO.
  bool offload = true;
};

/// What a communicator is made from, once the caller, the environment and the defaults have had
/// their say, in that order.
struct Settings {
  int rank = 0;
  int size = 1;
  std::optional<sennit_store> store;
  /// "host:port", or "@name" for a socket that only this host can reach.
  std::string root;
  std::string token;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  std::size_t fp8_from = SIZE_MAX;
  Transport transport = Transport::kAuto;
  NetworkSettings network;
  LogLevel log_level = LogLevel::kWarn;
  /// Known only once the ranks have met.
  bool spans_hosts = false;
  /// The whole job's ranks that share this one's UDP ports. The parts of a split inherit it.
  int port_sharers = 1;
};

/// Looks a variable up. One that is empty counts as unset.
using Environment = std::function<std::optional<std::string>(const char* name)>;

std::optional<std::string> process_environment(const char* name);

/// Whether a launcher has told this process its rank.
bool was_launched(const Environment& environment);

/// Throws an InputError that names the variable at fault.
Settings resolve_settings(const sennit_config& config, const Environment& environment);

}  // namespace sennit::comm
