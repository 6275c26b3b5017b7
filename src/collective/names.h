#pragma once

#include <array>
#include <string_view>

#include "sennit/plugin/algorithm.hpp"

namespace sennit::collective {

inline constexpr std::array kOperations = {
    Operation::kAllReduce, Operation::kReduceScatter, Operation::kAllGather, Operation::kBroadcast,
    Operation::kAllToAll,  Operation::kReduce,        Operation::kGather,    Operation::kScatter};

constexpr std::string_view name(Operation operation) {
  constexpr std::array<std::string_view, kOperations.size()> kNames = {
      "all-reduce", "reduce-scatter", "all-gather", "broadcast",
      "all-to-all", "reduce",         "gather",     "scatter"};
  return kNames[static_cast<std::size_t>(operation)];
}

}  // namespace sennit::collective
