#include "core/built_in.h"
#include "sennit/plugin/controller.hpp"

namespace sennit::transport {
namespace {

class NoControl final : public Controller {
 public:
  [[nodiscard]] Limits limits() const override { return {}; }
};

constexpr ControllerType kNoControl{
    .name = "none",
    .help =
        "Ignores congestion, to show what a controller is worth. RoCE is left with PFC alone, "
        "and MRC with a fixed window of 1.5 bandwidth-delay products.",
    .configure = [](Settings&, const Controller::Path&) -> ControllerType::Setup {
      return {[](const Controller::Path&) { return std::make_unique<NoControl>(); }};
    },
    .needs = {},
    .engines = Key::Engines::kBoth};

}  // namespace
}  // namespace sennit::transport

SENNIT_BUILT_IN(no_control) { registry.add(sennit::transport::kNoControl); }
