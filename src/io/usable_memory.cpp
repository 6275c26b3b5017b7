#include "io/usable_memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

#include <sys/resource.h>
#include <unistd.h>

namespace sennit {
namespace {

/// Slurm and containers limit a control group, or any group above it.
Bytes within_control_groups(Bytes memory) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(":memory:") == std::string::npos) continue;
    const std::filesystem::path root = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    const char* file = is_unified ? "memory.max" : "memory.limit_in_bytes";
    std::filesystem::path group = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (bool is_top = false; !is_top; group = group.parent_path()) {
      is_top = !group.has_relative_path();
      Bytes limit = 0;
      if (std::ifstream(root / group.relative_path() / file) >> limit) {
        memory = std::min(memory, limit);
      }
    }
  }
  return memory;
}

}  // namespace

Bytes usable_memory() {
  static const Bytes allowed =
      within_control_groups(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  rlimit own{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &own);
  return static_cast<Bytes>(std::min<rlim_t>(allowed, own.rlim_cur));
}

}  // namespace sennit
