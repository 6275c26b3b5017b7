#pragma once

#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sennit {

/// Where a piece of input came from: a file, or a flag. Lines and columns count from 1; 0 is
/// unknown.
struct Location {
  std::string source;
  int line = 0;
  int column = 0;
};

/// "file:line:column", leaving out what is unknown.
std::string to_string(const Location& where);

/// A mistake in the user's input. The message names the cause and says how to fix it.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  InputError(const Location& where, std::string_view message);
};

/// Returns the choice nearest to `unknown` by edit distance, ignoring case, if it is near enough to
/// be a typo.
std::optional<std::string_view> nearest_choice(std::string_view unknown,
                                               std::span<const std::string_view> choices);

/// The end of a message about an unknown name: `did you mean "x"?`, or else the list of choices.
std::string suggest(std::string_view unknown, std::span<const std::string_view> choices);

}  // namespace sennit
