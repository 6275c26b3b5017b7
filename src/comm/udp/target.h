#pragma once

#include <array>
#include <optional>
#include <span>

#include "comm/net/net.h"
#include "numeric/reduce.h"

namespace sennit::comm::udp {

/// Where arriving bytes go.
struct Target {
  std::byte* data = nullptr;
  std::size_t size = 0;
  std::optional<net::Sum> sum;

  /// `bytes` are whole elements, and each comes once.
  void place(std::size_t offset, std::span<const std::byte> bytes) const {
    if (bytes.empty()) return;
    if (!sum) return numeric::copy(bytes.data(), bytes.size(), data + offset);
    std::array inputs = {sum->own + offset, bytes.data()};
    if (!sum->own_is_first) std::swap(inputs[0], inputs[1]);
    numeric::reduce(sum->type, sum->reduction, inputs, bytes.size() / size_of(sum->type),
                    data + offset, sum->divisor);
  }
};

}  // namespace sennit::comm::udp
