#include "scenario/json.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace sennit::scenario {
namespace {

constexpr int kDeepestJson = 64;

/// A pass that keeps nothing.
void refuse_deep_nesting(const TextFile& file) {
  const auto discard = [&](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth <= kDeepestJson) return false;
    throw InputError({file.name()},
                     fmt::format("is nested too deeply; the limit is {} levels", kDeepestJson));
  };
  std::ignore = nlohmann::json::parse(file.text(), discard, true, true);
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
  return parse_json_from(file, std::make_shared<Value::Source>(Value::Source{file.name()}));
}

Value parse_json_from(const TextFile& file, const std::shared_ptr<const Value::Source>& source) {
  try {
    refuse_deep_nesting(file);
    return value_of(nlohmann::json::parse(file.text(), nullptr, true, true), source);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    throw InputError({file.name()}, "must be JSON, but has a " +
                                        std::string(message.substr(message.find("] ") + 2)));
  }
}

std::string print_json(const Value& value) {
  const auto print = []<class T>(const T& held) {
    std::string text;
    if constexpr (std::is_same_v<T, Value::Table>) {
      for (const auto& [key, member] : held) {
        text += (text.empty() ? "" : ", ") + print_json({key}) + ": " + print_json(member);
      }
      return '{' + text + '}';
    } else if constexpr (std::is_same_v<T, Value::Array>) {
      for (const Value& item : held) text += (text.empty() ? "" : ", ") + print_json(item);
      return '[' + text + ']';
    } else {
      return nlohmann::json(held).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
    }
  };
  return std::visit(print, value.data);
}

}  // namespace sennit::scenario
