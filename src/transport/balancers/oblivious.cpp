#include "core/built_in.h"
#include "sennit/plugin/balancer.hpp"

namespace sennit::transport {
namespace {

class Oblivious final : public Balancer {
 public:
  explicit Oblivious(Paths& paths) : paths_(paths) {}

  int pick(int plane) override {
    for (;;) {
      const int index = paths_.random_below(paths_.end(plane));
      if (paths_.is_usable({plane, index})) return index;
    }
  }

 private:
  Paths& paths_;
};

constexpr BalancerType kOblivious{
    .name = "oblivious",
    .help = "Sends each packet on a path drawn at random, and ignores marks and trims.",
    .configure = [](Settings&) -> BalancerType::Factory {
      return [](Balancer::Paths& paths) { return std::make_unique<Oblivious>(paths); };
    }};

}  // namespace
}  // namespace sennit::transport

SENNIT_BUILT_IN(oblivious) { registry.add(sennit::transport::kOblivious); }
