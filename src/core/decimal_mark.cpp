#include "core/decimal_mark.h"

#include "core/strings.h"

namespace sennit {

std::string_view digits_before_unit(std::string_view quantity) {
  return trim(quantity.substr(0, quantity.find_first_not_of("0123456789.,' +-eE")));
}

std::optional<std::string> spell_plainly(std::string_view number, char decimal_mark) {
  const std::string_view whole = number.substr(0, number.find(decimal_mark));
  std::string plain(whole);
  if (const std::size_t first = whole.find_first_of(".,' "); first != whole.npos) {
    if (first > 3 || to_integer(whole.substr(0, first)).value_or(0) == 0) return std::nullopt;
    plain.resize(first);
    for (std::size_t at = first; at < whole.size(); at += 4) {
      const std::string_view group = whole.substr(at + 1, 3);
      if (whole[at] != whole[first] || group.size() < 3 || !to_integer(group)) return std::nullopt;
      plain += group;
    }
  }
  if (whole.size() < number.size()) plain.append(".").append(number.substr(whole.size() + 1));
  return to_number(plain) ? std::optional(std::move(plain)) : std::nullopt;
}

bool opens_with_number(std::string_view quantity) {
  const std::string_view digits = digits_before_unit(quantity);
  return to_number(digits) || spell_plainly(digits, '.') || spell_plainly(digits, ',');
}

std::optional<std::string> spell_if_unambiguous(std::string_view number) {
  const std::optional<std::string> with_point = spell_plainly(number, '.');
  const std::optional<std::string> with_comma = spell_plainly(number, ',');
  if (with_point && with_comma && with_point != with_comma) return std::nullopt;
  return with_point ? with_point : with_comma;
}

}  // namespace sennit
