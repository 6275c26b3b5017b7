#include "sim/flow/rehearsal/cast.h"

#include <map>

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
  std::vector<std::pair<LoadId, double>> means;
  std::unordered_map<LoadId, std::map<NodeId, double>> slowest;
  for (std::size_t index = 0; index < actors_.size(); ++index) {
    const auto [id, load] = actors_[index];
    if (!slowest.contains(id)) means.emplace_back(id, 0);
    double& stretch = slowest[id][twin_loads_.party_of(*load)];
    stretch = std::max(stretch, stretches[index]);
  }
  for (auto& [id, mean] : means) {
    const std::map<NodeId, double>& parties = slowest[id];
    for (const auto& [party, stretch] : parties)
      mean += stretch / static_cast<double>(parties.size());
  }
  return means;
}

}  // namespace sennit::sim::flow
