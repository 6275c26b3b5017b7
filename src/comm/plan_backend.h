#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "collective/rank_plan.h"
#include "comm/algorithm_table.h"
#include "comm/backend.h"

namespace sennit::comm {

using collective::RankPlan;

/// Where a call's buffers are. Nothing writes to the input.
class Buffers {
 public:
  /// One of the plan's elements stands for `scale` of the call's.
  Buffers(const Call& call, std::byte* scratch, std::size_t scale = 1)
      : starts_{const_cast<std::byte*>(call.send), call.recv, scratch},
        width_(scale * size_of(call.type)) {}

  [[nodiscard]] std::byte* at(collective::Location location) const {
    return starts_[static_cast<std::size_t>(location.buffer)] + location.offset * width_;
  }
  [[nodiscard]] std::size_t bytes(std::int64_t count) const { return count * width_; }

  void copy(const RankPlan::Copy& copy) const;
  void copy(const std::vector<RankPlan::Copy>& copies) const {
    for (const RankPlan::Copy& each : copies) copy(each);
  }

 private:
  std::array<std::byte*, 3> starts_;
  std::size_t width_;
};

/// A backend that runs whatever a RankPlan says. It prepares each kind of call once, since callers
/// repeat themselves and a small call takes less time than planning it.
class PlanBackend : public Backend {
 public:
  /// A backend that `scales` takes every size from Buffers, and so can run one plan for many
  /// counts.
  explicit PlanBackend(const AlgorithmTable& algorithms, bool scales = false)
      : algorithms_(algorithms), scales_(scales) {}

  void run(const Call& call) final;

 protected:
  /// A rank's steps, with whatever a backend has worked out about them.
  class Prepared {
   public:
    explicit Prepared(RankPlan own) : own_(std::move(own)) {}
    virtual ~Prepared() = default;

    [[nodiscard]] const RankPlan& own() const { return own_; }
    virtual void run_steps(const Call& call, const Buffers& buffers) = 0;

   private:
    RankPlan own_;
  };

 private:
  /// A signature, and whether the call is in place.
  using CacheKey = std::array<std::uint64_t, 3>;

  /// `width` is the size of an element.
  virtual std::unique_ptr<Prepared> prepare(const collective::Plan& plan, RankPlan own,
                                            std::size_t width) = 0;

  void run_plan(const Call& call, bool in_place);
  void run_widened(const Call& call, const Extents& extents);
  void look_up(const Call& call, std::int64_t count, bool in_place, const CacheKey& key);

  const AlgorithmTable& algorithms_;
  bool scales_;
  std::map<CacheKey, std::unique_ptr<Prepared>> cache_;
  /// No call has this key, as a call of no elements needs no plan.
  CacheKey latest_key_{};
  Prepared* latest_ = nullptr;
  /// A plan touches only some of its scratch, and the rest then takes no memory.
  std::unique_ptr<std::byte[]> scratch_;
  std::size_t scratch_size_ = 0;
  std::vector<float> widened_;
};

}  // namespace sennit::comm
