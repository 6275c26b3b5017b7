#pragma once

#include <cstdint>
#include <vector>

#include "training/model.h"

namespace sennit::training {

/// The order in which one stage makes its passes: some forward, then one forward and one backward
/// in turn, then the remaining backward. With several chunks to a stage, micro-batches go round in
/// groups of about as many as there are stages, so their count need not divide.
class Schedule {
 public:
  struct Slot {
    bool forward = true;
    int chunk = 0;  // Among the stage's own.
    int micro_batch = 0;

    bool operator==(const Slot&) const = default;
  };

  Schedule(int stage, int stages, int interleave, int micro_batches);

  [[nodiscard]] std::int64_t length() const { return 2 * each_way_; }
  [[nodiscard]] Slot at(std::int64_t index) const;

  /// How many forward passes come before the first backward one. No more are ever outstanding.
  [[nodiscard]] std::int64_t depth() const;

 private:
  [[nodiscard]] Slot nth(bool forward, std::int64_t n) const;

  int interleave_;
  int group_;         // Micro-batches in a group,
  int large_groups_;  // but for the first few, which have one more.
  std::int64_t each_way_;
  std::int64_t warm_up_;
};

/// Equal shares if they are whole. Otherwise the last chunk, which has the output layer, gets
/// fewer, and so does the first.
std::vector<int> split_layers(const Model& model, int chunks);

}  // namespace sennit::training
