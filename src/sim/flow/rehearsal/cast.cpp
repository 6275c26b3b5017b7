#include "sim/flow/rehearsal/cast.h"

namespace sennit::sim::flow {
namespace {

/// Stands for the tie of a load that is itself simulated.
constexpr TieId kOwnTie = ~TieId{0};

bool takes_part(const ActiveLoad& active) { return active.path->crosses_fabric && active.moves(); }

}  // namespace

void Cast::meet(LoadId id, const ActiveLoad& active, bool is_passing) {
  if (has_room_ && takes_part(active) && is_new(id, kOwnTie)) enter(id, active, is_passing);
}

void Cast::meet_on(LinkId link, LoadId id, const ActiveLoad& active, bool is_passing) {
  if (active.load.twins == nullptr) return meet(id, active, is_passing);
  if (!has_room_ || !takes_part(active)) return;
  for (const TieId tie : twin_loads_.on_link(active, link)) {
    if (!has_room_) return;
    if (twin_loads_.is_own(active, tie)) {
      meet(id, active, is_passing);
    } else if (is_new(id, tie)) {
      enter(id, twins_.emplace_back(twin_loads_.twin_of(now_, active, tie)), is_passing);
    }
  }
}

void Cast::enter(LoadId id, const ActiveLoad& load, bool is_passing) {
  if (is_passing) return passing_.push_back(&load);
  has_room_ = builder_.add(load);
  if (has_room_) actors_.push_back({id, &load});
}

void Cast::close() {
  for (const ActiveLoad* load : passing_) builder_.disregard(*load);
}

std::vector<std::pair<LoadId, double>> Cast::by_load(std::span<const double> stretches) const {
  std::vector<std::pair<LoadId, double>> slowest;
  std::unordered_map<LoadId, std::size_t> places;
  for (std::size_t index = 0; index < actors_.size(); ++index) {
    const auto [place, is_first] = places.try_emplace(actors_[index].id, slowest.size());
    if (is_first) slowest.emplace_back(actors_[index].id, 0);
    double& stretch = slowest[place->second].second;
    stretch = std::max(stretch, stretches[index]);
  }
  return slowest;
}

}  // namespace sennit::sim::flow
