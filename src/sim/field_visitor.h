#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "sennit/units.hpp"

namespace sennit::sim {

/// How an engine came by a kind of figure.
enum class Basis : std::uint8_t { kSimulated, kEstimated, kNotModelled };

/// The kinds of figure that not every engine simulates.
struct Coverage {
  Basis queues = Basis::kSimulated;  // Their lengths, and the marks, trims and pauses they cause.
  Basis losses = Basis::kSimulated;  // What is dropped and resent, and for how long.
  Basis flow_times = Basis::kSimulated;
  Basis link_loads = Basis::kSimulated;
};

/// Walks the fields of a result. Each struct of the result names its fields once, in describe(),
/// and the JSON, a sweep's columns, the list of estimates and the digest are visitors of that
/// description.
class FieldVisitor {
 public:
  FieldVisitor(const FieldVisitor&) = delete;
  FieldVisitor& operator=(const FieldVisitor&) = delete;

  /// Applies to the fields that follow.
  void set_coverage(const Coverage& coverage) { coverage_ = coverage; }

  /// The numbers that `fields` names are marked if they are estimated, and null if not modelled.
  template <std::invocable Fields>
  void with(Basis basis, const Fields& fields) {
    const Basis outer = std::exchange(basis_, basis);
    fields();
    basis_ = outer;
  }

  /// The same, for figures of one kind. With no kind, they are simulated.
  template <std::invocable Fields>
  void with(Basis Coverage::*kind, const Fields& fields) {
    with(kind == nullptr ? Basis::kSimulated : coverage_.*kind, fields);
  }

  /// `value` is a number, a flag, a Duration, text, an enum that has a name(), or a group of
  /// fields: a struct with describe(), or a function that names them. An empty optional is null.
  template <class T>
  void field(std::string_view key, const T& value) {
    if constexpr (std::is_same_v<T, Duration>) {
      number(key, to_seconds(value));
    } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, double>) {
      number(key, value);
    } else if constexpr (std::is_integral_v<T>) {
      number(key, static_cast<std::int64_t>(value));
    } else if constexpr (std::is_enum_v<T>) {
      on_text(key, name(value));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      on_text(key, value);
    } else {
      on_group(key);
      if constexpr (std::invocable<T>) {
        value();
      } else {
        value.describe(*this);
      }
      on_end();
    }
  }

  template <class T>
  void field(std::string_view key, const std::optional<T>& value) {
    if (value) {
      field(key, *value);
    } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, Duration>) {
      on_number(key, std::monostate());
    } else {
      on_null(key);
    }
  }

  /// A field that is also part of the digest. The order of these calls is the order of hashing, so
  /// adding, removing or moving one changes every digest that users have stored.
  template <class T>
  requires std::is_integral_v<T> || std::is_enum_v<T> || std::is_same_v<T, Duration>
  void hashed_field(std::string_view key, T value) {
    field(key, value);
    if constexpr (std::is_same_v<T, Duration>) {
      on_hashed(static_cast<std::uint64_t>(value.count()));
    } else {
      on_hashed(static_cast<std::uint64_t>(value));
    }
  }

  /// Only the first `max_in_table` items get columns in a sweep's table.
  template <class T>
  void list(std::string_view key, const std::vector<T>& items,
            std::size_t max_in_table = std::numeric_limits<std::size_t>::max()) {
    on_list(key, max_in_table);
    for (const T& item : items) field({}, item);
    on_end();
  }

 protected:
  /// The monostate is a number that never happened.
  using Number = std::variant<std::monostate, bool, std::int64_t, double>;

  FieldVisitor() = default;
  ~FieldVisitor() = default;

  /// Whether the number being visited is an estimate.
  [[nodiscard]] bool is_estimate() const { return basis_ == Basis::kEstimated; }

 private:
  void number(std::string_view key, Number value) {
    on_number(key, basis_ == Basis::kNotModelled ? Number() : value);
  }

  // The key is empty for an item of a list.
  virtual void on_number(std::string_view /*key*/, Number /*number*/) {}
  virtual void on_text(std::string_view /*key*/, std::string_view /*text*/) {}
  /// An absent text or group.
  virtual void on_null(std::string_view /*key*/) {}
  virtual void on_group(std::string_view /*key*/) {}
  virtual void on_list(std::string_view /*key*/, std::size_t /*max_in_table*/) {}
  /// Closes the innermost group or list.
  virtual void on_end() {}
  virtual void on_hashed(std::uint64_t /*bits*/) {}

  Coverage coverage_;
  Basis basis_ = Basis::kSimulated;
};

/// Visits a field that is null unless `is_known`.
template <class T>
std::optional<T> only_if(bool is_known, T value) {
  return is_known ? std::optional<T>(std::move(value)) : std::nullopt;
}

}  // namespace sennit::sim
