#include "cli/command.h"

#include <algorithm>
#include <cstdio>
#include <new>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "cli/answer.h"
#include "core/error.h"
#include "core/strings.h"
#include "core/version.h"

namespace sennit::cli {
namespace {

ExitStatus fail_with(ExitStatus status, const char* message) {
  std::fprintf(stderr, "sennit: %s\n", message);
  return status;
}

ExitStatus finish(ExitStatus status) {
  return finish_answer() ? status
                         : fail_with(ExitStatus::kFailed, "cannot write to standard output");
}

/// Describes an argument that no command accepted, and says how to fix it.
std::string describe_extra_argument(const CLI::App& program) {
  const CLI::App* chosen = &program;
  std::string name = "sennit";
  while (!chosen->get_subcommands().empty()) {
    chosen = chosen->get_subcommands().front();
    name += ' ' + chosen->get_name();
  }
  const std::string extra = program.remaining(true).front();
  std::vector<std::string_view> offered;
  for (const CLI::App* command : chosen->get_subcommands({}))
    offered.push_back(command->get_name());
  if (!offered.empty() && !extra.starts_with('-')) {
    return fmt::format("there is no command \"{}\"; {}", extra, suggest(extra, offered));
  }
  if (const std::vector<std::string> early = program.remaining();
      !early.empty() && extra.starts_with('-') && chosen != &program) {
    return fmt::format("\"{}\" stands before the command; write it after `{}`", extra, name);
  }
  std::string hint = fmt::format("see `{} --help`", name);
  if (extra.starts_with("--vary")) hint = "use `sennit compare` or `sennit sweep`";
  if (const CLI::Option* set = chosen->get_option_no_throw("--set")) {
    for (const std::string& setting : set->results()) {
      if (setting.find('=') == setting.npos)
        hint = fmt::format("write --set {}={}", setting, extra);
    }
  }
  return fmt::format("`{}` does not take \"{}\"; {}", name, extra, hint);
}

/// Returns the arguments in reverse, as CLI11 wants them. `sennit help run` becomes `sennit run
/// --help`.
std::vector<std::string> arguments_of(int argc, const char* const* argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  std::ranges::reverse(arguments);
  return arguments;
}

}  // namespace

Command Command::add_command(const std::string& name, const std::string& summary,
                             const std::string& example) {
  return {app_->add_subcommand(name, summary)->footer("Example:\n  " + example), chosen_};
}

Command Command::add_group(const std::string& name, const std::string& summary) {
  return {app_->add_subcommand(name, summary)->require_subcommand(0, 1), chosen_};
}

void Command::require(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->required();
}

void Command::option(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->capture_default_str();
}

void Command::option(const std::string& name, std::optional<std::string>& value,
                     const std::string& help) {
  app_->add_option_function<std::string>(
      name, [&value](const std::string& text) { value = text; }, help);
}

void Command::option(const std::string& name, std::vector<std::string>& values,
                     const std::string& help) {
  app_->add_option(name, values, help)->allow_extra_args(false);
}

void Command::option(const std::string& name, std::int64_t& value, std::int64_t min,
                     std::int64_t max, const std::string& help) {
  const auto store = [=, &value](const std::string& text) {
    const std::optional<std::int64_t> number = to_integer(text);
    if (!number || *number < min || *number > max) {
      if (min == max) throw InputError(fmt::format("{} {} is refused. {}", name, text, help));
      throw InputError(
          fmt::format("{} {}: write a whole number from {} to {}", name, text, min, max));
    }
    value = *number;
  };
  app_->add_option_function<std::string>(name, store, help)->type_name("N");
}

void Command::positionals(const std::string& name, std::vector<std::string>& values,
                          const std::string& help) {
  app_->add_option(name, values, help);
}

void Command::flag(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag(name, value, help);
}

void Command::on_run(Action action) {
  app_->callback([chosen = chosen_, action = std::move(action)] { *chosen = action; });
}

ExitStatus Command::run_program(int argc, const char* const* argv, void (*add_commands)(Command)) {
  CLI::App app("Sennit, the network stack for AI training.", "sennit");
  try {
    Action chosen;
    app.set_version_flag("--version", fmt::format("sennit {}", version()));
    app.require_subcommand(0, 1);
    add_commands({&app, &chosen});
    app.parse(arguments_of(argc, argv));
    if (!chosen) {
      std::fputs(app.help().c_str(), stderr);
      return ExitStatus::kBadInput;
    }
    return finish(chosen());
  } catch (const CLI::ExtrasError&) {
    return fail_with(ExitStatus::kBadInput, describe_extra_argument(app).c_str());
  } catch (const CLI::ParseError& error) {
    return finish(app.exit(error) == 0 ? ExitStatus::kDone : ExitStatus::kBadInput);
  } catch (const InputError& error) {
    return fail_with(ExitStatus::kBadInput, error.what());
  } catch (const std::bad_alloc&) {
    return fail_with(ExitStatus::kFailed, "out of memory");
  } catch (const std::exception& error) {
    return fail_with(ExitStatus::kFailed, error.what());
  }
}

}  // namespace sennit::cli
