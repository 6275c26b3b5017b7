#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "scenario/job_readers.h"
#include "scenario/key_description.h"
#include "scenario/keys.h"
#include "scenario/scenario.h"
#include "scenario/schema.h"

namespace sennit::scenario {
namespace {

class SchemaWriter {
 public:
  using Schema = nlohmann::ordered_json;

  explicit SchemaWriter(const Registry& registry) : registry_(registry) {}

  /// Components may each have their own key of one name, and a value need suit only one of them.
  [[nodiscard]] Schema of_table(Keys keys) const {
    Schema properties = Schema::object();
    for (const OfferedKey& offered : offered_keys(keys, registry_)) {
      Schema& alternatives = properties[std::string(offered.key->name)];
      Schema schema = of_key(*offered.key);
      if (std::ranges::count(alternatives, schema) == 0) alternatives.push_back(std::move(schema));
    }
    for (Schema& alternatives : properties) alternatives = any_of(alternatives);
    Schema table{{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
    for (const Key& key : keys) {
      const auto* chooser = std::get_if<Key::Component>(&key.type);
      if (chooser != nullptr && chooser->kind == JobType::kKind)
        table["allOf"] = keys_by_job(key, keys);
    }
    return table;
  }

 private:
  /// A job refuses the keys of other kinds, where [transport] only warns of them.
  [[nodiscard]] Schema keys_by_job(const Key& chooser, Keys shared) const {
    Schema cases;
    for (const JobType* job : registry_.all<JobType>()) {
      std::vector<std::string_view> names = names_of(shared, &Key::name);
      for (const OfferedKey& offered : offered_keys(job->keys, registry_))
        names.push_back(offered.key->name);
      Schema& one = cases.emplace_back();
      one["if"]["properties"][std::string(chooser.name)]["const"] = job->name;
      one["if"]["required"].push_back(chooser.name);
      one["then"]["propertyNames"]["enum"] = names;
    }
    return cases;
  }

  static Schema any_of(const Schema& alternatives) {
    return alternatives.size() == 1 ? alternatives[0] : Schema{{"anyOf", alternatives}};
  }

  static Schema of_scalar(const Value& value) {
    if (const auto* flag = value.as<bool>()) return *flag;
    if (const auto* whole = value.as<std::int64_t>()) return *whole;
    if (const auto* number = value.as<double>()) return *number;
    return *value.as<std::string>();
  }

  [[nodiscard]] Schema of_one_value(const Key& key, const KeyDescription& type) const {
    using enum KeyDescription::Form;
    switch (type.form) {
      case kFlag:
        return {{"type", "boolean"}};
      case kInteger:
      case kNumber:
        return {{"type", type.noun},
                {"minimum", of_scalar(*type.min)},
                {"maximum", of_scalar(*type.max)}};
      case kQuantity:
        return {{"type", "string"},
                {"pattern", R"(^\s*[+.0-9].*[^\s.0-9]\s*$)"},  // A number and its unit.
                {"x-quantity", type.noun},
                {"x-minimum", of_scalar(*type.min)},
                {"x-maximum", of_scalar(*type.max)}};
      case kText:
        if (std::holds_alternative<Key::File>(key.type)) return {{"type", "string"}};
        return {{"type", Schema::array({"string", "integer"})}};
      case kChoice:
        return {{"enum", type.choices}};
      case kTable:
        break;
    }
    return of_table(keys_of(std::get<Key::Table>(key.type)));
  }

  [[nodiscard]] Schema of_key(const Key& key) const {
    const KeyDescription type = describe(key, registry_);
    const Schema one = of_one_value(key, type);
    Schema forms = Schema::array();
    if (key.count != Key::Count::kList) forms.push_back(one);
    if (key.count != Key::Count::kOne) forms.push_back({{"type", "array"}, {"items", one}});
    if (!key.word.empty()) forms.push_back({{"const", key.word}});
    if (type.form == KeyDescription::Form::kQuantity &&
        type.min->as<std::string>()->starts_with('0')) {
      forms.push_back({{"const", 0}});  // Zero needs no unit.
    }
    if (key.takes_text) forms.push_back({{"type", "string"}});

    Schema schema = any_of(forms);
    schema["description"] = key.derived_default.empty()
                                ? std::string(key.help)
                                : fmt::format("{} Default: {}.", key.help, key.derived_default);
    if (type.fallback && key.derived_default.empty()) schema["default"] = of_scalar(*type.fallback);
    schema["x-engines"] = name(key.engines);
    return schema;
  }

  const Registry& registry_;
};

}  // namespace

std::string json_schema(const Registry& registry) {
  SchemaWriter::Schema schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
                              {"title", "A Sennit scenario"}};
  schema.update(SchemaWriter(registry).of_table(scenario_keys()));
  return schema.dump(2) + '\n';
}

}  // namespace sennit::scenario
