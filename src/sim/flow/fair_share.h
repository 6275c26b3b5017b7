#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/pool.h"

namespace sennit::sim::flow {

using LinkId = std::uint32_t;
using FluidId = std::uint32_t;
inline constexpr LinkId kNoLink = ~LinkId{0};
inline constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// A fluid at rate r takes `weight` x r of the link. The weight is above 0.
struct Use {
  LinkId link;
  float weight;
};

/// Max-min fair rates, kept up as fluids come and go. Rates are fair when every fluid is at its own
/// limit or has a bottleneck: a full link on which none is faster. A change is solved by
/// progressive filling, in which the level meets only the fluids whose rates must change. A change
/// of rate affects none that is slower, so one pass from low to high is enough.
class FairShare {
 public:
  /// Links count from 0.
  void add_link(double capacity) { links_.push_back({.capacity = capacity}); }
  void set_capacity(LinkId link, double capacity);

  /// `uses` names each link once, and lasts until the fluid is removed.
  FluidId add(std::span<const Use> uses, double limit);
  void remove(FluidId id);

  /// A fluid that ends on a crowded link frees little, and sharing that out visits every other
  /// fluid. So the capacity is withheld until it is a thousandth of the link and release() is
  /// called. Otherwise many ends in a row would take quadratic time.
  [[nodiscard]] bool withholds() const { return !withheld_.empty(); }
  void release();

  /// Appends the fluids whose rates it solved for.
  void solve(std::vector<FluidId>& solved);

  [[nodiscard]] double rate(FluidId id) const { return fluids_[id].rate; }
  [[nodiscard]] LinkId bottleneck(FluidId id) const { return fluids_[id].bottleneck; }
  [[nodiscard]] std::span<const Use> uses(FluidId id) const { return fluids_[id].uses; }
  [[nodiscard]] double used(LinkId link) const { return links_[link].used; }
  [[nodiscard]] bool is_full(LinkId link) const { return links_[link].is_full(); }
  [[nodiscard]] bool is_bottleneck(LinkId link) const { return links_[link].held > 0; }

  template <class Visit>
  void visit_fluids(LinkId link, Visit visit) const {
    for (const Member& member : links_[link].members) visit(member.fluid);
  }

 private:
  struct Member {
    FluidId fluid;
    std::uint32_t use;
  };

  /// Whether a link has more room than when the fluids that it holds were solved for.
  enum class Slack : std::uint8_t {
    kNone,
    kSlight,    // Too little to hand on, unless a fluid rises here.
    kWithheld,  // Until release().
    kDue,       // In this solve(), or the next.
  };

  struct Link {
    double capacity = 0;
    double used = 0;
    std::uint32_t held = 0;    // Fluids whose bottleneck it is.
    std::uint32_t rising = 0;  // Fluids whose rates are not in `used`.
    double rising_weight = 0;
    double held_weight = 0;
    double held_rate = 0;           // No higher than any that it holds.
    double marked_at = kUnlimited;  // The level of its one kLinkFills that counts.
    Slack slack = Slack::kNone;
    std::vector<Member> members;

    /// A lower bound on the level at which it fills, found without visiting its members.
    [[nodiscard]] double min_level() const;
    /// Whether the rising fluids are so light that what counts as no room would speed them
    /// markedly.
    [[nodiscard]] bool has_only_crumbs() const;
    /// Whether it takes a mark of its own, in place of one for each rising fluid.
    [[nodiscard]] bool is_shared() const;
    [[nodiscard]] bool is_full() const;
    [[nodiscard]] bool overflows() const;
  };

  enum class State : std::uint8_t { kAbsent, kArriving, kSettled, kRising, kFrozen };

  struct Fluid {
    std::span<const Use> uses;
    std::vector<std::uint32_t> places;  // Among each link's members.
    double limit = 0;
    double rate = 0;
    LinkId bottleneck = kNoLink;
    float weight_at_bottleneck = 0;
    State state = State::kAbsent;
  };

  /// Something that happens at a level, or else higher: it is checked when the level gets there.
  /// At one level, links let go first, so that all who share a link rise before it fills. Then the
  /// lower link wins, so that a fluid's bottleneck does not depend on the order of changes.
  struct Mark {
    enum class Kind : std::uint8_t { kLinkLetsGo, kLinkFills, kFluidStops };

    double level;
    LinkId link;
    FluidId fluid;
    Kind kind;

    bool operator>(const Mark& other) const {
      if (level != other.level) return level > other.level;
      const bool lets_go = kind == Kind::kLinkLetsGo;
      return lets_go == (other.kind == Kind::kLinkLetsGo) ? link > other.link : !lets_go;
    }
  };

  void fetch_ahead(std::span<const Use> uses, std::size_t place, bool with_members) const;
  void put(const Mark& mark);
  void mark_filling(LinkId id, double level);
  void mark_letting_go(LinkId id);
  void loosen(LinkId id);
  void hold(Fluid& fluid, Use bottleneck);
  void unhold(Fluid& fluid);
  bool settles_alone(FluidId id);
  void raise(std::span<const FluidId> ids);
  void freeze(FluidId id, LinkId bottleneck);
  [[nodiscard]] double filling_level(const Link& link) const;
  void mark_stop(FluidId id);
  void let_go(LinkId id);
  void fill(LinkId id);
  void reach(const Mark& mark);

  std::vector<Link> links_;
  Pool<Fluid> fluids_;
  std::vector<FluidId> arrivals_;
  std::vector<LinkId> loose_;
  std::vector<LinkId> withheld_;
  // Of one solve().
  double level_ = 0;
  std::vector<Mark> marks_;  // A heap.
  std::vector<FluidId> frozen_;
  std::vector<FluidId> raised_;
  std::vector<LinkId> shared_;
};

}  // namespace sennit::sim::flow
