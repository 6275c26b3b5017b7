#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/commands.h"
#include "core/error.h"
#include "core/strings.h"
#include "report/text_table.h"

namespace sennit::cli {
namespace {

struct Example {
  std::string_view name;
  std::string_view text;  // Its first line is a comment that sums it up.
};

constexpr auto kExamples = std::to_array<Example>({
#include "examples.inc"
});

ExitStatus list_examples() {
  report::TextTable table(2);
  for (const auto& [name, text] : kExamples) {
    table.add_row({std::string(name), std::string(trim(split(text, '\n').front().substr(1)))});
  }
  print_answer(table.render());
  return ExitStatus::kDone;
}

ExitStatus print_example(std::string_view name) {
  const auto found = std::ranges::find(kExamples, name, &Example::name);
  if (found == kExamples.end()) {
    std::array<std::string_view, kExamples.size()> names;
    std::ranges::transform(kExamples, names.begin(), &Example::name);
    throw InputError(fmt::format("there is no example \"{}\"; {}", name, suggest(name, names)));
  }
  print_answer(found->text);
  return ExitStatus::kDone;
}

}  // namespace

bool is_example(std::string_view name) {
  return std::ranges::count(kExamples, name, &Example::name) > 0;
}

void add_example_command(Command program) {
  Command command = program.add_command("example", "List the built-in scenarios, or print one",
                                        "sennit example spine-failure > mine.toml");
  const auto name = std::make_shared<std::optional<std::string>>();
  command.option("NAME", *name, "The scenario to print");
  command.on_run([name] { return *name ? print_example(**name) : list_examples(); });
}

}  // namespace sennit::cli
