#include "sim/analysis/estimates.h"

#include "sim/path_visitor.h"

namespace sennit::sim {
namespace {

class EstimateVisitor final : public PathVisitor {
 public:
  std::vector<std::string> take() { return std::move(paths_); }

 private:
  void on_figure(std::string path, Number number, bool /*is_in_table*/) override {
    if (is_estimate() && !std::holds_alternative<std::monostate>(number)) {
      paths_.push_back(std::move(path));
    }
  }

  std::vector<std::string> paths_;
};

}  // namespace

std::vector<std::string> estimates_of(const Result& result) {
  EstimateVisitor visitor;
  result.describe(visitor);
  return visitor.take();
}

}  // namespace sennit::sim
