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
  /// Each of `settings` has the form KEY=VALUE.
  static Document load(const std::filesystem::path& path,
                       std::span<const std::string> settings = {});

  /// Relative paths in `file` start from `folder`.
  static Document parse(const TextFile& file, const std::filesystem::path& folder,
                        std::span<const std::string> settings = {});

  /// Builds a document from a scenario that is already in memory.
  static Document of(Value root, const std::filesystem::path& folder,
                     std::span<const std::string> settings = {});

  [[nodiscard]] Document allowing_plugins(bool has_consent) && {
    may_load_plugins |= has_consent;
    return std::move(*this);
  }

  /// Rewrites a dotted key so that list items are numbered: "job.train.size" may become
  /// "job.0.size".
  [[nodiscard]] std::string numbered(std::string_view key) const;

  Value root;
  std::vector<std::filesystem::path> inputs;
  /// Whether the user has agreed to run the code that `plugins` names. Giving that key with --set
  /// counts as consent.
  bool may_load_plugins = false;
};

/// Resolves the path that `value` holds against the folders of the file or flag that it came from.
std::filesystem::path locate(const Value& value);

}  // namespace sennit::scenario
