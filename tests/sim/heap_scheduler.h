#pragma once

#include <set>

#include "sim/packet/engine.h"

namespace sennit::sim::test {

/// The oracle: the textbook scheduler, with every event in one ordered queue and run one at a time.
class HeapScheduler final : public packet::Scheduler {
 public:
  explicit HeapScheduler(packet::Regions& regions)
      // With one endless window, the outbox only passes arrivals on.
      : regions_(regions),
        context_(regions.add_context(kNever.time_since_epoch() / 4)),
        due_(ceil_div(regions.region_count(), 64)) {
    for (packet::RegionId block = 0; block < regions.env().gpu_regions; ++block) {
      wakes_.emplace(Instant{}, block);
    }
  }

  [[nodiscard]] Instant next_event() const override {
    return std::min(wakes_.empty() ? kNever : wakes_.begin()->first,
                    arrivals_.empty() ? kNever : arrivals_.begin()->time);
  }

  void run_until(Instant end) override {
    for (Instant now; (now = next_event()) < end;) {
      if (!wakes_.empty() && wakes_.begin()->first == now) {
        run(wakes_.extract(wakes_.begin()).value().second, now, {});
      } else {
        const packet::Arrival arrival = arrivals_.extract(arrivals_.begin()).value();
        run(regions_.env().region_of(arrival.node), now, {&arrival});
      }
    }
  }

 private:
  struct InOrder {
    bool operator()(const packet::Arrival& one, const packet::Arrival& other) const {
      return comes_before(one, other);
    }
  };

  void run(packet::RegionId region, Instant now,
           const std::vector<const packet::Arrival*>& arrivals) {
    const Instant next = regions_.region(region).run(arrivals, now + packet::kTick, context_);
    if (next != kNever) wakes_.emplace(next, region);
    context_.outbox.collect_due(0, due_);
    for (std::size_t word = 0; word < due_.size(); ++word) {
      for (std::uint64_t& bits = due_[word]; bits != 0; bits &= bits - 1) {
        const auto receiver = static_cast<packet::RegionId>(word * 64 + std::countr_zero(bits));
        context_.outbox.collect(0, receiver, chunks_,
                                [&](const packet::Arrival& arrival) { arrivals_.insert(arrival); });
      }
    }
    context_.outbox.recycle(chunks_);
  }

  packet::Regions& regions_;
  packet::Context& context_;
  std::set<std::pair<Instant, packet::RegionId>> wakes_;
  std::multiset<packet::Arrival, InOrder> arrivals_;
  std::vector<std::uint64_t> due_;
  std::vector<packet::Chunk*> chunks_;
};

}  // namespace sennit::sim::test
