
#include <set>

#include <fmt/format.h>

#include "core/quantity.h"
#include "scenario/key_description.h"
#include "scenario/keys.h"
#include "scenario/scenario.h"
#include "scenario/schema.h"

namespace sennit::scenario {
namespace {

constexpr std::string_view kPreamble = R"(# Every key

`sennit schema --markdown` prints this page from the tables that the scenario reader uses, so change those
and not the page. `sennit schema` prints the same as JSON Schema, for editors.
[Scenarios and results](scenarios.md) explains the format.

A key with no default is required wherever it applies. Other settings may narrow a key's bounds. Stating a
key of the packet engine makes `engine = "auto"` choose packets, and the flow engine refuses it.
Unless a row says otherwise, a rate is from {} to {}, a time up to {}, and a size up
to {}.
)";

class ReferenceWriter {
 public:
  explicit ReferenceWriter(const Registry& registry)
      : registry_(registry),
        page_(fmt::format(kPreamble, exact_bandwidth(kMinRate), exact_bandwidth(kMaxRate),
                          exact_duration(Key::Time{}.max), exact_bytes(Key::Size{}.max))) {}

  std::string write() && {
    std::vector<Key> plain;
    std::vector<Key> tables;
    for (const Key& key : scenario_keys()) {
      (std::holds_alternative<Key::Table>(key.type) ? tables : plain).push_back(key);
    }
    page_ += "\n## The top level\n";
    add_table(plain);
    for (const Key& table : tables) add_section(table);
    return std::move(page_);
  }

 private:
  void add_section(const Key& table) {
    const std::string heading = table.count == Key::Count::kList ? fmt::format("[[{}]]", table.name)
                                                                 : fmt::format("[{}]", table.name);
    page_ += fmt::format("\n## `{}`\n\n{}\n", heading, table.help);
    const Keys keys = keys_of(std::get<Key::Table>(table.type));
    add_table(keys);
    std::set<std::string_view> kinds;
    for (const OfferedKey& offered : offered_keys(keys, registry_)) {
      const auto* chooser = std::get_if<Key::Component>(&offered.key->type);
      if (chooser == nullptr || !kinds.insert(chooser->kind).second) continue;
      for (const Registry::Entry& entry : registry_.entries()) {
        if (entry.kind == chooser->kind) add_component(offered.key->name, entry);
      }
    }
  }

  void add_component(std::string_view chosen_by, const Registry::Entry& entry) {
    page_ += fmt::format("\n### `{} = \"{}\"`\n\n{}\n", chosen_by, entry.name, entry.help);
    if (!entry.keys.empty()) add_table(entry.keys);
  }

  void add_table(Keys keys) {
    page_ += "\n| Key | Takes | Default | Engines | Meaning |\n|---|---|---|---|---|\n";
    add_rows(keys, "", Key::Engines::kBoth);
  }

  /// A nested table's keys follow it with dotted names, the first time that it appears.
  void add_rows(Keys keys, const std::string& prefix, Key::Engines outer) {
    for (const Key& key : keys) {
      const KeyDescription type = describe(key, registry_);
      const auto* table = std::get_if<Key::Table>(&key.type);
      const bool is_repeat = table != nullptr && !shown_.insert(table->first).second;
      const Key::Engines engines = outer == Key::Engines::kBoth ? key.engines : outer;
      page_ += fmt::format("| `{}{}` | {} | {} | {} | {}{} |\n", prefix, key.name, takes(key, type),
                           default_of(key, type), name(engines), key.help,
                           is_repeat ? " Its keys are as above." : "");
      if (table == nullptr || is_repeat) continue;
      add_rows(keys_of(*table), fmt::format("{}{}.", prefix, key.name), engines);
    }
  }

  static std::string plainly(const Value& value) {
    if (const auto* text = value.as<std::string>()) return *text;
    if (const auto* number = value.as<double>()) return fmt::format("{:.12g}", *number);
    return value.brief();
  }

  /// Leaves out the bounds that the preamble gives for every quantity.
  static std::string bounds_of(const KeyDescription& type) {
    const std::string min = plainly(*type.min);
    const std::string max = plainly(*type.max);
    if (type.noun == "rate") return "";
    if (max != exact_duration(Key::Time{}.max) && max != exact_bytes(Key::Size{}.max)) {
      return fmt::format(", {} to {}", min, max);
    }
    return min.starts_with('0') ? "" : " from " + min;
  }

  static std::string takes(const Key& key, const KeyDescription& type) {
    std::string text(type.noun);
    if (!type.choices.empty()) text = fmt::format("`{}`", fmt::join(type.choices, "`, `"));
    if (type.min) text += bounds_of(type);
    if (key.count == Key::Count::kList) text = "list of " + text;
    if (key.count == Key::Count::kOneOrList) text += ", or a list";
    if (!key.word.empty()) text += fmt::format(", or `{}`", key.word);
    if (key.takes_text) text += ", or text";
    return text;
  }

  static std::string default_of(const Key& key, const KeyDescription& type) {
    if (!key.derived_default.empty() || !type.fallback) return std::string(key.derived_default);
    return fmt::format("`{}`", plainly(*type.fallback));
  }

  const Registry& registry_;
  std::string page_;
  std::set<const Key*> shown_;
};

}  // namespace

std::string markdown_reference(const Registry& registry) {
  return ReferenceWriter(registry).write();
}

}  // namespace sennit::scenario
