#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace sennit::cli {

/// Prints to standard output. A closed pipe or a full disk there takes effect only in
/// finish_answer(), so that it does not cost the files that are still to be written.
void print_answer(std::string_view text);

/// Prints to standard error, and costs no file if that fails.
void print_aside(std::string_view text);

/// An aside in the program's name, with any `details` indented below it.
void tell(std::string_view line, std::span<const std::string> details = {});

/// Tries every output, so that one that fails does not cost the others. Then throws the failure.
void write_outputs(std::initializer_list<std::function<void()>> writers);

/// False if anything could not be printed. A closed pipe ends the process, quietly, as it does any
/// other tool.
bool finish_answer();

}  // namespace sennit::cli
