#include "study/figures.h"

#include <cmath>
#include <limits>
#include <utility>

namespace sennit::study {
namespace {

class FigureVisitor final : public sim::FieldVisitor {
 public:
  std::vector<Figure> take() { return std::move(figures_); }

 private:
  /// A group or a list that is being visited.
  struct Scope {
    std::optional<std::string> prefix;  // Absent if its fields get no columns.
    std::size_t max_items = std::numeric_limits<std::size_t>::max();
    std::size_t items = 0;
  };

  void on_number(std::string_view key, Number number) override {
    std::optional<std::string> path = next_path(key);
    if (!path) return;
    const auto value_of = []<class T>(T held) -> std::optional<double> {
      if constexpr (std::is_arithmetic_v<T>) {
        if (const auto value = static_cast<double>(held); std::isfinite(value)) return value;
      }
      return std::nullopt;
    };
    figures_.push_back({std::move(*path), std::visit(value_of, number)});
  }

  void on_group(std::string_view key) override { open(key); }
  void on_list(std::string_view key, std::size_t max_in_table) override {
    open(key).max_items = max_in_table;
  }
  void on_end() override { scopes_.pop_back(); }

  Scope& open(std::string_view key) {
    std::optional<std::string> prefix = next_path(key);
    if (prefix) *prefix += '.';
    return scopes_.emplace_back(Scope{std::move(prefix)});
  }

  /// The column's name for the innermost scope's next field or item, if it gets a column.
  std::optional<std::string> next_path(std::string_view key) {
    Scope& scope = scopes_.back();
    const std::size_t index = scope.items++;
    if (!scope.prefix || index >= scope.max_items) return std::nullopt;
    return *scope.prefix + (key.empty() ? std::to_string(index) : std::string(key));
  }

  std::vector<Scope> scopes_{Scope{""}};
  std::vector<Figure> figures_;
};

}  // namespace

std::vector<Figure> figures_of(const sim::Result& result, const Bill& bill) {
  FigureVisitor visitor;
  result.describe(visitor);
  visitor.field("bill", [&] { bill.describe(visitor, /*rounded=*/true); });
  return visitor.take();
}

}  // namespace sennit::study
