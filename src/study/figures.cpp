#include "study/figures.h"

#include <cmath>
#include <utility>

#include "sim/path_visitor.h"

namespace sennit::study {
namespace {

class FigureVisitor final : public sim::PathVisitor {
 public:
  std::vector<Figure> take() { return std::move(figures_); }

 private:
  void on_figure(std::string path, Number number, bool is_in_table) override {
    if (!is_in_table) return;
    const auto value_of = []<class T>(T held) -> std::optional<double> {
      if constexpr (std::is_arithmetic_v<T>) {
        if (const auto value = static_cast<double>(held); std::isfinite(value)) return value;
      }
      return std::nullopt;
    };
    const std::optional<double> value = std::visit(value_of, number);
    figures_.push_back({std::move(path), value, value && is_estimate()});
  }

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
