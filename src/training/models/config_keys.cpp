#include "training/models/config_keys.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::training {
namespace {

bool is_null(const Value& value) {
  const auto* text = value.as<std::string>();
  const auto* items = value.as<Value::Array>();
  return (text != nullptr && (text->empty() || *text == "auto")) ||
         (items != nullptr && items->empty());
}

std::optional<double> number_of(const Value& value) {
  if (const auto* whole = value.as<std::int64_t>()) return static_cast<double>(*whole);
  if (const auto* number = value.as<double>()) return *number;
  return std::nullopt;
}

Value default_value(std::string_view text) {
  if (const std::optional<std::int64_t> whole = to_integer(text)) return {*whole};
  if (text == "true" || text == "false") return {text == "true"};
  return {std::string(text)};
}

}  // namespace

ConfigKeys::ConfigKeys(const Value& table, const Value& outer, const Family& family)
    : table_(table), outer_(outer), family_(family) {
  for (const std::string_view setting : split_words(family.defaults)) {
    const std::size_t equals = setting.find('=');
    defaults_.emplace(setting.substr(0, equals), default_value(setting.substr(equals + 1)));
  }
  const Value* layers = in_file("per_layer_config");
  if (layers == nullptr || is_null(*layers)) return;
  if (layers->as<Value::Table>() == nullptr) refuse("per_layer_config must be a table of layers");
  for (const auto& [layer, settings] : *layers->as<Value::Table>()) {
    if (!to_integer(layer)) refuse(fmt::format("per_layer_config.{} is no layer's number", layer));
    layer_tables_[*to_integer(layer)] = &settings;
  }
}

void ConfigKeys::select_layer(int layer) { layer_ = layer; }

const Value* ConfigKeys::in_file(std::string_view key) {
  if (const auto own = layer_tables_.find(layer_.value_or(-1)); own != layer_tables_.end()) {
    if (const Value* value = own->second->find(key)) return value;
  }
  if (const auto known = asked_.find(key); known != asked_.end()) return known->second;
  const Value* value = &table_;
  for (const std::string_view part : split(key, '.')) {
    if (value != nullptr) value = value->find(part);
  }
  // Other outer keys, such as hidden_size, may belong to another part of a multimodal model.
  if (value == nullptr && (key == "tie_word_embeddings" || key == "vocab_size")) {
    value = outer_.find(key);
  }
  asked_.emplace(key, value);
  return value;
}

ConfigKeys::Found ConfigKeys::look_up(Synonyms keys) {
  Found found{*keys.begin()};
  bool is_stated = false;
  for (const std::string_view key : keys) {
    const Value* value = in_file(key);
    is_stated = is_stated || value != nullptr;
    if (found.value == nullptr && value != nullptr && !is_null(*value)) found = {key, value};
  }
  if (is_stated) return found;
  for (const std::string_view key : keys) {
    const auto fallback = defaults_.find(key);
    if (fallback == defaults_.end()) continue;
    const auto* other = fallback->second.as<std::string>();
    return other != nullptr ? look_up({std::string_view(*other).substr(1)})
                            : Found{key, &fallback->second};
  }
  return found;
}

ConfigKeys::Found ConfigKeys::entry(Synonyms keys) {
  const Found found = look_up(keys);
  const auto* items = found.value != nullptr ? found.value->as<Value::Array>() : nullptr;
  if (items == nullptr) return found;
  if (!layer_) {
    const std::string first = items->front().brief();
    if (std::ranges::any_of(*items, [&](const Value& item) { return item.brief() != first; })) {
      refuse(
          fmt::format("{} lists several values; only one for all layers is simulated", found.key));
    }
  } else if (*layer_ >= std::ssize(*items)) {
    refuse(fmt::format("{} lists {}, and the model has more; give each an entry", found.key,
                       format_count(std::ssize(*items), "layer")));
  }
  const Value& item = (*items)[layer_.value_or(0)];
  return {found.key, is_null(item) ? nullptr : &item};
}

int ConfigKeys::checked_count(const Found& found, int min, int max) const {
  const std::optional<double> number = number_of(*found.value);
  if (!number || *number < min || *number > max || *number != std::floor(*number)) {
    refuse(fmt::format("{} = {} must be a whole number from {} to {}{}", found.key,
                       found.value->brief(), min, max,
                       found.value->as<std::string>() != nullptr ? ", without quotes" : ""));
  }
  return static_cast<int>(*number);
}

int ConfigKeys::count(Synonyms keys, std::optional<int> fallback, int min, int max) {
  const Found found = entry(keys);
  if (found.value != nullptr) return checked_count(found, min, max);
  if (fallback) return *fallback;
  refuse(fmt::format("has no {}; add it, or give the model's dimensions as a table", found.key));
}

double ConfigKeys::number(Synonyms keys, std::optional<double> fallback) {
  const auto [key, value] = entry(keys);
  if (value == nullptr) return fallback ? *fallback : count(keys);
  const std::optional<double> number = number_of(*value);
  if (!number || *number <= 0) {
    refuse(fmt::format("{} = {} must be a number above 0", key, value->brief()));
  }
  return *number;
}

bool ConfigKeys::flag(Synonyms keys, bool fallback) {
  const auto [key, value] = entry(keys);
  if (value == nullptr) return fallback;
  if (value->as<bool>() == nullptr) {
    refuse(fmt::format("{} = {} must be true or false", key, value->brief()));
  }
  return *value->as<bool>();
}

std::string ConfigKeys::word(Synonyms keys) {
  const Value* value = entry(keys).value;
  if (value == nullptr) return {};
  const auto* text = value->as<std::string>();
  return text != nullptr ? lower_case(trim(*text)) : value->brief();
}

std::optional<std::vector<bool>> ConfigKeys::layer_set(Synonyms keys, int layers, int first) {
  const auto [key, value] = look_up(keys);
  if (value == nullptr) return std::nullopt;
  std::vector<bool> is_listed(layers);
  // A file that was cut down to fewer layers may still list the others.
  const auto add = [&, name = key](const Value& item) {
    const int layer = checked_count({name, &item}, first, kMaxDimension) - first;
    if (layer < layers) is_listed[layer] = true;
  };
  if (const auto* items = value->as<Value::Array>()) {
    std::ranges::for_each(*items, add);
  } else if (const auto* text = value->as<std::string>()) {
    for (const std::string_view item : split(*text, ',')) add(default_value(trim(item)));
  } else {
    refuse(fmt::format("{} = {} must be a list of layers", key, value->brief()));
  }
  return is_listed;
}

int ConfigKeys::length(Synonyms keys) {
  const Value* value = look_up(keys).value;
  if (value == nullptr) return 0;
  if (const auto* items = value->as<Value::Array>()) return static_cast<int>(items->size());
  const auto* text = value->as<std::string>();
  return text != nullptr ? static_cast<int>(trim(*text).size()) : 0;
}

bool ConfigKeys::has_list(Synonyms keys) {
  const Value* value = look_up(keys).value;
  return value != nullptr && value->as<Value::Array>() != nullptr;
}

std::optional<ConfigKeys> ConfigKeys::table(std::string_view key) {
  const Value* value = entry({key}).value;
  if (value == nullptr) return std::nullopt;
  return ConfigKeys(*value, outer_, family_);
}

std::vector<const Value::Member*> ConfigKeys::unread() const {
  std::vector<const Value::Member*> members;
  for (const Value::Member& member : *table_.as<Value::Table>()) {
    if (!asked_.contains(member.key) && !is_null(member.value)) members.push_back(&member);
  }
  return members;
}

void ConfigKeys::refuse(std::string_view problem) const {
  throw InputError(outer_.location(), problem);
}

}  // namespace sennit::training
