#include "transport/cc/congestion_control.h"

#include <fmt/core.h>

#include "core/error.h"

namespace sennit::transport {
namespace {

[[noreturn]] void blame_controller(std::string_view name, std::string_view problem) {
  throw InputError(fmt::format("the controller \"{}\" {}", name, problem));
}

}  // namespace

ControllerConfig configure_controller(const ControllerType& type, Settings& settings,
                                      const Controller::Path& path) {
  if (type.configure == nullptr) blame_controller(type.name, "has no configure function");
  ControllerConfig config{type.name, type.needs, type.configure(settings, path), path};
  if (!config.setup.make) blame_controller(type.name, "gave no function that makes it");
  return config;
}

CongestionControl::CongestionControl(const ControllerConfig& config, Bandwidth line_rate)
    : packet_(config.path.packet), config_(config) {
  Controller::Path path = config.path;
  path.line_rate = line_rate;
  controller_ = config.setup.make(path);
  if (!controller_) blame_controller(config.name, "made a null pointer");
  read_limits();
}

void CongestionControl::fire_timer() {
  const Instant due = limits_.timer;
  if (due < Instant{}) blame_controller(config_.name, "set a timer before the run began");
  controller_->on_timer(due);
  read_limits();
  if (limits_.timer <= due) {
    blame_controller(config_.name, "did not move its timer on; set a later one, or kNever");
  }
}

void CongestionControl::refuse_limits() const {
  if (limits_.cwnd < packet_) {
    blame_controller(config_.name,
                     fmt::format("set a window of {} bytes, which holds no packet of {}; to go "
                                 "slower than one packet a round trip, set a rate",
                                 limits_.cwnd, packet_));
  }
  blame_controller(config_.name, fmt::format("set a rate of {} bits a second; the least is 1",
                                             limits_.bits_per_second));
}

}  // namespace sennit::transport
