#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "io/output_file.h"

namespace sennit::cli {

/// The file that a flag such as --json names, if the flag was given.
inline std::optional<OutputFile> optional_output(
    const std::optional<std::string>& path, std::span<const std::filesystem::path> inputs = {}) {
  if (!path) return std::nullopt;
  return std::optional<OutputFile>(std::in_place, *path, inputs);
}

}  // namespace sennit::cli
