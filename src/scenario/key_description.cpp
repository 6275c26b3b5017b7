#include "scenario/key_description.h"

#include "core/quantity.h"
#include "scenario/keys.h"

namespace sennit::scenario {
namespace {

class TypeDescriber {
 public:
  explicit TypeDescriber(const Registry& registry) : registry_(registry) {}

  KeyDescription operator()(const Key::Flag& type) const {
    return {Form::kFlag, "flag", {}, {}, written(type.fallback, std::identity{})};
  }
  KeyDescription operator()(const Key::Integer& type) const {
    return bounded(Form::kInteger, "integer", type, std::identity{});
  }
  KeyDescription operator()(const Key::Number& type) const {
    return bounded(Form::kNumber, "number", type, std::identity{});
  }
  KeyDescription operator()(const Key::Size& type) const {
    return bounded(Form::kQuantity, "size", type, exact_bytes);
  }
  KeyDescription operator()(const Key::Time& type) const {
    return bounded(Form::kQuantity, "time", type, exact_duration);
  }
  KeyDescription operator()(const Key::Rate& type) const {
    return {Form::kQuantity, "rate", Value{exact_bandwidth(kMinRate)},
            Value{exact_bandwidth(kMaxRate)}, written(type.fallback, exact_bandwidth)};
  }
  KeyDescription operator()(const Key::Length& type) const {
    return {Form::kQuantity, "length", Value{exact_metres(0)}, Value{exact_metres(type.max)},
            written(type.fallback, exact_metres)};
  }
  KeyDescription operator()(const Key::Text& type) const {
    return {Form::kText, "text", {}, {}, written(type.fallback, as_string)};
  }
  KeyDescription operator()(const Key::File& /*type*/) const { return {Form::kText, "file"}; }
  KeyDescription operator()(const Key::Table& /*type*/) const { return {Form::kTable, "table"}; }
  KeyDescription operator()(const Key::Choice& type) const {
    return {.form = Form::kChoice,
            .fallback = written(type.fallback, as_string),
            .choices = {type.names.begin(), type.names.end()}};
  }
  KeyDescription operator()(const Key::Component& type) const {
    std::vector<std::string_view> names = component_names(type.kind, registry_);
    names.insert(names.end(), type.other_names.begin(), type.other_names.end());
    return {.form = Form::kChoice, .fallback = written(type.fallback, as_string), .choices = names};
  }

 private:
  using Form = KeyDescription::Form;

  static std::string as_string(std::string_view text) { return std::string(text); }

  template <class T, class Print>
  static std::optional<Value> written(const std::optional<T>& value, Print print) {
    return value ? std::optional(Value{print(*value)}) : std::nullopt;
  }

  template <class Type, class Print>
  static KeyDescription bounded(Form form, std::string_view noun, const Type& type, Print print) {
    return {form, noun, Value{print(type.min)}, Value{print(type.max)},
            written(type.fallback, print)};
  }

  const Registry& registry_;
};

}  // namespace

KeyDescription describe(const Key& key, const Registry& registry) {
  return std::visit(TypeDescriber(registry), key.type);
}

std::string_view name(Key::Engines engines) {
  if (engines == Key::Engines::kBoth) return "both";
  return engines == Key::Engines::kFlow ? "flow" : "packet";
}

}  // namespace sennit::scenario
