#include "study/process_pool.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace sennit::study {
namespace {

/// A child that exits with this status has written an error message in place of its output.
constexpr int kTaskThrew = 70;

[[noreturn]] void be_child(pid_t parent, int pipe, const std::function<std::string()>& task) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  std::string output;
  int status = kTaskThrew;
  try {
    output = task();
    status = 0;
  } catch (const std::bad_alloc&) {
    output = "out of memory; run fewer points at once with --threads";
  } catch (const std::exception& error) {
    output = error.what();
  }
  for (std::string_view left = output; !left.empty();) {
    const ssize_t written = write(pipe, left.data(), left.size());
    if (written < 0 && errno != EINTR) _exit(1);
    if (written > 0) left.remove_prefix(written);
  }
  // The parent's buffers and exit handlers must not run twice.
  _exit(status);
}

}  // namespace

ProcessPool::~ProcessPool() {
  for (Child& child : children_) {
    kill(child.process, SIGKILL);
    reap(child);
  }
}

void ProcessPool::start(std::int64_t id, const std::function<std::string()>& task) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  const pid_t parent = getpid();
  const pid_t process = fork();
  if (process == 0) be_child(parent, ends[1], task);
  const int cause = errno;
  close(ends[1]);
  if (process < 0) {
    close(ends[0]);
    throw std::system_error(cause, std::generic_category(), "cannot start a process");
  }
  children_.push_back({id, process, ends[0]});
}

std::vector<ProcessPool::Finished> ProcessPool::collect(std::chrono::milliseconds timeout) {
  std::vector<pollfd> watched;
  watched.reserve(children_.size());
  for (const Child& child : children_) watched.push_back({child.pipe, POLLIN});
  poll(watched.data(), watched.size(), static_cast<int>(timeout.count()));

  std::vector<Finished> finished;
  for (auto index = std::ssize(watched) - 1; index >= 0; --index) {
    if (watched[index].revents == 0) continue;
    Child& child = children_[index];
    std::array<char, 16384> block{};
    const ssize_t count = read(child.pipe, block.data(), block.size());
    if (count > 0) child.output.append(block.data(), count);
    if (count > 0 || (count < 0 && errno == EINTR)) continue;
    finished.push_back(reap(child));
    children_.erase(children_.begin() + index);
  }
  return finished;
}

ProcessPool::Finished ProcessPool::reap(Child& child) {
  close(child.pipe);
  int status = 0;
  while (waitpid(child.process, &status, 0) < 0 && errno == EINTR) {
  }
  Finished finished{.id = child.id};
  if (WIFSIGNALED(status)) {
    finished.failure = WTERMSIG(status) == SIGKILL
                           ? "killed, perhaps for memory; run fewer points at once with --threads"
                           : fmt::format("ended by signal {}", WTERMSIG(status));
  } else if (WEXITSTATUS(status) == kTaskThrew) {
    finished.failure = std::move(child.output);
  } else if (WEXITSTATUS(status) != 0) {
    finished.failure = fmt::format("ended with status {}", WEXITSTATUS(status));
  } else {
    finished.output = std::move(child.output);
  }
  return finished;
}

}  // namespace sennit::study
