#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/error.h"
#include "sennit/units.hpp"

namespace sennit {

inline constexpr Bytes kMaxTextFileSize = 1_GiB;

/// The one way in for text. However the file was saved, readers see UTF-8 with '\n' between lines.
class TextFile {
 public:
  /// Throws an InputError if the file is missing, unreadable, too large or not text.
  static TextFile read(const std::filesystem::path& path);

  /// `name` stands for the file in messages.
  TextFile(std::string name, std::string_view bytes);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] Location location(int line) const { return {name_, line}; }

 private:
  std::string name_;
  std::string text_;
};

}  // namespace sennit
