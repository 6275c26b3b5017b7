#include "io/decimal_mark.h"

#include "core/error.h"
#include "core/strings.h"

namespace sennit {

std::optional<std::string> spell_plainly(std::string_view number, char decimal_mark) {
  const std::string_view group_marks = decimal_mark == '.' ? ", '" : ". '";
  const std::string_view whole = number.substr(0, number.find(decimal_mark));
  std::string plain(whole);
  if (const std::size_t first = whole.find_first_of(group_marks); first != whole.npos) {
    const std::vector<std::string_view> groups = split(whole, whole[first]);
    const std::int64_t leading = std::abs(to_integer(groups[0].substr(0, 5)).value_or(0));
    if (leading == 0 || leading > 999) return std::nullopt;
    plain = groups[0];
    for (std::size_t group = 1; group < groups.size(); ++group) {
      if (groups[group].size() != 3 || !to_integer(groups[group])) return std::nullopt;
      plain += groups[group];
    }
  }
  if (whole.size() < number.size()) plain.append(".").append(number.substr(whole.size() + 1));
  return to_number(plain) ? std::optional(std::move(plain)) : std::nullopt;
}

std::optional<char> decimal_mark_of(std::string_view number) {
  if (number.find_first_of(".,") == number.npos) return std::nullopt;
  const bool with_point = spell_plainly(number, '.').has_value();
  if (with_point == spell_plainly(number, ',').has_value()) return std::nullopt;
  return with_point ? '.' : ',';
}

std::optional<std::string> spell_if_unambiguous(std::string_view number) {
  const std::optional<std::string> with_point = spell_plainly(number, '.');
  const std::optional<std::string> with_comma = spell_plainly(number, ',');
  if (with_point && with_comma && with_point != with_comma) return std::nullopt;
  return with_point ? with_point : with_comma;
}

std::string_view digits_before_unit(std::string_view quantity) {
  return trim(quantity.substr(0, quantity.find_first_not_of("0123456789.,'+- ")));
}

void refuse_listed_quantity(std::string_view text) {
  const std::string_view digits = digits_before_unit(text);
  if (digits.find(',') == digits.npos || digits.ends_with(',') || digits == trim(text)) return;
  throw InputError(
      "has a comma, which here could part a list; write one value, as 1000 or 1.5, or use --vary "
      "with `sennit compare`");
}

}  // namespace sennit
