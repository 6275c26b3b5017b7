#include "io/output_file.h"

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "core/strings.h"
#include "sennit/units.hpp"

namespace sennit {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOpenFiles = "/proc/self/fd";
constexpr int kMaxLinks = 40;  // As Linux follows.

bool is_written_in_place(const fs::path& path) {
  std::error_code missing;
  return fs::is_other(path, missing);
}

/// The 1 of /proc/self/fd/1, if a shell opened that with >>. Otherwise -1.
int appending_descriptor(const fs::path& path) {
  std::error_code missing;
  if (!fs::equivalent(path.parent_path(), kOpenFiles, missing)) return -1;
  const auto descriptor = static_cast<int>(to_integer(path.filename().string()).value_or(-1));
  return descriptor >= 0 && (fcntl(descriptor, F_GETFL) & O_APPEND) != 0 ? descriptor : -1;
}

void require_writable(const fs::path& checked, const fs::path& output) {
  if (access(checked.c_str(), W_OK) == 0) return;
  throw InputError({output.string()}, fmt::format("cannot be written: {}: {}", checked.string(),
                                                  std::generic_category().message(errno)));
}

}  // namespace

OutputFile::OutputFile(fs::path path, std::span<const fs::path> inputs) : path_(std::move(path)) {
  if (is_standard_output()) return;
  if (path_.empty()) throw InputError("an output's name is empty; name a file");
  std::error_code missing;
  if (fs::is_directory(path_, missing) || !path_.has_filename()) {
    throw InputError({path_.string()}, "is a folder; name a file in it");
  }
  if (fs::exists(path_, missing)) require_writable(path_, path_);
  if (is_written_in_place(path_)) return;
  for (const fs::path& input : inputs) {
    if (fs::equivalent(input, path_, missing)) {
      throw InputError({path_.string()},
                       "is also an input, which would be lost; choose another name");
    }
  }
  // Renaming onto a symbolic link would replace the link and not the file that it names, which
  // need not exist yet.
  for (int links = 0; fs::is_symlink(path_, missing); ++links) {
    if (inherited_ = appending_descriptor(path_); inherited_ >= 0) return;
    if (links == kMaxLinks) {
      throw InputError({path_.string()}, "is a symbolic link that leads to itself; name a file");
    }
    path_ = fs::absolute(path_).parent_path() / fs::read_symlink(path_);
  }
  require_writable(path_.has_parent_path() ? path_.parent_path() / "" : ".", path_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

bool OutputFile::collides_with(const OutputFile& other) const {
  if (is_written_in_place(path_)) return false;
  return fs::weakly_canonical(fs::absolute(path_)) ==
         fs::weakly_canonical(fs::absolute(other.path_));
}

void OutputFile::write(std::string_view text) {
  buffer_ += text;
  if (buffer_.size() >= 256_KiB) flush();
}

void OutputFile::commit() {
  flush();
  if ((is_unnamed_ || !temporary_.empty()) && fsync(descriptor_) != 0) fail();
  if (is_unnamed_) {
    const std::string own = fmt::format("{}/{}", kOpenFiles, descriptor_);
    take_temporary_name([&](const char* name) {
      return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (close(std::exchange(descriptor_, -1)) != 0) fail();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  temporary_.clear();
}

void OutputFile::open() {
  if (is_standard_output() || inherited_ >= 0) {
    descriptor_ = dup(is_standard_output() ? STDOUT_FILENO : inherited_);
  } else if (is_written_in_place(path_)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // A file with no name goes with the process, however that ends. NFS has no such files.
    if (access(kOpenFiles, X_OK) == 0) {
      descriptor_ =
          ::open((path_.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    }
    is_unnamed_ = descriptor_ >= 0;
    if (!is_unnamed_) {
      take_temporary_name([&](const char* name) {
        descriptor_ = ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        return descriptor_ >= 0;
      });
    }
    struct stat old {};
    if (stat(path_.c_str(), &old) == 0) fchmod(descriptor_, old.st_mode);
  }
  if (descriptor_ < 0) fail();
}

void OutputFile::take_temporary_name(const std::function<bool(const char*)>& create) {
  for (int attempt = 0; temporary_.empty(); ++attempt) {
    std::string name =
        path_.parent_path() / fmt::format(".sennit-{}-{}.partial", getpid(), attempt);
    if (create(name.c_str())) {
      temporary_ = std::move(name);
    } else if (errno != EEXIST) {
      fail();
    }
  }
}

void OutputFile::flush() {
  if (descriptor_ < 0) open();
  for (std::string_view left = buffer_; !left.empty();) {
    const ssize_t written = ::write(descriptor_, left.data(), left.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) left.remove_prefix(written);
  }
  buffer_.clear();
}

void OutputFile::fail() const {
  const int cause = errno;
  throw std::system_error(
      cause, std::generic_category(),
      "cannot write " + (is_standard_output() ? "to standard output" : path_.string()));
}

}  // namespace sennit
