#include "fabric/clos_shape.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::fabric {
namespace {

constexpr double kMaxPortsInPlane = 1e8;

int radix_at(const ClosDesign& design, int tier) {
  return design.radix[design.radix.size() == 1 ? 0 : tier];
}

double oversubscription_at(const ClosDesign& design, int tier) {
  return tier < std::ssize(design.oversubscription) ? design.oversubscription[tier] : 1;
}

int uplinks_at(const ClosDesign& design, int tier) {
  const int radix = radix_at(design, tier);
  const double ratio = oversubscription_at(design, tier);
  const double exact = radix / (1 + ratio);
  const int nearest = std::clamp(static_cast<int>(std::lround(exact)), 1, radix - 1);
  if (std::abs(exact - nearest) < 0.01) return nearest;
  if (ratio == 1) {
    throw DesignError(
        "radix", "is odd, so its ports cannot be split evenly up and down; write an even number");
  }
  throw DesignError(
      "oversubscription",
      fmt::format(
          "does not split {} ports into whole numbers; the nearest is {:.5g} ({} down, {} up)",
          radix, static_cast<double>(radix - nearest) / nearest, radix - nearest, nearest));
}

/// Returns the tiers at their largest, where each port of the top tier has a child of its own.
std::vector<Tier> full_tiers(const ClosDesign& design, int count) {
  std::vector<Tier> tiers;
  for (int tier = 0; tier < count; ++tier) {
    const int uplinks = tier + 1 < count ? uplinks_at(design, tier) : 0;
    tiers.push_back({.children = radix_at(design, tier) - uplinks,
                     .uplinks = uplinks,
                     .rate = design.link_rate,
                     .delay = design.link_delay,
                     .switch_delay = design.switch_delay});
  }
  return tiers;
}

std::int64_t capacity(const std::vector<Tier>& tiers, int rails) {
  std::int64_t leaves = 1;
  for (std::size_t tier = 1; tier < tiers.size(); ++tier) leaves *= tiers[tier].children;
  return leaves / rails * rails * tiers[0].children;
}

int choose_tier_count(const ClosDesign& design) {
  if (design.tiers) return *design.tiers;
  if (design.radix.size() > 1) return static_cast<int>(design.radix.size());
  int count = 1;
  // Oversubscription needs a tier above the one that it is stated for.
  for (int tier = 0; tier + 1 < kMaxTiers; ++tier) {
    if (oversubscription_at(design, tier) != 1) count = tier + 2;
  }
  while (count < kMaxTiers && capacity(full_tiers(design, count), design.rails) < design.gpus) {
    ++count;
  }
  return count;
}

void check_lists(const ClosDesign& design, int count) {
  if (design.radix.size() != 1 && std::ssize(design.radix) != count) {
    throw DesignError("radix", fmt::format("needs one value, or one for each of {}",
                                           format_count(count, "tier")));
  }
  for (int tier = count - 1; tier < std::ssize(design.oversubscription); ++tier) {
    if (tier < count && design.oversubscription[tier] == 1) continue;
    throw DesignError(
        "oversubscription",
        fmt::format("needs a tier above tier {}, but the fabric has {}; add a tier or leave it out",
                    tier + 1, format_count(count, "tier")));
  }
}

}  // namespace

bool ClosShape::is_oversized() const {
  double groups = ceil_div(gpus, tiers[0].children * rails) * rails;
  double width = 1;
  double slots = 1;
  double ports = 0;
  for (std::size_t index = 0; index < tiers.size(); ++index) {
    const Tier& tier = tiers[index];
    if (index > 0) {
      groups = std::ceil(groups / tier.children);
      width = width * tiers[index - 1].uplinks / tier.bundle;
    }
    slots *= tier.children;
    ports += groups * width * (tier.downlinks() + tier.uplinks);
  }
  return ports > kMaxPortsInPlane || slots > INT32_MAX;
}

ClosShape shape_of(const ClosDesign& design) {
  const int count = choose_tier_count(design);
  check_lists(design, count);
  std::vector<Tier> tiers = full_tiers(design, count);
  if (const std::int64_t max_gpus = capacity(tiers, design.rails); max_gpus < design.gpus) {
    throw DesignError(
        "gpus",
        fmt::format(
            "is too many: with this radix, the most that {} can hold{} is {}; raise radix{}",
            format_count(count, "tier"), design.rails > 1 ? " on rails" : "", max_gpus,
            count < kMaxTiers ? " or tiers" : ""));
  }

  if (count > 1) {
    int groups = ceil_div(design.gpus, tiers[0].children * design.rails) * design.rails;
    for (int tier = 1; tier + 1 < count; ++tier) groups = ceil_div(groups, tiers[tier].children);
    Tier& top = tiers.back();
    top.bundle = top.children / groups;
    while (tiers[count - 2].uplinks % top.bundle != 0) --top.bundle;
    top.children = groups;
  }
  ClosShape shape{design.gpus, design.planes, design.rails, std::move(tiers)};
  if (shape.is_oversized()) {
    throw DesignError("radix", fmt::format("makes {} too large to simulate; lower radix or tiers",
                                           format_count(count, "tier")));
  }
  return shape;
}

}  // namespace sennit::fabric
