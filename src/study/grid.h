#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "io/value.h"
#include "scenario/document.h"

namespace sennit::study {

inline constexpr std::int64_t kMaxPoints = 100'000;

/// The points that --vary asks for: the product of its axes with the last changing fastest, or with
/// `zip` their first values together, then their second. With no axis there is one point.
class Grid {
 public:
  struct Choice {
    std::string written;
    Value value;
  };

  struct Axis {
    std::string key;
    std::vector<Choice> choices;
  };

  Grid() = default;

  /// `varied` are KEY=VALUES, and `fixed` are the KEY=VALUE that every point shares.
  Grid(std::span<const std::string> varied, bool zip, std::span<const std::string> fixed);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] bool is_zipped() const { return zip_; }
  [[nodiscard]] const std::vector<Axis>& axes() const { return axes_; }
  [[nodiscard]] const Choice& choice(std::int64_t point, std::size_t axis) const;

  /// All of a point's KEY=VALUE, the fixed ones first.
  [[nodiscard]] std::vector<std::string> settings(std::int64_t point) const;

  /// A point's varied values, read as paths from `folder` and from the working folder. They stand
  /// in for the inputs of a point whose `include` cannot be read.
  [[nodiscard]] std::vector<std::filesystem::path> as_paths(
      std::int64_t point, const std::filesystem::path& folder) const;

  /// Refuses axes that name one setting in two ways, which only the scenario can tell.
  void check_against(const scenario::Document& document) const;

  /// Makes a message that blames --set for a varied key blame --vary.
  [[nodiscard]] std::string reword(std::string message) const;

 private:
  void add_axis(Axis axis);

  std::vector<std::string> fixed_;
  std::vector<Axis> axes_;
  bool zip_ = false;
  std::int64_t size_ = 1;
};

}  // namespace sennit::study
