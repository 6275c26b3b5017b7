#include "scenario/presets.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "core/check.h"
#include "scenario/toml.h"

namespace sennit::scenario {

std::span<const Preset> presets() {
  static constexpr auto kPresets = std::to_array<Preset>({
#include "presets.inc"
  });
  return kPresets;
}

std::vector<std::string_view> preset_names(std::string_view folder) {
  std::vector<std::string_view> names;
  for (const Preset& preset : presets()) {
    if (preset.folder() == folder) names.push_back(preset.name());
  }
  return names;
}

Value parse_preset(std::string_view folder, std::string_view name) {
  const std::string path = fmt::format("{}/{}", folder, name);
  const auto found = std::ranges::find(presets(), path, &Preset::path);
  CHECK(found != presets().end());
  return parse_toml(found->text, std::make_shared<Value::Source>(
                                     Value::Source{fmt::format("presets/{}.toml", path), {"."}}));
}

}  // namespace sennit::scenario
