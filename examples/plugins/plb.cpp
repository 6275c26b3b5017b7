// Protective Load Balancing (Qureshi et al., SIGCOMM 2022), as `transport.balancer = "plb"`. A
// connection keeps to one path on each plane, and moves at random when that stays congested.

#include <array>
#include <vector>

#include <sennit/plugin.hpp>

namespace {

using sennit::Balancer;
using sennit::BalancerType;
using sennit::Duration;
using sennit::Instant;
using sennit::Key;

class Plb final : public Balancer {
 public:
  Plb(Paths& paths, int max_rounds)
      : paths_(paths), max_rounds_(max_rounds), planes_(paths.planes()) {}

  int pick(int plane) override {
    Plane& state = planes_[plane];
    // The transport may have retired the path since it was chosen.
    while (!paths_.is_usable({plane, state.index})) {
      state = {.index = paths_.random_below(paths_.end(plane))};
    }
    return state.index;
  }

  void on_ack(Instant now, Path path, bool marked, std::optional<Duration> rtt) override {
    Plane& state = planes_[path.plane];
    if (path.index != state.index) return;
    ++state.acks;
    if (marked) ++state.marks;
    if (!rtt || now < state.round_end) return;

    // A round trip is congested if at least half of its packets were marked.
    const int rounds = 2 * state.marks >= state.acks ? state.congested_rounds + 1 : 0;
    state = {.index = state.index, .congested_rounds = rounds, .round_end = now + *rtt};
    if (rounds == max_rounds_) state = {};
  }

  void on_trim(Instant now, Path path, bool at_last_hop) override {
    if (!at_last_hop) on_ack(now, path, true, std::nullopt);
  }

 private:
  struct Plane {
    int index = -1;  // None is chosen yet.
    int acks = 0;
    int marks = 0;
    int congested_rounds = 0;
    Instant round_end{};
  };

  Paths& paths_;
  int max_rounds_;
  std::vector<Plane> planes_;
};

constexpr std::array kPlbKeys{
    Key{"plb_rounds", Key::Integer{1, 1000, 3},
        "Congested round trips in a row, after which a connection moves to another path."},
};

BalancerType::Factory configure(sennit::Settings& settings) {
  const int rounds = settings.integer("plb_rounds");
  return [rounds](Balancer::Paths& paths) { return std::make_unique<Plb>(paths, rounds); };
}

constexpr BalancerType kPlb{
    .name = "plb",
    .help = "Keeps to one path on each plane, and moves at random when that stays congested.",
    .keys = kPlbKeys,
    .configure = configure};

}  // namespace

SENNIT_PLUGIN(registry) { registry.add(kPlb); }
