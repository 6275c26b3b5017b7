#include "study/point.h"

#include <algorithm>

#include "scenario/json.h"

namespace sennit::study {
namespace {

template <class T>
const T& held_by(const Value* value) {
  if (value == nullptr || value->as<T>() == nullptr) throw InputError("is not a point");
  return *value->as<T>();
}

Figure decode_figure(const Value& entry) {
  const auto& items = held_by<Value::Array>(&entry);
  Figure figure{.name = held_by<std::string>(items.empty() ? nullptr : items.data())};
  if (items.size() > 1) figure.value = held_by<double>(&items[1]);
  if (items.size() > 2) figure.is_estimate = held_by<bool>(&items[2]);
  return figure;
}

}  // namespace

std::optional<double> Point::figure(std::string_view name) const {
  const auto found = std::ranges::find(figures, name, &Figure::name);
  return found == figures.end() ? std::nullopt : found->value;
}

std::vector<std::string> Point::estimates() const {
  std::vector<std::string> names;
  for (const Figure& each : figures) {
    if (each.is_estimate) names.push_back(each.name);
  }
  return names;
}

Point point_of(const sim::Result& result, const scenario::Scenario& scenario,
               const scenario::Prices& prices) {
  Point point{.status = std::string(name(result.status)),
              .message = result.waiting.empty() ? "" : result.waiting.front(),
              .engine = result.engine,
              .digest = result.digest_text(),
              .warnings = scenario.findings.warnings,
              .figures = figures_of(result, make_bill(scenario.simulation, prices))};
  point.warnings.insert(point.warnings.end(), result.warnings.begin(), result.warnings.end());
  return point;
}

Point point_of(std::string_view output, const std::string& failure) {
  if (!failure.empty()) return {std::string(Point::kFailed), failure};
  return decode_point(output).value_or(Point{std::string(Point::kFailed), "gave no result"});
}

std::string encode(const Point& point) {
  Value::Array warnings;
  for (const std::string& warning : point.warnings) warnings.push_back({warning});
  // A list, since their order is that of the columns. Each has its name, its value if it has one,
  // and `true` if that is an estimate.
  Value::Array figures;
  for (const auto& [name, value, is_estimate] : point.figures) {
    Value::Array entry{{name}};
    if (value) entry.push_back({*value});
    if (is_estimate) entry.push_back({true});
    figures.push_back({std::move(entry)});
  }
  return scenario::print_json({Value::Table{{"format", {kSweepFormat}},
                                            {"status", {point.status}},
                                            {"message", {point.message}},
                                            {"engine", {point.engine}},
                                            {"digest", {point.digest}},
                                            {"warnings", {std::move(warnings)}},
                                            {"figures", {std::move(figures)}}}});
}

std::optional<Point> decode_point(std::string_view text) {
  try {
    const Value root = scenario::parse_json({"", text});
    if (held_by<std::int64_t>(root.find("format")) != kSweepFormat) return std::nullopt;
    Point point{.status = held_by<std::string>(root.find("status")),
                .message = held_by<std::string>(root.find("message")),
                .engine = held_by<std::string>(root.find("engine")),
                .digest = held_by<std::string>(root.find("digest"))};
    for (const Value& warning : held_by<Value::Array>(root.find("warnings"))) {
      point.warnings.push_back(held_by<std::string>(&warning));
    }
    for (const Value& entry : held_by<Value::Array>(root.find("figures"))) {
      point.figures.push_back(decode_figure(entry));
    }
    return point;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace sennit::study
