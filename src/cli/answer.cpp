#include "cli/answer.h"

#include <csignal>
#include <cstdio>
#include <optional>
#include <system_error>

#include <fmt/core.h>

namespace sennit::cli {
namespace {

void mask_broken_pipes(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(how, &signals, nullptr);
}

void print_to(std::FILE* stream, std::string_view text) {
  mask_broken_pipes(SIG_BLOCK);
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

}  // namespace

void print_answer(std::string_view text) { print_to(stdout, text); }

void print_to_stderr(std::string_view text) { print_to(stderr, text); }

void print_diagnostic(std::string_view line, std::span<const std::string> details) {
  print_to_stderr(fmt::format("sennit: {}\n", line));
  for (const std::string& detail : details) print_to_stderr(fmt::format("  {}\n", detail));
}

void write_outputs(std::initializer_list<std::function<void()>> writers) {
  mask_broken_pipes(SIG_BLOCK);
  std::optional<std::system_error> failure;
  for (const std::function<void()>& write : writers) {
    try {
      write();
    } catch (const std::system_error& error) {
      if (failure) print_diagnostic(failure->what());
      failure = error;
    }
  }
  if (!failure) return;
  if (failure->code() == std::errc::broken_pipe) finish_answer();
  throw std::system_error(*failure);
}

bool finish_answer() {
  mask_broken_pipes(SIG_UNBLOCK);
  return std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
}

}  // namespace sennit::cli
