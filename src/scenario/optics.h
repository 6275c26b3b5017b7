#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sennit/units.hpp"

// What sizing the links between sites assumes about hardware.
namespace sennit::scenario {

/// A coherent module.
struct Optic {
  std::string name;
  Bandwidth rate;
  double reach_metres = 0;  // With amplifiers.
  double watts = 0;
  double grid_ghz = 0;
};

struct Optics {
  double gpus_per_megawatt = 0;
  double band_ghz = 0;
  double amplifier_span_metres = 0;
  double longest_span_metres = 0;  // The longest route that needs no amplifier on the way.
  double buffer_rtts = 0;
  std::vector<Optic> modules;
  std::vector<std::filesystem::path> inputs;  // The user's file, and what it includes.
};

/// The built-in data, as a file for users to copy and edit.
std::string_view default_optics_file();

/// Reads the built-in data, and overrides it key by key with what `file` states.
Optics read_optics(const std::optional<std::filesystem::path>& file);

}  // namespace sennit::scenario
