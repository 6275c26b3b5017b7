#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/pool.h"

namespace sennit::sim::flow {

using LinkId = std::uint32_t;
using FlowId = std::uint32_t;
inline constexpr LinkId kNoLink = ~LinkId{0};
inline constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// A flow at rate r takes `weight` x r of the link. The weight is above 0.
struct Use {
  LinkId link;
  float weight;
};

/// Max-min fair rates, kept up as flows come and go. Rates are fair when every flow is at its own
/// limit or has a bottleneck: a full link on which none is faster. A change is solved by
/// progressive filling, which visits only the flows whose rates must change. A change
/// of rate affects none that is slower, so one pass from low to high is enough.
class FairShare {
 public:
  /// Links count from 0.
  void add_link(double capacity) { links_.push_back({.capacity = capacity}); }
  void reserve(std::size_t links) { links_.reserve(links); }
  void set_capacity(LinkId link, double capacity);

  /// `uses` names each link once, and lasts until the flow is removed. The flow is on its links
  /// from the next solve().
  FlowId add(std::span<const Use> uses, double limit);
  void remove(FlowId id);

  /// Prefetches what the removal of up to kBatch flows will touch.
  void fetch(std::span<const FlowId> ids) const;
  static constexpr std::size_t kBatch = 16;

  /// A flow that ends on a crowded link frees little, and sharing that out visits every other
  /// flow. So the capacity is withheld until it is a thousandth of the link and release() is
  /// called. Otherwise many ends in a row would take quadratic time.
  [[nodiscard]] bool withholds() const { return !withheld_.empty(); }
  void release();

  /// Appends the flows whose rates it solved for.
  void solve(std::vector<FlowId>& solved);

  [[nodiscard]] double rate(FlowId id) const { return flows_[id].rate; }
  [[nodiscard]] LinkId bottleneck(FlowId id) const { return flows_[id].bottleneck; }
  [[nodiscard]] std::span<const Use> uses(FlowId id) const { return flows_[id].uses; }
  [[nodiscard]] double capacity(LinkId link) const { return links_[link].capacity; }
  [[nodiscard]] double used(LinkId link) const { return links_[link].used; }
  [[nodiscard]] bool is_full(LinkId link) const { return links_[link].is_full(); }
  [[nodiscard]] bool is_bottleneck(LinkId link) const { return links_[link].held > 0; }

  template <class Visit>
  void visit_flows(LinkId link, Visit visit) const {
    for (const Member& member : links_[link].members) visit(member.flow);
  }

 private:
  struct Member {
    FlowId flow;
    std::uint32_t use;
  };

  /// Whether a link has more room than when the flows that it holds were solved for.
  enum class Slack : std::uint8_t {
    kNone,
    kSlight,    // Too little to hand on, unless a flow rises here.
    kWithheld,  // Until release().
    kDue,       // In this solve(), or the next.
  };

  struct Link {
    double capacity = 0;
    double used = 0;
    std::uint32_t held = 0;    // Flows whose bottleneck it is.
    std::uint32_t rising = 0;  // Flows whose rates are not in `used`.
    double rising_weight = 0;
    double held_weight = 0;
    double held_rate = 0;                  // This is a lower bound on the held flows' rates.
    double fill_event_level = kUnlimited;  // The level of its one kLinkFills that counts.
    Slack slack = Slack::kNone;
    std::vector<Member> members;

    /// A lower bound on the level at which it fills, found without visiting its members.
    [[nodiscard]] double min_level() const;
    /// Whether the spare capacity is within the tolerance, yet would noticeably speed up the rising
    /// flows because their weights are tiny.
    [[nodiscard]] bool has_negligible_room() const;
    /// Whether the link gets one fill event, in place of a stop event for each rising flow.
    [[nodiscard]] bool is_shared() const;
    [[nodiscard]] bool is_full() const;
    [[nodiscard]] bool overflows() const;
  };

  enum class State : std::uint8_t { kAbsent, kArriving, kSettled, kRising, kFrozen };

  struct FlowState {
    std::span<const Use> uses;
    std::vector<std::uint32_t> places;  // Among each link's members.
    double limit = 0;
    double rate = 0;
    LinkId bottleneck = kNoLink;
    float weight_at_bottleneck = 0;
    State state = State::kAbsent;
  };

  /// An event's level is a lower bound, so the event is checked again when the level reaches it.
  /// At one level, unfreezing comes first, so that a link's flows all rise before it fills. Then
  /// the lower link wins, so that a flow's bottleneck does not depend on the order of changes.
  struct LevelEvent {
    enum class Kind : std::uint8_t { kLinkUnfreezes, kLinkFills, kFlowStops };

    double level;
    LinkId link;
    FlowId flow;
    Kind kind;

    bool operator>(const LevelEvent& other) const {
      if (level != other.level) return level > other.level;
      const bool unfreezes = kind == Kind::kLinkUnfreezes;
      return unfreezes == (other.kind == Kind::kLinkUnfreezes) ? link > other.link : !unfreezes;
    }
  };

  void prefetch_links(std::span<const Use> uses, std::size_t place, bool with_members) const;
  void enter(FlowId id);
  void push_event(const LevelEvent& event);
  void schedule_fill(LinkId id, double level);
  void schedule_unfreeze(LinkId id);
  void loosen(LinkId id);
  void hold(FlowState& flow, Use bottleneck);
  void unhold(FlowState& flow);
  bool settles_alone(FlowId id);
  void raise(std::span<const FlowId> ids);
  void freeze(FlowId id, LinkId bottleneck);
  [[nodiscard]] double filling_level(const Link& link) const;
  void schedule_stop(FlowId id);
  void unfreeze(LinkId id);
  void fill(LinkId id);
  void handle_event(const LevelEvent& event);

  std::vector<Link> links_;
  Pool<FlowState> flows_;
  std::vector<FlowId> arrivals_;
  std::vector<LinkId> loose_;
  std::vector<LinkId> withheld_;
  // These members are working state for one solve().
  double level_ = 0;
  std::vector<LevelEvent> events_;  // A heap.
  std::vector<FlowId> frozen_;
  std::vector<FlowId> raised_;
  std::vector<LinkId> shared_;
};

}  // namespace sennit::sim::flow
