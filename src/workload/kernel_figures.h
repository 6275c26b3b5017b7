#pragma once

namespace sennit::workload {

/// How near a GPU's kernels come to its peaks. The table in scenario/figures.cpp describes each.
struct KernelFigures {
  double matmul = 1;
  double fp8_matmul = 1;
  double fp4_matmul = 1;
  double matmul_ramp = 0;
  double matmul_tail = 0;
  double attention = 1;
  double attention_ramp = 0;
  double softmax_width = 0;
  double portable_attention = 1;
  double memory = 1;
  double kernel = 0;  // Seconds.
  double sustained = 1;
  bool has_measured_steps = false;
};

}  // namespace sennit::workload
