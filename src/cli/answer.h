#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace sennit::cli {

/// Prints to standard output. A closed pipe or a full disk there takes effect only in
/// finish_answer(), so that the output files are still written.
void print_answer(std::string_view text);

/// Prints to standard error. A failure there does not stop the output files either.
void print_to_stderr(std::string_view text);

/// Prints "sennit: LINE" to standard error, with any `details` indented below it.
void print_diagnostic(std::string_view line, std::span<const std::string> details = {});

/// Runs every writer, even if an earlier one fails, and then throws the last failure.
void write_outputs(std::initializer_list<std::function<void()>> writers);

/// Returns false if standard output could not be written. After a closed pipe, SIGPIPE ends the
/// process quietly, as it does any other tool.
bool finish_answer();

}  // namespace sennit::cli
