#include "io/text_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fmt/core.h>
#include <iconv.h>

#include "core/quantity.h"
#include "core/strings.h"

namespace sennit {
namespace {

/// The iconv name of the file's encoding if it is UTF-16, or else null. Without a byte-order mark,
/// a zero beside each of the first two letters gives it away.
const char* utf16_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff")) return "UTF-16BE";
  if (bytes.size() < 4) return nullptr;
  if (bytes[0] != 0 && bytes[1] == 0 && bytes[2] != 0 && bytes[3] == 0) return "UTF-16LE";
  if (bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0 && bytes[3] != 0) return "UTF-16BE";
  return nullptr;
}

/// Nothing if the bytes are not in that encoding.
std::optional<std::string> to_utf8(std::string& bytes, const char* encoding) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", encoding),
                                                          iconv_close);
  std::string text(bytes.size() * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter.get(), &in, &in_left, &out, &out_left);
  if (in_left != 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

std::string decode(const std::string& name, std::string bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0")) {
    throw InputError({name}, "is a workbook or an archive, not text; save it as CSV, or unpack it");
  }
  if (bytes.starts_with("\x1f\x8b")) throw InputError({name}, "is gzip, not text; unpack it");
  if (const char* encoding = utf16_encoding(bytes)) {
    std::optional<std::string> text = to_utf8(bytes, encoding);
    if (!text) throw InputError({name}, "is damaged UTF-16; save it as UTF-8");
    return *std::move(text);
  }
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return bytes;
  // What is not UTF-8 is nearly always the Western Windows code page.
  for (const char* encoding : {"UTF-8", "CP1252"}) {
    if (std::optional<std::string> text = to_utf8(bytes, encoding)) return *std::move(text);
  }
  throw InputError({name}, "is not text in an encoding that Sennit knows; save it as UTF-8");
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  if (text.find(from) == std::string::npos) return;
  std::string replaced;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find(from, done)) != std::string::npos;) {
    replaced.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  text = std::move(replaced.append(text, done));
}

[[noreturn]] void refuse_to_read(const std::filesystem::path& path) {
  throw InputError({path.string()}, "cannot be read: " + std::generic_category().message(errno));
}

}  // namespace

TextFile TextFile::read(const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  if (!file) refuse_to_read(path);
  std::error_code no_size;  // A pipe has none, and is measured as it is read.
  const std::uintmax_t size = std::filesystem::file_size(path, no_size);
  std::string bytes;
  std::array<char, 64_KiB> block{};
  do {
    if (std::max<std::uintmax_t>(no_size ? 0 : size, bytes.size()) > kLargestTextFile) {
      throw InputError({path.string()}, fmt::format("is larger than {}, the limit for a text file",
                                                    exact_bytes(kLargestTextFile)));
    }
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) refuse_to_read(path);
    // Text in no encoding, and perhaps a device that never ends.
    if (bytes.starts_with(std::string(4, '\0'))) break;
  } while (std::feof(file.get()) == 0);
  return {path.string(), std::move(bytes)};
}

TextFile::TextFile(std::string name, std::string bytes)
    : name_(std::move(name)), text_(decode(name_, std::move(bytes))) {
  if (text_.find('\0') != std::string::npos) throw InputError({name_}, "is binary, not text");
  for (const char* invisible : {"\ufeff", "\u200b"}) replace_all(text_, invisible, "");
  for (const char* space : {"\u00a0", "\u2009", "\u202f"}) replace_all(text_, space, " ");
  replace_all(text_, "\r\n", "\n");
  replace_all(text_, "\r", "\n");
}

std::vector<TextFile::Line> TextFile::lines(std::string_view comment) const& {
  std::vector<Line> lines;
  int number = 0;
  for (std::string_view rest = text_; !rest.empty();) {
    std::string_view line = take_line(rest);
    ++number;
    line = trim(comment.empty() ? line : line.substr(0, line.find(comment)));
    if (!line.empty()) lines.push_back({number, line});
  }
  return lines;
}

}  // namespace sennit
