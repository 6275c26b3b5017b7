#pragma once

#include "scenario/scenario.h"

// Each reads its own tables of `root` into `simulation`, and may rely on those above it.
namespace sennit::scenario {

/// [fabric], [node] and the layout of [sites].
void read_fabric(Section& root, sim::Simulation& simulation);

bool is_fabric_key(std::string_view key);

/// [transport], [switch] and [[class]].
void read_transport(Section& root, sim::Simulation& simulation);

/// [[job]].
void read_jobs(Section& root, sim::Simulation& simulation);

/// [[fault]].
void read_faults(Section& root, sim::Simulation& simulation);

/// `engine`, from all that has been read and from the keys that were `written`.
void read_engine(Section& root, const Value& written, Scenario& scenario);

template <std::size_t Count>
constexpr std::array<std::string_view, Count> words(const std::string_view (&list)[Count]) {
  return std::to_array(list);
}

}  // namespace sennit::scenario
