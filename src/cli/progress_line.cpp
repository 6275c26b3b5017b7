#include "cli/progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include "cli/answer.h"
#include "core/quantity.h"

namespace sennit::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

}  // namespace

ProgressLine::ProgressLine() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() {
  if (needs_clearing_) print_to_stderr(kClearLine);
}

void ProgressLine::show(const sim::Progress& progress) {
  show(progress.fraction, [&] { return format_duration(progress.time) + " simulated"; });
}

void ProgressLine::show(double fraction, const std::function<std::string()>& state) {
  const Clock::time_point now = Clock::now();
  if (now < next_) return;
  next_ = now + (on_terminal_ ? 250ms : 10s);
  needs_clearing_ = on_terminal_;
  print_to_stderr(fmt::format("{}sennit: {:.0f}% done, {} in {} s{}",
                              on_terminal_ ? kClearLine : "", fraction * 100, state(),
                              (now - start_) / 1s, on_terminal_ ? "" : "\n"));
}

}  // namespace sennit::cli
