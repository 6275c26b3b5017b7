#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "io/text_file.h"
#include "io/value.h"

namespace sennit::scenario {

/// A scenario as written, with its includes merged in and the command line's settings applied.
struct Document {
  /// `settings` are KEY=VALUE.
  static Document load(const std::filesystem::path& path,
                       std::span<const std::string> settings = {});

  /// Relative paths in `file` start from `folder`.
  static Document parse(const TextFile& file, const std::filesystem::path& folder,
                        std::span<const std::string> settings = {});

  /// For a scenario that was never a file.
  static Document of(Value root, const std::filesystem::path& folder,
                     std::span<const std::string> settings = {});

  [[nodiscard]] Document allowing_plugins(bool has_consent) && {
    may_load_plugins |= has_consent;
    return std::move(*this);
  }

  /// A dotted key with its items of lists by number: "job.train.size" may be "job.0.size".
  [[nodiscard]] std::string numbered(std::string_view key) const;

  Value root;
  std::vector<std::filesystem::path> inputs;
  /// Whether the user has agreed to run the code that `plugins` names. Setting that key agrees.
  bool may_load_plugins = false;
};

/// Where a path that `value` holds leads.
std::filesystem::path locate(const Value& value);

}  // namespace sennit::scenario
