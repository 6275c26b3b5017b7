#pragma once

#include <memory>

#include "sennit/plugin/balancer.hpp"

namespace sennit::transport {

inline constexpr std::string_view kRoundRobinName = "round-robin";

/// MRC's own balancer (MRC §9.3). It takes each path once a lap, and passes over congested ones.
std::unique_ptr<Balancer> make_round_robin(Balancer::Paths& paths);

}  // namespace sennit::transport
