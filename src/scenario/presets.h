#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "io/value.h"

// The files of presets/, which are built into the program.
namespace sennit::scenario {

struct Preset {
  std::string_view path;  // As "gpus/h100".
  std::string_view text;  // Its first line is a comment that sums it up.

  [[nodiscard]] std::string_view folder() const { return path.substr(0, path.find('/')); }
  [[nodiscard]] std::string_view name() const { return path.substr(path.find('/') + 1); }
};

/// By folder, and then by name.
std::span<const Preset> presets();

std::vector<std::string_view> preset_names(std::string_view folder);

/// The document of a preset that exists.
Value parse_preset(std::string_view folder, std::string_view name);

}  // namespace sennit::scenario
