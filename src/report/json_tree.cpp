#include "report/json_tree.h"

#include <utility>
#include <vector>

#include "core/version.h"
#include "report/json.h"

namespace sennit::report {
namespace {

/// Adds the fields that it visits to an object.
class JsonVisitor final : public sim::FieldVisitor {
 public:
  explicit JsonVisitor(Json& object) : open_{&object} {}

 private:
  void on_number(std::string_view key, Number number) override {
    const auto json_of = []<class T>(T held) {
      if constexpr (std::is_arithmetic_v<T>) return Json(held);
      return Json();
    };
    add(key, std::visit(json_of, number));
  }
  void on_text(std::string_view key, std::string_view text) override { add(key, text); }
  void on_null(std::string_view key) override { add(key, nullptr); }
  void on_group(std::string_view key) override { open_.push_back(&add(key, Json::object())); }
  void on_list(std::string_view key, std::size_t /*max_in_table*/) override {
    open_.push_back(&add(key, Json::array()));
  }
  void on_end() override { open_.pop_back(); }

  Json& add(std::string_view key, Json value) {
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent[std::string(key)] = std::move(value);
  }

  /// Only the last one grows, so the pointers stay valid.
  std::vector<Json*> open_;
};

Json stamp() { return {{"format", kFormat}, {"version", version()}}; }

}  // namespace

Json tree_of(const study::Bill& bill) {
  Json json = Json::object();
  JsonVisitor visitor(json);
  bill.describe(visitor);
  return json;
}

Json tree_of(const sim::Result& result, const Value& scenario) {
  Json json = stamp();
  JsonVisitor visitor(json);
  result.describe(visitor);
  json["scenario"] = tree_of(scenario);
  return json;
}

std::string compact(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string pretty(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string stamped(const Json& body) {
  Json json = stamp();
  json.update(body);
  return pretty(json);
}

}  // namespace sennit::report
