#include "scenario/json.h"

#include <set>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/strings.h"

namespace sennit::scenario {
namespace {

constexpr int kDeepestJson = 64;

enum class Repeats : std::uint8_t { kLastWins, kRefused };

/// A pass that keeps no values.
void check_shape(const TextFile& file, Repeats repeats) {
  using Event = nlohmann::json::parse_event_t;
  std::vector<std::set<std::string>> keys(kDeepestJson + 2);  // By depth.
  const auto discard = [&](int depth, Event event, const nlohmann::json& parsed) {
    if (depth > kDeepestJson) {
      throw InputError({file.name()},
                       fmt::format("is nested too deeply; the limit is {} levels", kDeepestJson));
    }
    if (event == Event::object_start) keys[depth + 1].clear();
    if (event == Event::key && repeats == Repeats::kRefused &&
        !keys[depth].insert(parsed.get<std::string>()).second) {
      throw InputError({file.name()}, fmt::format("gives {} twice; keep one", parsed.dump()));
    }
    return false;
  };
  std::ignore = nlohmann::json::parse(file.text(), discard, true, true);
}

nlohmann::json checked_json(const TextFile& file, Repeats repeats) {
  try {
    check_shape(file, repeats);
    return nlohmann::json::parse(file.text(), nullptr, true, true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    throw InputError({file.name()}, "must be JSON, but has a " +
                                        std::string(message.substr(message.find("] ") + 2)));
  }
}

void refuse_nulls(const TextFile& file, const nlohmann::json& json, const std::string& prefix) {
  for (const auto& [key, member] : json.items()) {
    if (member.is_null()) {
      throw InputError({file.name()},
                       fmt::format("{}{} is null; give it a value, or leave it out", prefix, key));
    }
    if (member.is_structured()) refuse_nulls(file, member, prefix + key + '.');
  }
}

Value value_of(const nlohmann::json& json, const std::shared_ptr<const Value::Source>& source) {
  Value value{.source = source};
  if (json.is_object()) {
    for (const auto& [key, member] : json.items()) {
      value.as<Value::Table>()->push_back({key, value_of(member, source)});
    }
  } else if (json.is_array()) {
    auto& items = value.data.emplace<Value::Array>();
    for (const nlohmann::json& item : json) items.push_back(value_of(item, source));
  } else if (json.is_boolean()) {
    value.data = json.get<bool>();
  } else if (json.is_number_integer()) {
    value.data = json.get<std::int64_t>();
  } else if (json.is_number()) {
    value.data = json.get<double>();
  } else {
    value.data = json.is_string() ? json.get<std::string>() : "";
  }
  return value;
}

}  // namespace

Value parse_json(const TextFile& file) {
  return value_of(checked_json(file, Repeats::kLastWins),
                  std::make_shared<Value::Source>(Value::Source{file.name()}));
}

bool opens_like_json(const TextFile& file) {
  const std::string_view text = trim(file.text());
  return text.starts_with('{') || text.starts_with("//") || text.starts_with("/*");
}

Value parse_json_scenario(const TextFile& file, const std::filesystem::path& folder) {
  const nlohmann::json whole = checked_json(file, Repeats::kRefused);
  const bool is_result = whole.contains("digest") && whole.contains("scenario");
  const nlohmann::json& scenario = is_result ? whole["scenario"] : whole;
  if (!scenario.is_object()) {
    throw InputError({file.name()}, "holds no scenario, which in JSON is an object");
  }
  refuse_nulls(file, scenario, "");
  Value::Source source{file.name(), {folder}};
  if (is_result) source.folders = {".", folder};  // Its paths lead from wherever it was run.
  return value_of(scenario, std::make_shared<Value::Source>(std::move(source)));
}

nlohmann::ordered_json tree_of(const Value& value) {
  using Json = nlohmann::ordered_json;
  if (const auto* table = value.as<Value::Table>()) {
    Json object = Json::object();
    for (const auto& [key, member] : *table) object[key] = tree_of(member);
    return object;
  }
  if (const auto* items = value.as<Value::Array>()) {
    Json array = Json::array();
    for (const Value& item : *items) array.push_back(tree_of(item));
    return array;
  }
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* whole = value.as<std::int64_t>()) return *whole;
  if (const auto* number = value.as<double>()) return *number;
  return *value.as<std::string>();
}

std::string print_json(const Value& value) {
  // With an indent of 0 each member and item has its own line, and no string holds a line break.
  std::string line;
  for (const char letter :
       tree_of(value).dump(0, ' ', true, nlohmann::json::error_handler_t::replace)) {
    if (letter != '\n') {
      line += letter;
    } else if (line.ends_with(',')) {
      line += ' ';
    }
  }
  return line;
}

}  // namespace sennit::scenario
