#include "study/grid.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/strings.h"
#include "scenario/toml.h"
#include "study/settings.h"

namespace sennit::study {
namespace {

/// Splits at the commas that no quotes or brackets enclose.
std::vector<std::string_view> split_outer(std::string_view text) {
  std::vector<std::string_view> pieces;
  std::size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote != 0) {
      if (letter == '\\' && quote == '"') ++at;
      if (letter == quote) quote = 0;
    } else if (letter == '"' || letter == '\'') {
      // A quote inside a bare word is an apostrophe.
      if (depth > 0 || trim(text.substr(start, at - start)).empty()) quote = letter;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == ',' && depth == 0) {
      pieces.push_back(trim(text.substr(start, at - start)));
      start = at + 1;
    }
  }
  pieces.push_back(trim(text.substr(start)));
  return pieces;
}

std::vector<std::string_view> listed_in(std::string_view text) {
  std::vector<std::string_view> pieces = split_outer(text);
  if (pieces.size() > 1 || !text.starts_with('[') || !text.ends_with(']')) return pieces;
  pieces = split_outer(text.substr(1, text.size() - 2));
  if (pieces.size() > 1 && pieces.back().empty()) pieces.pop_back();
  return pieces;
}

/// Expands "3..5" to 3, 4 and 5. Any other text is one value.
std::vector<std::string> spelt_out(std::string_view piece, const Location& where) {
  const std::size_t dots = piece.find("..");
  const auto first = to_integer(piece.substr(0, dots));
  const auto last = dots == piece.npos ? std::nullopt : to_integer(piece.substr(dots + 2));
  if (!first || !last) return {std::string(piece)};
  if (*first < 0 || *last < *first || *last - *first >= kMaxPoints) {
    throw InputError(where, fmt::format("{} must count up from 0 or more, over at most {} values",
                                        piece, format_count(kMaxPoints)));
  }
  std::vector<std::string> numbers;
  for (std::int64_t step = 0; step <= *last - *first; ++step) {
    numbers.push_back(std::to_string(*first + step));
  }
  return numbers;
}

Grid::Axis parse_axis(std::string_view text) {
  Grid::Axis axis{.key = std::string(key_of(text))};
  const auto source = std::make_shared<Value::Source>(Value::Source{"--vary " + axis.key});
  const Location where{source->name};
  const std::size_t equals = text.find('=');
  if (equals == text.npos || axis.key.empty()) {
    throw InputError(where, "write KEY=VALUES, as in fabric.planes=1,2,4 or seed=1..10");
  }
  for (const std::string_view piece : listed_in(trim(text.substr(equals + 1)))) {
    if (piece.empty()) throw InputError(where, "has an empty value; write a list such as 1,2,4");
    for (const std::string& written : spelt_out(piece, where)) {
      axis.choices.push_back({written, scenario::parse_toml_value(written, source)});
    }
  }
  return axis;
}

/// The later of two settings wins, and so does a later table that holds the earlier one.
void refuse_undoing(const Grid::Axis& axis, std::span<const Grid::Axis> earlier,
                    std::span<const std::string> fixed, const scenario::Document& document) {
  const std::string key = document.numbered(axis.key) + '.';
  const auto check = [&](std::string_view flag, std::string_view other) {
    if (!(document.numbered(other) + '.').starts_with(key)) return;
    throw InputError({"--vary " + axis.key},
                     fmt::format("would undo {} {}; keep one", flag, other));
  };
  for (const Grid::Axis& other : earlier) check("--vary", other.key);
  for (const std::string& setting : fixed) check("--set", key_of(setting));
}

}  // namespace

Grid::Grid(std::span<const std::string> varied, bool zip, std::span<const std::string> fixed)
    : fixed_(fixed.begin(), fixed.end()), zip_(zip) {
  if (zip && varied.empty()) throw InputError("--zip has nothing to pair; add --vary KEY=VALUES");
  for (const std::string& text : varied) add_axis(parse_axis(text));
}

void Grid::add_axis(Axis axis) {
  const Location where{"--vary " + axis.key};
  refuse_undoing(axis, axes_, fixed_, {});
  const std::int64_t count = std::ssize(axis.choices);
  if (zip_ && !axes_.empty() && count != size_) {
    throw InputError(where, fmt::format("has {} and {} has {}; --zip needs as many of each",
                                        format_count(count, "value"), axes_.front().key, size_));
  }
  size_ = zip_ ? count : size_ * count;
  if (size_ > kMaxPoints) {
    throw InputError(where, fmt::format("makes {} points, and the most is {}; split the study",
                                        format_count(size_), format_count(kMaxPoints)));
  }
  axes_.push_back(std::move(axis));
}

void Grid::check_against(const scenario::Document& document) const {
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    refuse_undoing(axes_[axis], std::span(axes_).first(axis), {}, document);
  }
}

const Grid::Choice& Grid::choice(std::int64_t point, std::size_t axis) const {
  for (std::size_t later = axis + 1; !zip_ && later < axes_.size(); ++later) {
    point /= std::ssize(axes_[later].choices);
  }
  return axes_[axis].choices[point % std::ssize(axes_[axis].choices)];
}

std::vector<std::string> Grid::settings(std::int64_t point) const {
  std::vector<std::string> settings = fixed_;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    settings.push_back(axes_[axis].key + '=' + choice(point, axis).written);
  }
  return settings;
}

std::vector<std::filesystem::path> Grid::as_paths(std::int64_t point,
                                                  const std::filesystem::path& folder) const {
  std::vector<std::filesystem::path> paths;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const Value& value = choice(point, axis).value;
    const auto* listed = value.as<Value::Array>();
    for (const Value& item : listed != nullptr ? *listed : Value::Array{value}) {
      const auto* name = item.as<std::string>();
      if (name != nullptr) paths.insert(paths.end(), {folder / *name, *name});
    }
  }
  return paths;
}

std::string Grid::reword(std::string message) const {
  constexpr std::string_view kSet = "--set ";
  const auto is_blamed = [&](const Axis& axis) {
    return message.starts_with(fmt::format("{}{}:", kSet, axis.key));
  };
  if (std::ranges::any_of(axes_, is_blamed)) message.replace(0, kSet.size(), "--vary ");
  return message;
}

}  // namespace sennit::study
