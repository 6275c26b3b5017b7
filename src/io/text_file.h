#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "sennit/units.hpp"

namespace sennit {

inline constexpr Bytes kLargestTextFile = 1_GiB;

/// The one way in for text. However the file was saved (a byte-order mark, UTF-16, CR or CRLF,
/// no-break spaces), readers see UTF-8 with '\n' between lines.
class TextFile {
 public:
  struct Line {
    int number = 0;
    std::string_view text;
  };

  /// Throws an InputError if the file is missing, unreadable, too large or not text.
  static TextFile read(const std::filesystem::path& path);

  /// `name` stands for the file in messages.
  TextFile(std::string name, std::string bytes);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string_view text() const { return text_; }

  /// The lines that hold something, trimmed, less anything from `comment` on. They point into
  /// this object.
  [[nodiscard]] std::vector<Line> lines(std::string_view comment = {}) const&;

  [[nodiscard]] Location location(int line) const { return {name_, line}; }

 private:
  std::string name_;
  std::string text_;
};

}  // namespace sennit
