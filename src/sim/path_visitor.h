#pragma once

#include <string>

#include "sim/field_visitor.h"

namespace sennit::sim {

/// Visits each number and flag under its path in the JSON, such as "jobs.0.flows.p99_s".
class PathVisitor : public FieldVisitor {
 protected:
  PathVisitor() = default;
  ~PathVisitor() = default;

 private:
  /// A group or a list that is being visited.
  struct Scope {
    std::string path;
    bool is_in_table = true;
    std::size_t max_in_table = std::numeric_limits<std::size_t>::max();
    std::size_t items = 0;
  };

  virtual void on_figure(std::string path, Number number, bool is_in_table) = 0;

  void on_number(std::string_view key, Number number) final {
    Scope figure = next(key);
    on_figure(std::move(figure.path), number, figure.is_in_table);
  }
  void on_group(std::string_view key) final { scopes_.push_back(next(key)); }
  void on_list(std::string_view key, std::size_t max_in_table) final {
    on_group(key);
    scopes_.back().max_in_table = max_in_table;
  }
  void on_end() final { scopes_.pop_back(); }

  /// The innermost scope's next field or item.
  Scope next(std::string_view key) {
    Scope& scope = scopes_.back();
    const std::size_t index = scope.items++;
    return {(scope.path.empty() ? "" : scope.path + '.') +
                (key.empty() ? std::to_string(index) : std::string(key)),
            scope.is_in_table && index < scope.max_in_table};
  }

  std::vector<Scope> scopes_{Scope{}};
};

}  // namespace sennit::sim
