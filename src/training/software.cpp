#include "training/software.h"

namespace sennit::training {

// docs/validation.md says which figures in this file were fitted, and to what.

std::span<const Software> known_software() {
  static constexpr std::array kSoftware = {
      Software{.name = "nemo",
               .fused_attention = true,
               .sequence_parallel = true,
               .sharding = Sharding::kOptimizer,
               .overlap = {.tensor = 0.3, .context = true, .data = true}},
      Software{.name = "megatron-2021"}};
  return kSoftware;
}

Efficiency default_efficiency(std::string_view gpu) {
  const auto with = [](double matmul, double fp8_matmul, double attention) {
    return Efficiency{matmul, fp8_matmul, attention, 0.8, 4us};
  };
  if (gpu == "a100") return with(0.77, 0.77, 0.6);
  // These two take the H100's figures, scaled by the share of its peak that each GPU's best matmul
  // reaches.
  if (gpu == "gb200") return with(0.63, 0.54, 0.45);
  if (gpu == "mi300x") return with(0.44, 0.38, 0.32);
  return with(0.7, 0.6, 0.5);
}

}  // namespace sennit::training
