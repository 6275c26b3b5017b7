#pragma once

#include <vector>

#include "collective/buffers.h"

namespace sennit::collective {

/// One rank's part in a plan, with every transfer assigned to buffers. It is all that an executor
/// needs: one that follows it needs to know neither the operation nor the algorithm.
struct RankPlan {
  struct Copy {
    Location from;
    Location to;
    std::int64_t count;
  };

  struct Send {
    int peer;
    Location from;
    std::int64_t count;
  };

  struct Receive {
    static constexpr int kCopied = -1;

    int peer;
    Location to;
    std::int64_t count;
    /// Which of the step's sums it is a term of.
    int sum = kCopied;
  };

  /// Combines an operand of this rank's with one or more receives.
  struct Sum {
    Location operand;
    Location to;
    std::int64_t count;
    /// The receives, in the order of their peers, and how many of them come before the operand.
    /// Every rank that forms a sum in this order gets the same bits.
    std::vector<int> terms;
    int operand_position = 0;
    /// Whether the sum is complete, so that an average divides here.
    bool divides = true;
  };

  struct Step {
    /// These run first, in order, once all earlier steps have finished.
    std::vector<Copy> copies;
    std::vector<Send> sends;
    std::vector<Receive> receives;
    std::vector<Sum> sums;
    /// A receive lands on memory that this step sends. It then covers exactly the same range.
    bool overwrites_sends = false;
    /// A message that arrived early would spoil memory that is still needed, or meet an operand
    /// that is not ready. It must be held until the earlier steps and this step's sends are done.
    bool holds_receives = false;
  };

  /// Takes time and memory in proportion to the rank's transfers. An all-to-all can be in place
  /// only if its slices are equal.
  static RankPlan of(const Plan& plan, int rank, bool in_place);

  /// The plan's number for the first of `steps`.
  int first_step = 0;
  std::vector<Step> steps;
  /// These run after the last step.
  std::vector<Copy> closing;
  /// How many elements of scratch it needs. Scratch holds an element at its offset in the array.
  std::int64_t scratch = 0;
};

}  // namespace sennit::collective
