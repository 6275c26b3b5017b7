#include "scenario/section.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/check.h"
#include "core/quantity.h"
#include "core/strings.h"
#include "io/decimal_mark.h"
#include "scenario/document.h"
#include "scenario/named_files.h"

namespace sennit::scenario {
namespace {

constexpr Bounds<Bandwidth> kRates{1_Mbps, 100'000_Gbps};
constexpr Duration kLongestDuration = 100h;

std::optional<double> number_in(const Value& value) {
  if (const auto* whole = value.as<std::int64_t>()) return static_cast<double>(*whole);
  if (const auto* number = value.as<double>()) return *number;
  return std::nullopt;
}

Value number_value(double number) {
  return number == std::floor(number) ? Value{static_cast<std::int64_t>(number)} : Value{number};
}

std::string exact_metres(double metres) {
  return std::fmod(metres, 1000) == 0 ? fmt::format("{}km", metres / 1000)
                                      : fmt::format("{}m", metres);
}

}  // namespace

Section::Section(const Value& table, std::string path, Keys keys, Value& resolved,
                 Findings& findings)
    : table_(&table), path_(std::move(path)), resolved_(&resolved), findings_(&findings) {
  const auto* members = table.as<Value::Table>();
  if (members == nullptr) {
    throw InputError(table.location(), fmt::format("{} = {} must be a table, with keys such as {}",
                                                   path_, table.brief(), keys[0]));
  }
  for (const auto& [key, value] : *members) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    throw InputError(value.location(),
                     fmt::format("{} is not a setting; {}", path_of(key), suggest(key, keys)));
  }
}

bool Section::says(std::string_view key, std::string_view word, bool if_missing) {
  const bool is_said =
      has(key) ? lower_case(table_->find(key)->brief()) == fmt::format("\"{}\"", word) : if_missing;
  if (!is_said) return false;
  read_.emplace(key);
  resolve(key, {std::string(word)});
  return true;
}

std::string Section::unique_name(std::optional<std::string> fallback,
                                 std::set<std::string>& taken) {
  std::string name = text("name", std::move(fallback));
  if (name.empty() ||
      std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; })) {
    refuse("name", "is empty or holds a control character; write one line of text");
  }
  if (!taken.insert(name).second) refuse("name", "is an earlier one's too; give each its own");
  return name;
}

bool Section::flag(std::string_view key, bool fallback) {
  const Value* value = take(key, true, "");
  if (value != nullptr && value->as<bool>() == nullptr) {
    refuse(key, "is neither true nor false; write one of them, without quotes");
  }
  const bool flag = value != nullptr ? *value->as<bool>() : fallback;
  resolve(key, {flag});
  return flag;
}

std::int64_t Section::wide_integer(std::string_view key, Bounds<std::int64_t> bounds,
                                   std::optional<std::int64_t> fallback) {
  if (const Value* value = take(key, fallback.has_value(), std::to_string(bounds.least))) {
    const auto* whole = value->as<std::int64_t>();
    if (whole == nullptr || *whole < bounds.least || *whole > bounds.most) {
      refuse(key, fmt::format("is {}; write a whole number from {} to {}{}",
                              whole != nullptr ? "out of range" : "not a whole number",
                              bounds.least, bounds.most,
                              value->as<std::string>() != nullptr ? ", without quotes" : ""));
    }
    fallback = *whole;
  }
  resolve(key, {*fallback});
  return *fallback;
}

int Section::integer(std::string_view key, Bounds<int> bounds, std::optional<int> fallback) {
  return static_cast<int>(wide_integer(key, {bounds.least, bounds.most}, fallback));
}

double Section::number(std::string_view key, Bounds<double> bounds,
                       std::optional<double> fallback) {
  const Value* value = take(key, fallback.has_value(), fmt::format("{}", bounds.most / 100));
  const double number = value != nullptr ? checked_number(key, *value, bounds) : *fallback;
  resolve(key, number_value(number));
  return number;
}

std::string Section::text(std::string_view key, std::optional<std::string> fallback) {
  if (const Value* value = take(key, fallback.has_value(), "\"...\"")) {
    if (value->as<std::string>() == nullptr && value->as<std::int64_t>() == nullptr) {
      refuse(key, "is not text; put it in quotes");
    }
    fallback = value->as<std::string>() != nullptr ? *value->as<std::string>() : value->brief();
  }
  resolve(key, {*fallback});
  return *fallback;
}

template <class Quantity>
Quantity Section::quantity(std::string_view key, Bounds<Quantity> bounds,
                           const std::optional<Quantity>& fallback,
                           Quantity (*parse)(std::string_view), std::string (*print)(Quantity),
                           std::string_view example) {
  Quantity amount = fallback.value_or(Quantity{});
  if (const Value* value = take(key, fallback.has_value(), example)) {
    try {
      const std::string written =
          value->as<std::string>() != nullptr ? *value->as<std::string>() : value->brief();
      if (value->location().source.starts_with("--")) refuse_listed_quantity(written);
      amount = parse(written);
    } catch (const InputError& error) {
      refuse(key, error.what());
    }
    if (amount < bounds.least) {
      refuse(key, fmt::format("is too small; write \"{}\" or more", print(bounds.least)));
    }
    if (amount > bounds.most) {
      refuse(key, fmt::format("is too large; write \"{}\" or less", print(bounds.most)));
    }
  }
  resolve(key, {print(amount)});
  return amount;
}

Bytes Section::size(std::string_view key, Bounds<Bytes> bounds, std::optional<Bytes> fallback) {
  return quantity(key, bounds, fallback, parse_bytes, exact_bytes, "\"2MB\"");
}

Bandwidth Section::rate(std::string_view key, std::optional<Bandwidth> fallback) {
  return quantity(key, kRates, fallback, parse_bandwidth, exact_bandwidth, "\"100Gbps\"");
}

Duration Section::duration(std::string_view key, Duration least, std::optional<Duration> fallback) {
  return quantity<Duration>(key, {least, kLongestDuration}, fallback, parse_duration,
                            exact_duration, "\"100us\"");
}

double Section::metres(std::string_view key, double most, std::optional<double> fallback) {
  return quantity<double>(key, {0, most}, fallback, parse_metres, exact_metres, "\"100km\"");
}

std::size_t Section::choice(std::string_view key, Keys choices,
                            std::optional<std::string_view> fallback) {
  const Value* value =
      take(key, fallback.has_value(), fmt::format("\"{}\"", fmt::join(choices, "\" or \"")));
  const std::string chosen = value != nullptr ? lower_case(text(key)) : std::string(*fallback);
  const auto found = std::ranges::find(choices, chosen);
  if (found == choices.end()) {
    refuse(key, fmt::format("is not offered; {}", suggest(chosen, choices)));
  }
  resolve(key, {chosen});
  return found - choices.begin();
}

std::vector<double> Section::numbers(std::string_view key, Bounds<double> bounds,
                                     std::optional<double> fallback) {
  const Value* value = take(key, fallback.has_value(), "64");
  if (value == nullptr || value->as<Value::Array>() == nullptr) {
    return {number(key, bounds, fallback)};
  }
  std::vector<double> numbers;
  Value::Array resolved;
  for (const Value& item : *value->as<Value::Array>()) {
    resolved.push_back(number_value(numbers.emplace_back(checked_number(key, item, bounds))));
  }
  if (numbers.empty()) refuse(key, "is empty; write a number, or a list of them");
  resolve(key, {std::move(resolved)});
  return numbers;
}

TextFile Section::file(std::string_view key) {
  return read_file(key, *take(key, false, "\"FILE\""), (*resolved_)[key]);
}

std::filesystem::path Section::location_of(std::string_view key) {
  return locate_file(key, *take(key, false, "\"FILE\""), (*resolved_)[key]);
}

std::vector<TextFile> Section::files(std::string_view key) {
  const auto* names = take(key, false, "[\"FILE\"]")->as<Value::Array>();
  if (names == nullptr) return {file(key)};
  std::vector<TextFile> files;
  auto& resolved = (*resolved_)[key].data.emplace<Value::Array>();
  for (const Value& name : *names) files.push_back(read_file(key, name, resolved.emplace_back()));
  return files;
}

Section Section::section(std::string_view key, Keys keys) {
  const Value* table = take(key, true, "");
  const auto stand_in = std::make_shared<const Value>(Value{.source = table_->source});
  Section section(table != nullptr ? *table : *stand_in, path_of(key), keys, (*resolved_)[key],
                  *findings_);
  section.stand_in_ = stand_in;
  return section;
}

std::vector<Section> Section::sections(std::string_view key, Keys keys) {
  const Value* list = take(key, true, "");
  auto& resolved = (*resolved_)[key].data.emplace<Value::Array>();
  if (list == nullptr) return {};
  const auto* items = list->as<Value::Array>();
  if (items == nullptr) {
    refuse(key, fmt::format(
                    "must be a list of tables; write [[{0}]] above each, or {0} = [{{...}}]", key));
  }
  resolved.resize(items->size());
  std::vector<Section> sections;
  sections.reserve(items->size());
  for (std::size_t index = 0; index < items->size(); ++index) {
    sections.emplace_back((*items)[index], fmt::format("{}.{}", path_of(key), index), keys,
                          resolved[index], *findings_);
  }
  return sections;
}

void Section::refuse(std::string_view key, std::string_view problem) const {
  throw InputError(complaint(key, problem));
}

void Section::warn(std::string_view key, std::string_view problem) {
  findings_->warnings.push_back(complaint(key, problem));
}

void Section::refuse_unread(std::string_view circumstance) const {
  for (const auto& [key, value] : *table_->as<Value::Table>()) {
    if (!read_.contains(key)) {
      refuse(key, fmt::format("does not apply {}; remove it", circumstance));
    }
  }
}

void Section::warn_of_unread(Keys keys, std::string_view problem) {
  for (const std::string_view key : keys) {
    if (has(key) && read_.emplace(key).second) warn(key, problem);
  }
}

std::string Section::path_of(std::string_view key) const {
  return path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
}

std::string Section::complaint(std::string_view key, std::string_view problem) const {
  const Value* written = table_->find(key);
  const Value* shown = written != nullptr ? written : resolved_->find(key);
  const std::string value =
      shown == nullptr
          ? ""
          : fmt::format(" = {}{}", shown->brief(), written != nullptr ? "" : " (the default)");
  return fmt::format("{}: {}{} {}", to_string((written != nullptr ? written : table_)->location()),
                     path_of(key), value, problem);
}

const Value* Section::take(std::string_view key, bool is_optional, std::string_view example) {
  const Value* value = table_->find(key);
  if (value == nullptr && !is_optional) {
    refuse(key, fmt::format("is missing; add {} = {}", key, example));
  }
  if (value != nullptr) read_.emplace(key);
  return value;
}

double Section::checked_number(std::string_view key, const Value& value,
                               Bounds<double> bounds) const {
  const std::optional<double> number = number_in(value);
  if (number && *number >= bounds.least && *number <= bounds.most) return *number;
  refuse(key, fmt::format("is {}; write a number from {} to {}",
                          number ? "out of range" : "not a number", bounds.least, bounds.most));
}

std::filesystem::path Section::locate_file(std::string_view key, const Value& name,
                                           Value& resolved) const {
  if (name.as<std::string>() == nullptr) refuse(key, "is not a file's name; put one in quotes");
  CHECK(names_files(key));
  std::filesystem::path path = locate(name);
  resolved = {path.lexically_normal().string()};
  return path;
}

TextFile Section::read_file(std::string_view key, const Value& name, Value& resolved) {
  const std::filesystem::path path =
      findings_->inputs.emplace_back(locate_file(key, name, resolved));
  try {
    return TextFile::read(path);
  } catch (const InputError& error) {
    refuse(key, fmt::format("leads to {}", error.what()));
  }
}

}  // namespace sennit::scenario
