#pragma once

#include <map>
#include <utility>

#include <sennit/sennit.h>

#include "comm/arguments.h"
#include "comm/cuda/launch.h"

namespace sennit::comm::cuda {

/// Turns checked calls into launches. A launch's shape follows only from what all ranks share.
class Planner {
 public:
  /// `threads` is the size of a block.
  Planner(const RankContext& context, int threads);

  /// A GPU's choice of algorithms, for checked_call().
  [[nodiscard]] const AlgorithmTable& algorithms() const { return algorithms_; }

  /// Throws an InputError that names an algorithm that the kernels cannot run.
  Launch plan(const Call& call);
  Launch plan(const sennit_dynamic_config& config);

 private:
  Launch begin(Kernel kernel, const Signature& signature, Operation operation, int algorithm);

  RankContext context_;
  int threads_;
  AlgorithmTable algorithms_;
  std::map<std::pair<Operation, int>, MoveList> lowered_;
};

}  // namespace sennit::comm::cuda
