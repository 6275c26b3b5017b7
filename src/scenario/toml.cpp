#include "scenario/toml.h"

#include <algorithm>
#include <sstream>

#include <fmt/core.h>
#include <toml++/toml.h>

#include "core/strings.h"

namespace sennit::scenario {
namespace {

/// From the quote that opens a string to just past its end.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const std::string triple(3, quote);
  const std::string_view close =
      std::string_view(triple).substr(0, text.substr(at).starts_with(triple) ? 3 : 1);
  for (at += close.size(); at < text.size(); ++at) {
    if (text[at] == '\\' && quote == '"') {
      ++at;
    } else if (text.substr(at).starts_with(close)) {
      // A long string may end in quotes of its own.
      return close.size() == 1 ? at + 1 : text.find_first_not_of(quote, at);
    }
  }
  return text.size();
}

/// toml++ limits how deeply values nest but not keys, and overflows the stack on a long one.
void refuse_long_keys(std::string_view text, const std::string& name) {
  int parts = 1;
  for (std::size_t at = 0; at < text.size();) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'' || letter == '#') {
      at = letter == '#' ? text.find('\n', at) : end_of_string(text, at);
      continue;
    }
    if (letter == '\n' || letter == '=' || letter == ',') parts = 1;
    if (letter == '.' && ++parts > kMaxPartsOfKey) {
      const auto line = static_cast<int>(std::ranges::count(text.substr(0, at), '\n')) + 1;
      throw InputError({name, line},
                       fmt::format("a key may have at most {} parts", kMaxPartsOfKey));
    }
    ++at;
  }
}

Value convert(const toml::node& node, const std::shared_ptr<const Value::Source>& source,
              bool has_lines) {
  Value value{.source = source};
  if (has_lines) {
    value.line = static_cast<int>(node.source().begin.line);
    value.column = static_cast<int>(node.source().begin.column);
  }
  if (const toml::table* table = node.as_table()) {
    auto& members = std::get<Value::Table>(value.data);
    for (const auto& [key, member] : *table) {
      members.push_back({std::string(key.str()), convert(member, source, has_lines)});
    }
    members.sort([](const Value::Member& one, const Value::Member& other) {
      return one.value.line < other.value.line;
    });
  } else if (const toml::array* array = node.as_array()) {
    auto& items = value.data.emplace<Value::Array>();
    for (const toml::node& item : *array) items.push_back(convert(item, source, has_lines));
  } else if (node.is_boolean()) {
    value.data = node.as_boolean()->get();
  } else if (node.is_integer()) {
    value.data = node.as_integer()->get();
  } else if (node.is_floating_point()) {
    value.data = node.as_floating_point()->get();
  } else if (node.is_string()) {
    value.data = node.as_string()->get();
  } else {
    // No setting is a date, so one can only be a name that looks like it.
    std::ostringstream text;
    text << toml::node_view<const toml::node>(node);
    value.data = text.str();
  }
  return value;
}

/// The commonest slip is a quantity without its quotes.
std::string hint_for(std::string_view text, std::size_t line_number) {
  const std::vector<std::string_view> lines = split(text, '\n');
  if (line_number == 0 || line_number > lines.size()) return {};
  const std::string_view line = lines[line_number - 1];
  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos) return {};
  const std::string_view value = trim(split(line.substr(equals + 1), '#').front());
  if (value.empty() || value.find_first_of("\"'[{") != std::string_view::npos || to_number(value)) {
    return {};
  }
  return fmt::format("; if this is text or has a unit, quote it: {} = \"{}\"",
                     trim(line.substr(0, equals)), value);
}

}  // namespace

Value parse_toml(std::string_view text, const std::shared_ptr<const Value::Source>& source) {
  refuse_long_keys(text, source->name);
  try {
    return convert(toml::parse(text), source, true);
  } catch (const toml::parse_error& error) {
    const auto [line, column] = error.source().begin;
    throw InputError({source->name, static_cast<int>(line), static_cast<int>(column)},
                     fmt::format("{}{}", error.description(), hint_for(text, line)));
  }
}

Value parse_toml_value(std::string_view text, const std::shared_ptr<const Value::Source>& source) {
  const bool is_compound = text.starts_with('[') || text.starts_with('{');
  // One line of plain text holds no key, and may hold any number of dots.
  if (is_compound || text.find('\n') != text.npos) refuse_long_keys(text, source->name);
  try {
    const toml::table table = toml::parse(fmt::format("value = {}", text));
    if (table.size() == 1) return convert(*table.get("value"), source, false);
  } catch (const toml::parse_error& error) {
    if (is_compound) {
      throw InputError({source->name}, fmt::format("{}; inside a list or table, text needs quotes",
                                                   error.description()));
    }
  }
  return {std::string(text), source};
}

}  // namespace sennit::scenario
