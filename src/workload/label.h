#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace sennit::workload {

/// What time is spent on: computing, or the communication of one kind of parallelism.
enum class Purpose : std::uint8_t { kCompute, kTensor, kContext, kPipeline, kExpert, kData };

inline constexpr auto kPurposeNames =
    std::to_array<std::string_view>({"compute", "tensor", "context", "pipeline", "expert", "data"});

template <class T>
using ByPurpose = std::array<T, kPurposeNames.size()>;

/// What an operation is, in the user's terms. Its workload owns it.
struct Label {
  std::string name;
  /// The share of its time that each purpose takes. One operation may hold both compute and the
  /// traffic inside a node.
  ByPurpose<double> shares{};
  bool ends_step = false;
  double fabric_share = 0;  // The share of a Compute's time that stands for the fabric's latency.

  static Label of(std::string name, Purpose purpose) {
    Label label{std::move(name)};
    label.shares[static_cast<std::size_t>(purpose)] = 1;
    return label;
  }
};

}  // namespace sennit::workload
