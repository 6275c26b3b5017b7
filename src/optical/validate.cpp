#include "optical/validate.h"

#include <stdexcept>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::optical {
namespace {

void require_count(std::int64_t count, std::string_view what, int min, int max) {
  if (count >= min && count <= max) return;
  throw std::invalid_argument(fmt::format("there are {} {}; the scheduler takes {} to {}",
                                          format_count(count), what, min, format_count(max)));
}

bool is_time(double time) { return time >= 0 && time <= kMaxTime; }

}  // namespace

void validate(const Problem& problem) {
  require_count(problem.ports, "ports", 0, kMaxPorts);
  require_count(problem.switches, "switches", 1, kMaxSwitches);
  if (!is_time(problem.reconfiguration)) {
    throw std::invalid_argument(fmt::format("the reconfiguration delay is {}; it must be 0 to {}",
                                            problem.reconfiguration, kMaxTime));
  }
  const auto is_port = [&](int port) { return port >= 0 && port < problem.ports; };
  std::int64_t nonzeros = 0;
  for (const auto& [source, destination, time] : problem.demands) {
    if (!is_port(source) || !is_port(destination)) {
      throw std::invalid_argument(fmt::format("the demand from {} to {} is outside the {}", source,
                                              destination, format_count(problem.ports, "port")));
    }
    if (!is_time(time)) {
      throw std::invalid_argument(fmt::format("the demand from {} to {} is {}; it must be 0 to {}",
                                              source, destination, time, kMaxTime));
    }
    nonzeros += time > 0 ? 1 : 0;
  }
  require_count(nonzeros, "nonzero demands", 0, kMaxDemands);
}

}  // namespace sennit::optical
