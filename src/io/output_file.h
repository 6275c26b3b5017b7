#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace sennit {

/// The one way out for files. Readers see the old contents or the whole new ones, never a part.
/// "-" is standard output. Devices and pipes are written in place, and /dev/stdout under >> is
/// added to.
class OutputFile {
 public:
  /// Throws an InputError if `path` cannot be written or is one of `inputs`, so make it before a
  /// long run. Creates nothing until the first write.
  explicit OutputFile(std::filesystem::path path,
                      std::span<const std::filesystem::path> inputs = {});
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Discards whatever was not committed.
  ~OutputFile();

  [[nodiscard]] bool is_standard_output() const { return path_ == "-"; }

  [[nodiscard]] bool collides_with(const OutputFile& other) const;

  /// These throw std::system_error, as on a full disk.
  void write(std::string_view text);
  void commit();
  void save(std::string_view whole_text) {
    write(whole_text);
    commit();
  }

 private:
  void open();
  /// Gives the first free temporary name to `create`, which returns false if it fails.
  void take_temporary_name(const std::function<bool(const char*)>& create);
  void flush();
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  int inherited_ = -1;  // The descriptor to append to, if the path names one.
  std::string temporary_;
  bool is_unnamed_ = false;
  std::string buffer_;
  int descriptor_ = -1;
};

}  // namespace sennit
