#include "sim/fold/refine.h"

#include <unordered_set>

namespace sennit::sim {
namespace {

std::size_t count_distinct(std::span<const Colour> colours) {
  std::unordered_set<Colour> seen;
  for (std::size_t index = 0; index < colours.size(); ++index) {
    if (index == 0 || colours[index] != colours[index - 1]) seen.insert(colours[index]);
  }
  return seen.size();
}

/// Sums of these do not depend on the order of the touches.
Colour in_role(Colour colour, std::uint32_t role) { return mix(colour + role * kGoldenRatio); }

}  // namespace

void refine(const TieGraph& graph, Colouring& colours) {
  std::vector<Colour> next(colours.places.size());
  std::size_t count = count_distinct(colours.places);
  for (std::size_t before = 0; before != count;) {
    std::ranges::transform(colours.places, next.begin(), [](Colour old) { return hash_of(old); });
    for (TieId id = 0; id < colours.ties.size(); ++id) {
      Colour sum = 0;
      for (const auto [place, role] : graph.touches_of(id)) {
        sum += in_role(colours.places[place], role);
      }
      const Colour tie = colours.ties[id] = hash_of(colours.ties[id], sum);
      for (const auto [place, role] : graph.touches_of(id)) next[place] += in_role(tie, role);
    }
    colours.places.swap(next);
    before = std::exchange(count, count_distinct(colours.places));
  }
}

}  // namespace sennit::sim
