#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sennit {

/// Follows the text of a number such as "1,000", where nothing shows which was meant.
inline constexpr std::string_view kAmbiguousMark =
    "has a mark that could group thousands or begin decimals; write 1000 or 1.0";

/// A number as C++ reads it, given its decimal mark: "1.234,5" is "1234.5" under ','. Thousands may
/// be grouped by the other mark, a space or an apostrophe. Nothing if it is then no number.
std::optional<std::string> spell_plainly(std::string_view number, char decimal_mark);

/// The mark under which alone this is a number: ',' for "1,5", but nothing for "1,000" or "15".
std::optional<char> decimal_mark_of(std::string_view number);

/// The same under either mark, or under the only one that makes it a number. Otherwise nothing.
std::optional<std::string> spell_if_unambiguous(std::string_view number);

/// The "1,5" of "1,5 us".
std::string_view digits_before_unit(std::string_view quantity);

/// On a command line, where "25,50Gbps" is more likely two values than one. Throws an InputError.
void refuse_listed_quantity(std::string_view text);

}  // namespace sennit
