#pragma once

#include <initializer_list>
#include <optional>

#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/command.h"
#include "core/error.h"
#include "core/strings.h"
#include "io/output_file.h"
#include "report/html.h"
#include "report/studies.h"

namespace sennit::cli {

struct FlaggedOutput {
  std::string_view flag;
  const std::optional<OutputFile>& file;
};

inline void refuse_collisions(FlaggedOutput output, std::initializer_list<FlaggedOutput> others) {
  for (const auto& [flag, file] : others) {
    if (!output.file || !file) continue;
    if (file->collides_with(*output.file) ||
        (file->is_standard_output() && output.file->is_standard_output())) {
      throw InputError(
          fmt::format("{} and {} name the same file; give each its own", flag, output.flag));
    }
  }
}

/// Returns a writer for write_outputs(). Both arguments must outlive it.
inline std::function<void()> saving(std::optional<OutputFile>& file, std::string_view text) {
  return [&file, text] {
    if (file) file->save(text);
  };
}

inline void add_report_option(Command& command, std::optional<std::string>& path) {
  command.option("--report", path,
                 "Write a page of charts, which opens offline, to this HTML file");
}

/// The file that --report names, if any. Create it before a long run, so that a bad name is
/// reported at once.
class ReportFile {
 public:
  ReportFile(const std::optional<std::string>& path, std::span<const std::filesystem::path> inputs,
             std::initializer_list<FlaggedOutput> others) {
    if (path == "-") throw InputError("--report needs a file's name, as in --report report.html");
    if (path) file_.emplace(*path, inputs);
    refuse_collisions({"--report", file_}, others);
    const std::string ending =
        lower_case(std::filesystem::path(path.value_or("")).extension().string());
    if (!ending.empty() && !ending.starts_with(".htm")) {
      print_diagnostic(fmt::format("warning: {} will hold HTML, so a browser needs .html", *path));
    }
  }

  [[nodiscard]] bool is_wanted() const { return file_.has_value(); }

  /// Takes the same arguments as report::to_html().
  template <class... Subject>
  void write(const Subject&... subject) {
    if (!file_) return;
    file_->save(report::to_html(subject...));
  }

  /// Writes the subject both as a page and to `json`, each only if it was asked for.
  template <class Subject>
  void write_beside(std::optional<OutputFile>& json, const Subject& subject) {
    const auto write_json = [&] {
      if (json) json->save(report::to_json(subject));
    };
    write_outputs({write_json, [&] { write(subject); }});
  }

 private:
  std::optional<OutputFile> file_;
};

}  // namespace sennit::cli
