#pragma once

#include <vector>

#include "comm/plan_backend.h"
#include "comm/shm/exchange.h"

namespace sennit::comm::shm {

/// Runs plans over shared memory. Every rank passes a barrier in every step.
class ShmBackend final : public PlanBackend {
 public:
  ShmBackend(const AlgorithmTable& algorithms, Group& group, Heap& heap)
      : PlanBackend(algorithms, true),
        group_(group),
        rounds_(group),
        exchange_(group, rounds_, heap) {}

  [[nodiscard]] int rank() const override { return group_.rank(); }
  [[nodiscard]] int size() const override { return group_.size(); }

  void begin(const Signature& signature) override { rounds_.begin(signature); }
  void barrier() override { rounds_.barrier(); }
  void all_to_all_v(std::span<const std::span<const std::byte>> sends,
                    std::span<const std::span<std::byte>> receives, std::size_t longest) override;

 private:
  class Exchanges;

  std::unique_ptr<Prepared> prepare(const collective::Plan& plan, RankPlan own,
                                    std::size_t width) override;

  Group& group_;
  Rounds rounds_;
  Exchange exchange_;
};

}  // namespace sennit::comm::shm
