#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "sennit/units.hpp"

namespace sennit {

struct Key;

/// A component's table of keys. It drives the reader, the manual's reference and `sennit schema`.
using Keys = std::span<const Key>;

/// One key of a scenario. With neither a `fallback` nor by_default(), it is required.
struct Key {
  struct Flag {
    std::optional<bool> fallback{};
  };
  struct Integer {
    std::int64_t min = 0;
    std::int64_t max = std::numeric_limits<int>::max();
    std::optional<std::int64_t> fallback{};
  };
  struct Number {
    double min = 0;
    double max = std::numeric_limits<double>::max();
    std::optional<double> fallback{};
  };
  struct Size {
    Bytes min = 0;
    Bytes max = 1024 * 1024_GiB;
    std::optional<Bytes> fallback{};
  };
  struct Rate {
    std::optional<Bandwidth> fallback{};
  };
  struct Time {
    Duration min{};
    std::optional<Duration> fallback{};
    Duration max = 100h;
  };
  /// In metres.
  struct Length {
    double max = 0;
    std::optional<double> fallback{};
  };
  struct Text {
    std::optional<std::string_view> fallback{};
  };
  struct Choice {
    std::span<const std::string_view> names;
    std::optional<std::string_view> fallback{};
  };
  /// The name of a registered component of some kind, whose own keys then join this table.
  struct Component {
    std::string_view kind;
    std::optional<std::string_view> fallback{};
    std::span<const std::string_view> other_names{};  // That the reader itself understands.
  };
  struct File {};
  struct Table {
    const Key* first = nullptr;
    std::size_t count = 0;
  };

  using Type = std::variant<Flag, Integer, Number, Size, Rate, Time, Length, Text, Choice,
                            Component, File, Table>;

  enum class Engines : std::uint8_t {
    kBoth,
    /// Stating it makes `engine = "auto"` choose packets, and the flow engine refuses it.
    kPacket,
    /// As kPacket, for a flag that asks nothing while it is off.
    kPacketIfOn,
    /// It describes what only the flow engine runs.
    kFlow,
  };

  enum class Count : std::uint8_t { kOne, kOneOrList, kList };

  std::string_view name;
  Type type;
  std::string_view help;  // One or two full sentences.
  Engines engines = Engines::kBoth;
  Count count = Count::kOne;
  std::string_view derived_default{};
  std::string_view word{};
  bool takes_text = false;

 private:
  // Clang needs this defined before its callers, to use it in a constant expression.
  template <class T>
  [[nodiscard]] constexpr Key with(T Key::*member, T value) const {
    Key key = *this;
    key.*member = value;
    return key;
  }

 public:
  /// A default that depends on other settings, or "none", in words. The reader supplies the value.
  [[nodiscard]] constexpr Key by_default(std::string_view words) const {
    return with(&Key::derived_default, words);
  }
  [[nodiscard]] constexpr Key only(Engines honouring) const {
    return with(&Key::engines, honouring);
  }
  [[nodiscard]] constexpr Key packets_only() const { return only(Engines::kPacket); }
  [[nodiscard]] constexpr Key list() const { return with(&Key::count, Count::kList); }
  [[nodiscard]] constexpr Key or_list() const { return with(&Key::count, Count::kOneOrList); }
  /// A word, such as "auto", that may stand in place of a value.
  [[nodiscard]] constexpr Key or_word(std::string_view other) const {
    return with(&Key::word, other);
  }
  /// Any text may stand in place of a value: the name of a preset, or of a file.
  [[nodiscard]] constexpr Key or_text() const { return with(&Key::takes_text, true); }
};

constexpr Key::Table table_of(Keys keys) { return {keys.data(), keys.size()}; }
constexpr Keys keys_of(const Key::Table& table) { return {table.first, table.count}; }

/// What a key's row cannot state, because it depends on other settings. Bounds only narrow.
template <class T>
struct Derived {
  std::optional<T> min{};
  std::optional<T> max{};
  std::optional<T> fallback{};
};

/// One table of a scenario, as a component reads it. Each call checks the value against the key's
/// row and throws an error with its file and line, or gives the default if the key is missing.
class Settings {
 public:
  virtual ~Settings() = default;

  [[nodiscard]] virtual bool has(std::string_view key) const = 0;
  /// Whether the key holds its `word`. A missing key does if `if_missing`.
  virtual bool says_word(std::string_view key, bool if_missing) = 0;

  virtual bool flag(std::string_view key, std::optional<bool> fallback = {}) = 0;
  virtual int integer(std::string_view key, Derived<int> derived = {}) = 0;
  virtual double number(std::string_view key, Derived<double> derived = {}) = 0;
  virtual Bytes size(std::string_view key, Derived<Bytes> derived = {}) = 0;
  virtual Bandwidth rate(std::string_view key, std::optional<Bandwidth> fallback = {}) = 0;
  virtual Duration duration(std::string_view key, Derived<Duration> derived = {}) = 0;
  virtual std::string text(std::string_view key, std::optional<std::string> fallback = {}) = 0;
  /// The index among the row's names, whatever the letter case.
  virtual std::size_t choice(std::string_view key,
                             std::optional<std::string_view> fallback = {}) = 0;

  /// A nested table, which lives as long as this one. A missing table is an empty one.
  virtual Settings& table(std::string_view key) = 0;

  /// `problem` continues a sentence that begins with the key and its value.
  [[noreturn]] virtual void refuse(std::string_view key, std::string_view problem) const = 0;
  virtual void warn(std::string_view key, std::string_view problem) = 0;
};

}  // namespace sennit
