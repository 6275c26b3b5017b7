#pragma once

#include "training/schedule.h"

namespace sennit::training {

/// The base of an order whose chunks go round the stages, and take the micro-batches in turn with
/// whole backward passes.
class LoopedOrder : public StageOrder {
 public:
  LoopedOrder(const PipelineShape& shape, int stage) : shape_(shape), stage_(stage) {}

  [[nodiscard]] std::int64_t length() const final { return 2 * each_way(); }

  [[nodiscard]] std::vector<Count> tally() const final {
    const int others = shape_.micro_batches - 1;
    std::vector<Count> counts;
    for (int chunk = stage_; chunk < shape_.chunks(); chunk += shape_.stages) {
      counts.insert(counts.end(), {{{{PassKind::kForward, chunk, 0, true}}, 1},
                                   {{{PassKind::kForward, chunk}}, others},
                                   {{{PassKind::kBackward, chunk}}, others},
                                   {{{PassKind::kBackward, chunk, others, true}}, 1}});
    }
    return counts;
  }

 protected:
  [[nodiscard]] const PipelineShape& shape() const { return shape_; }
  [[nodiscard]] std::int64_t each_way() const {
    return std::int64_t{shape_.interleave} * shape_.micro_batches;
  }

  /// `round` counts the stage's chunks in the order that a micro-batch meets them on this way.
  [[nodiscard]] Slot slot(bool is_forward, int round, int micro_batch) const {
    const int place = is_forward ? round : shape_.interleave - 1 - round;
    return {{is_forward ? PassKind::kForward : PassKind::kBackward, place * shape_.stages + stage_,
             micro_batch, micro_batch == (is_forward ? 0 : shape_.micro_batches - 1)}};
  }

 private:
  PipelineShape shape_;
  int stage_;
};

template <class Order>
class LoopedSchedule final : public PipelineSchedule {
 public:
  [[nodiscard]] std::shared_ptr<const StageOrder> order(const PipelineShape& shape,
                                                        int stage) const override {
    return std::make_shared<Order>(shape, stage);
  }
  [[nodiscard]] bool grows_evenly() const override { return true; }
};

}  // namespace sennit::training
