#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scenario/scenario.h"
#include "study/figures.h"

namespace sennit::study {

/// Of a sweep's folder: sweep.json, and the files under points/.
inline constexpr std::int64_t kSweepFormat = 1;

/// What came of one point of a sweep.
struct Point {
  // The statuses that a point can have in addition to a run's.
  static constexpr std::string_view kBadInput = "bad-input";
  static constexpr std::string_view kFailed = "failed";  // Not the input's fault, so it is retried.

  std::string status;
  std::string message;  // Why it is not complete.
  std::string engine;
  std::string digest;
  std::vector<std::string> warnings;
  std::vector<Figure> figures;

  [[nodiscard]] bool is_complete() const { return status == name(sim::Status::kComplete); }
  [[nodiscard]] std::optional<double> figure(std::string_view name) const;
  /// The names of the figures that are estimates.
  [[nodiscard]] std::vector<std::string> estimates() const;

  bool operator==(const Point&) const = default;
};

Point point_of(const sim::Result& result, const scenario::Scenario& scenario,
               const scenario::Prices& prices);

/// Points are stored, and sent between processes, as this JSON.
std::string encode(const Point& point);

/// Nothing if `text` is not a whole point of this format.
std::optional<Point> decode_point(std::string_view text);

/// The point that a process encoded, or one that says why it failed.
Point point_of(std::string_view output, const std::string& failure);

}  // namespace sennit::study
