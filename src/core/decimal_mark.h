#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sennit {

/// The "1,5" of "1,5 us".
std::string_view digits_before_unit(std::string_view quantity);

/// Respells a number as C++ reads it: "1.234,5" becomes "1234.5" if the decimal mark is ','. The
/// other mark or a space may group thousands. Returns nothing if the text is then no number.
std::optional<std::string> spell_plainly(std::string_view number, char decimal_mark);

/// Whether the digits before the unit are a number under either mark.
bool opens_with_number(std::string_view quantity);

/// Respells a number whose mark is unknown. Returns nothing for "1,000", which has two readings.
std::optional<std::string> spell_if_unambiguous(std::string_view number);

}  // namespace sennit
