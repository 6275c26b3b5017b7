#pragma once

#include <deque>
#include <functional>
#include <map>

#include "training/schedule.h"

namespace sennit::training {

/// An order that is written out, except that one cycle of slots may repeat.
class ListedOrder final : public StageOrder {
 public:
  /// Each further repeat takes the next micro-batches, and leaves as much memory held as before.
  struct Cycle {
    std::int64_t begin = 0;
    std::int64_t size = 0;
    std::int64_t more_repeats = 0;
  };

  /// It marks the edges itself, and none may lie in the cycle.
  ListedOrder(std::vector<Slot> slots, Cycle cycle);

  [[nodiscard]] std::int64_t length() const override;
  [[nodiscard]] Slot at(std::int64_t index) const override;
  [[nodiscard]] std::vector<Count> tally() const override;
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> repetition() const override;

 private:
  std::vector<Slot> slots_;
  Cycle cycle_;
};

/// Writes an order in which each chunk takes its micro-batches in turn. A pass beyond the last
/// micro-batch is left out.
class OrderWriter {
 public:
  explicit OrderWriter(int micro_batches) : micro_batches_(micro_batches) {}

  void add(PassKind kind, int chunk);
  void add_pair(int forward_chunk, int backward_chunk);
  /// Adds the weight gradient that has waited longest.
  void add_oldest_weight() { add(PassKind::kWeightGradient, waiting_.front()); }
  /// Adds all the weight gradients that a chunk still owes.
  void drain(int chunk);
  /// Adds the steady state. `cycle` takes one micro-batch through each of the stage's chunks.
  void repeat(int times, const std::function<void()>& cycle);

  std::shared_ptr<const StageOrder> finish();

 private:
  /// The next micro-batch for each kind of pass.
  struct Progress {
    int forward = 0;
    int input = 0;
    int weight = 0;
  };

  Task next(PassKind kind, int chunk);

  int micro_batches_;
  std::vector<Slot> slots_;
  ListedOrder::Cycle cycle_;
  std::map<int, Progress> chunks_;
  std::deque<int> waiting_;  // The chunk of each weight gradient that is owed, the oldest first.
};

/// A schedule that is written out for one shape.
class ListedSchedule final : public PipelineSchedule {
 public:
  /// `stages` has the stage of each chunk.
  ListedSchedule(int micro_batches, std::vector<int> stages,
                 std::vector<std::shared_ptr<const StageOrder>> orders);

  [[nodiscard]] const PipelineShape& shape() const { return shape_; }
  [[nodiscard]] std::optional<int> interleave() const override { return shape_.interleave; }
  [[nodiscard]] std::string objection(const PipelineShape& shape) const override;
  [[nodiscard]] int stage_of(const PipelineShape& /*shape*/, int chunk) const override {
    return stages_[chunk];
  }
  [[nodiscard]] std::shared_ptr<const StageOrder> order(const PipelineShape& /*shape*/,
                                                        int stage) const override {
    return orders_[stage];
  }

 private:
  PipelineShape shape_;
  std::vector<int> stages_;
  std::vector<std::shared_ptr<const StageOrder>> orders_;
};

}  // namespace sennit::training
