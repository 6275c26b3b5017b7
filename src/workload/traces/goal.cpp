#include "workload/traces/goal.h"

#include <array>
#include <limits>

#include <fmt/core.h>

#include "core/decimal_mark.h"
#include "core/strings.h"
#include "io/word_file.h"

namespace sennit::workload::traces {
namespace {

constexpr auto kGoalVerbs = std::to_array<std::string_view>({"send", "recv", "calc"});
constexpr std::int64_t kLargestGoalTag = std::numeric_limits<std::uint32_t>::max();

/// Cuts a file into statements: the words of a line, or a brace. A colon is a word.
class GoalScanner {
 public:
  explicit GoalScanner(const TextFile& file) : file_(file), rest_(file.text()) {}

  /// False at the end of the file.
  bool next_statement() {
    words_.clear();
    while (skip_blanks()) {
      const char first = rest_.front();
      const bool is_brace = first == '{' || first == '}';
      if ((is_brace || first == '\n') && !words_.empty()) break;
      if (first == '\n') {
        skip(1);
        continue;
      }
      if (words_.empty()) line_ = next_line_;
      std::size_t length = 1;
      while (!is_brace && first != ':' && length < rest_.size() && !ends_word(rest_[length])) {
        ++length;
      }
      words_.push_back(rest_.substr(0, length));
      rest_.remove_prefix(length);
      if (is_brace) break;
    }
    return !words_.empty();
  }

  /// Moves to the statement that opens the schedule. How many stand above it, if there is one.
  std::optional<int> pass_title() {
    for (int passed = 0; passed <= kMaxTitleLines && next_statement(); ++passed) {
      if (has(0, "num_ranks") || (has(0, "rank") && size() == 2)) return passed;
    }
    return std::nullopt;
  }

  /// Empty beyond the statement's end.
  [[nodiscard]] std::string_view operator[](std::size_t index) const {
    return index < words_.size() ? words_[index] : "";
  }
  [[nodiscard]] bool has(std::size_t index, std::string_view keyword) const {
    return (*this)[index].size() == keyword.size() && lower_case((*this)[index]) == keyword;
  }
  [[nodiscard]] std::size_t size() const { return words_.size(); }
  [[nodiscard]] int line() const { return line_; }

 private:
  static bool ends_word(char letter) {
    return std::string_view(" \t\n:{}/#").find(letter) != std::string_view::npos;
  }

  void skip(std::size_t length) {
    const std::string_view skipped = rest_.substr(0, length);
    next_line_ += static_cast<int>(std::ranges::count(skipped, '\n'));
    rest_.remove_prefix(skipped.size());
  }

  bool skip_blanks() {
    while (!rest_.empty()) {
      if (rest_.front() == ' ' || rest_.front() == '\t') {
        rest_.remove_prefix(1);
      } else if (rest_.starts_with("//") || rest_.front() == '#') {
        skip(rest_.find('\n'));
      } else if (rest_.starts_with("/*")) {
        const std::size_t end = rest_.find("*/", 2);
        if (end == std::string_view::npos) {
          throw InputError(file_.location(next_line_), "this comment never ends; close it with */");
        }
        skip(end + 2);
      } else {
        return true;
      }
    }
    return false;
  }

  const TextFile& file_;
  std::string_view rest_;
  std::vector<std::string_view> words_;
  int line_ = 0;
  int next_line_ = 1;
};

class GoalReader {
 public:
  GoalReader(const TextFile& file, double compute_scale, std::vector<std::string>& warnings)
      : file_(file), words_(file), compute_scale_(compute_scale), warnings_(warnings) {}

  Trace read(int max_ranks) && {
    const std::optional<int> title_lines = words_.pass_title();
    if (!words_.has(0, "num_ranks") || words_.size() != 2) {
      throw InputError(file_.location(title_lines ? words_.line() : 1),
                       "a GOAL schedule opens with a line like \"num_ranks 16\"");
    }
    if (title_lines > 0) warnings_.push_back(title_warning(file_, words_.line()));
    ranks_ = integer(words_[1], "num_ranks", 1, std::numeric_limits<Rank>::max());
    if (ranks_ > max_ranks) {
      refuse(
          fmt::format("has {} ranks, but the job has only {}; enlarge the fabric or the "
                      "placement",
                      format_count(ranks_), format_count(max_ranks, "GPU")));
    }
    Trace trace(Trace::Origins::kLines, {file_.name()}, static_cast<int>(ranks_));
    std::vector<int> block_lines(ranks_);
    while (words_.next_statement()) {
      if (!words_.has(0, "rank") || words_.size() != 2) {
        refuse(
            fmt::format("\"{}\" stands outside any block; open one like \"rank 0 {{\"", words_[0]));
      }
      const auto rank = static_cast<Rank>(integer(words_[1], "rank", 0, ranks_ - 1));
      if (const int earlier = std::exchange(block_lines[rank], words_.line())) {
        refuse(fmt::format("rank {} has a block at line {} already; merge them", rank, earlier));
      }
      read_block(rank, trace);
    }
    if (const auto missing = std::ranges::find(block_lines, 0); missing != block_lines.end()) {
      warnings_.push_back(
          fmt::format("{}: has no block for rank {}, which does nothing; was the file cut short?",
                      file_.name(), missing - block_lines.begin()));
    }
    return trace;
  }

 private:
  struct Requirement {
    std::string_view after;
    std::string_view before;
    bool on_start;
    int line;
  };

  using Labels = std::unordered_map<std::string_view, TaskIndex>;

  void read_block(Rank rank, Trace& trace) {
    const int opening = words_.line();
    if (!words_.next_statement() || words_[0] != "{") refuse("a \"{\" must follow the rank");
    Labels labels;
    std::vector<Requirement> requirements;
    while (words_.next_statement() && words_[0] != "}") {
      if (const bool on_start = words_.has(1, "irequires"); on_start || words_.has(1, "requires")) {
        if (words_.size() != 3) refuse("a dependency is written like \"l2 requires l1\"");
        requirements.push_back({words_[0], words_[2], on_start, words_.line()});
      } else if (words_.has(0, "rank") && words_[1] != ":") {
        break;
      } else {
        add_operation(rank, labels, trace);
      }
    }
    if (words_[0] != "}") {
      throw InputError(file_.location(opening),
                       fmt::format("the block of rank {} has no \"}}\"; was it cut short?", rank));
    }
    for (const Requirement& requirement : requirements) {
      const auto task_of = [&](std::string_view label) {
        if (const auto found = labels.find(label); found != labels.end()) return found->second;
        throw InputError(file_.location(requirement.line),
                         fmt::format("rank {} has no operation with the label \"{}\"; labels are "
                                     "local to their block",
                                     rank, label));
      };
      trace.add(rank,
                {task_of(requirement.before), task_of(requirement.after), requirement.on_start});
    }
  }

  void add_operation(Rank rank, Labels& labels, Trace& trace) {
    const bool is_labelled = words_[1] == ":";
    const TaskIndex index = trace.add(rank, read_operation(is_labelled ? 2 : 0), words_[0]);
    if (!is_labelled) return;
    if (const auto [earlier, is_new] = labels.emplace(words_[0], index); !is_new) {
      refuse(fmt::format("the label \"{}\" is taken by line {}; give each operation its own",
                         words_[0], trace[{rank, earlier->second}].origin));
    }
  }

  Task read_operation(std::size_t at) {
    Task task{.slot = 0, .origin = static_cast<std::uint64_t>(words_.line())};
    const std::string verb = lower_case(words_[at++]);
    if (verb == "calc") {
      read_calc(words_[at++], task);
    } else if (verb == "send" || verb == "recv") {
      task.kind = verb == "send" ? Task::Kind::kSend : Task::Kind::kReceive;
      at = read_message(at, task);
    } else {
      refuse(fmt::format("\"{}\" is no operation that Sennit runs; {}", verb,
                         suggest(verb, kGoalVerbs)));
    }
    for (; at < words_.size(); at += 2) read_option(at, task);
    if (task.kind == Task::Kind::kJoin || task.kind == Task::Kind::kReceive) task.slot = kNoSlot;
    return task;
  }

  void read_calc(std::string_view word, Task& task) const {
    const std::int64_t nanoseconds =
        integer(word, "the time in nanoseconds", 0, std::numeric_limits<std::int64_t>::max());
    const auto duration = task_duration(static_cast<double>(nanoseconds) * 1e-9 * compute_scale_);
    if (!duration) refuse("this calc takes more than 10 days, the limit for a trace");
    task.duration = *duration;
    task.kind = *duration == 0s ? Task::Kind::kJoin : Task::Kind::kCompute;
  }

  std::size_t read_message(std::size_t at, Task& task) const {
    const bool is_send = task.kind == Task::Kind::kSend;
    std::string_view size = words_[at++];
    const bool has_suffix = size.ends_with('b') || size.ends_with('B');
    if (has_suffix) size.remove_suffix(1);
    const bool has_unit = has_suffix || words_.has(at++, "b");
    const bool has_direction = words_.has(at++, is_send ? "to" : "from");
    if (!has_unit || !has_direction) {
      refuse(is_send ? "a send is written like \"send 4096b to 1 tag 0\""
                     : "a receive is written like \"recv 4096b from 1 tag 0\"");
    }
    task.size = integer(size, "the size in bytes", 0, kLargestFlow);
    task.peer = static_cast<Rank>(integer(words_[at++], "the peer", is_send ? 0 : -1, ranks_ - 1));
    return at;
  }

  void read_option(std::size_t at, Task& task) {
    const std::string key = lower_case(words_[at]);
    const std::string_view value = words_[at + 1];
    if (value.empty() || value == ":" || std::ranges::count(kGoalVerbs, key) > 0 ||
        to_number(key)) {
      refuse(
          fmt::format("\"{}\" is out of place; write one statement a line, and its options "
                      "like \"tag 1 cpu 0\"",
                      words_[at]));
    }
    if (key == "tag") {
      task.tag = integer(value, key, task.kind == Task::Kind::kReceive ? -1 : 0, kLargestGoalTag);
      // LogGOPSim's wildcard is an unsigned -1.
      if (task.tag == kLargestGoalTag && task.kind == Task::Kind::kReceive) task.tag = kAnyTag;
    } else if (key == "cpu") {
      task.slot = static_cast<int>(integer(value, key, 0, 255));
    } else if (key == "nic") {
      if (integer(value, key, 0, 255) != 0) warn_once(key, "since a rank has one NIC here");
    } else {
      warn_once(key, "since it is no part of GOAL");
    }
  }

  [[nodiscard]] std::int64_t integer(std::string_view word, std::string_view what, std::int64_t min,
                                     std::int64_t max) const {
    std::optional<std::int64_t> value = to_integer(word);
    if (!value) value = to_integer(spell_if_unambiguous(word).value_or(""));
    if (!value || *value < min || *value > max) {
      refuse(fmt::format("{} is \"{}\"; write a whole number from {} to {}{}", what, word, min, max,
                         comma_hint(word)));
    }
    return *value;
  }

  void warn_once(const std::string& key, std::string_view reason) {
    if (!warned_of_.insert(key).second) return;
    warnings_.push_back(fmt::format("{}: \"{}\" is not applied, here or below, {}",
                                    to_string(file_.location(words_.line())), key, reason));
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw InputError(file_.location(words_.line()), problem);
  }

  const TextFile& file_;
  GoalScanner words_;
  double compute_scale_;
  std::vector<std::string>& warnings_;
  std::set<std::string> warned_of_;
  std::int64_t ranks_ = 0;
};

}  // namespace

bool is_goal(const TextFile& file) {
  GoalScanner words(file);
  if (words.next_statement() && (words.has(0, "num_ranks") || words.has(0, "rank"))) return true;
  // The prose below ns-3's records may hold anything.
  return !WordFile::opens_with_numbers(file) && words.pass_title();
}

Trace read_goal(const TextFile& file, int max_ranks, double compute_scale,
                std::vector<std::string>& warnings) {
  return GoalReader(file, compute_scale, warnings).read(max_ranks);
}

}  // namespace sennit::workload::traces
