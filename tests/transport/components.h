#pragma once

#include "core/built_in.h"
#include "support/settings.h"
#include "transport/mrc/config.h"

namespace sennit::transport::test {

inline Registry built_in() {
  Registry registry;
  add_built_in(registry);
  return registry;
}

/// A built-in controller, with its keys at their defaults.
inline ControllerConfig controller_named(std::string_view name, const Controller::Path& path) {
  const ControllerType& type = *built_in().find<ControllerType>(name);
  return configure_controller(type, sennit::test::DefaultSettings(type.keys).settings(), path);
}

inline mrc::BalancerConfig configured(const BalancerType& type) {
  return {type.name, type.configure(sennit::test::DefaultSettings(type.keys).settings())};
}

/// Sets the same limits whatever happens.
class FixedLimits : public Controller {
 public:
  explicit FixedLimits(const Limits& limits) : limits_(limits) {}
  [[nodiscard]] Limits limits() const override { return limits_; }

 private:
  Limits limits_;
};

}  // namespace sennit::transport::test
