#include "training/schedules/pytorch/cells.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include <fmt/core.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "io/csv.h"

namespace sennit::training::pytorch {
namespace {

constexpr Bytes kMaxScheduleFile = 8_MiB;
constexpr std::string_view kDigits = "0123456789";

/// The first ones are in the order of Op.
constexpr auto kOpNames =
    std::to_array<std::string_view>({"F", "I", "W", "B", "SEND_F", "RECV_F", "SEND_B", "RECV_B",
                                     "BW", "UNSHARD", "RESHARD", "REDUCE_GRAD"});
constexpr int kOldBackward = 8;

/// An action as it is written, before the file's dialect is known.
struct Word {
  int name = 0;  // An index of kOpNames.
  int stage = 0;
  int micro_batch = 0;

  [[nodiscard]] bool is(Op op) const { return name == static_cast<int>(op); }
  [[nodiscard]] bool is_sharding() const { return name > kOldBackward; }
  [[nodiscard]] bool is_backward() const {
    return is(Op::kInput) || is(Op::kBackward) || name == kOldBackward;
  }
};

struct Words {
  Word first;
  std::optional<Word> second{};
  int column = 0;
};

std::optional<Word> word_in(std::string_view text) {
  text = trim(text);
  const std::size_t begin = std::min(text.find_first_not_of(kDigits), text.size());
  const std::size_t end = std::min(text.find_first_of(kDigits, begin), text.size());
  const std::string written = lower_case(text.substr(begin, end - begin));
  const auto* name = std::ranges::find(kOpNames, written, lower_case);
  Word word{static_cast<int>(name - kOpNames.begin())};
  const std::optional<std::int64_t> stage = to_integer(text.substr(0, begin));
  const std::optional<std::int64_t> micro_batch =
      end == text.size() && word.is_sharding() ? 0 : to_integer(text.substr(end));
  if (name == kOpNames.end() || !stage || !micro_batch) return std::nullopt;
  word.stage = static_cast<int>(std::min<std::int64_t>(*stage, kMaxStages));
  word.micro_batch = static_cast<int>(std::min<std::int64_t>(*micro_batch, kMaxCsvColumns));
  return word;
}

std::optional<Words> words_in(std::string_view text) {
  if (!text.starts_with('(')) {
    const std::optional<Word> word = word_in(text);
    return word ? std::optional(Words{*word}) : std::nullopt;
  }
  const std::size_t close = text.find(')');
  if (close == text.npos || lower_case(trim(text.substr(close + 1))) != "overlap_f_b") {
    return std::nullopt;
  }
  const std::vector<std::string_view> parts = split(text.substr(1, close - 1), '&');
  std::optional<Word> one = word_in(parts.front());
  std::optional<Word> other = word_in(parts.back());
  if (parts.size() != 2 || !one || !other) return std::nullopt;
  if (other->is(Op::kForward)) std::swap(one, other);
  if (!one->is(Op::kForward) || !other->is_backward()) return std::nullopt;
  return Words{*one, other};
}

/// A pair's semicolon would pass for the file's separator, so it becomes an ampersand.
TextFile with_pairs_joined(const TextFile& file) {
  std::string text(file.text());
  bool is_in_pair = false;
  for (char& letter : text) {
    if (letter == ';' && is_in_pair) letter = '&';
    is_in_pair = letter == '(' || (is_in_pair && letter != ')' && letter != '&' && letter != '\n');
  }
  return {file.name(), text};
}

/// Returns the number in a row's label, such as "2" or "Rank 2:".
std::optional<std::int64_t> rank_in_label(std::string_view cell) {
  const std::string label = lower_case(cell);
  std::string_view number = label;
  if (number.starts_with("rank")) number.remove_prefix(number.starts_with("rank_") ? 5 : 4);
  if (number.ends_with(':')) number.remove_suffix(1);
  return to_integer(trim(number));
}

/// Returns nothing for a row with no action.
std::vector<Words> words_of_row(const TextFile& file, const CsvReader::Row& row, std::size_t rank) {
  std::vector<Words> all;
  if (std::ranges::none_of(row.cells, [](auto cell) { return words_in(cell).has_value(); })) {
    return all;
  }
  for (int column = 1; column <= std::ssize(row.cells); ++column) {
    const std::string_view cell = row.cells[column - 1];
    const auto refuse = [&](std::string_view problem) {
      std::string shown(cell.substr(0, 40));
      std::ranges::replace(shown, '&', ';');
      throw InputError(file.location(row.line),
                       fmt::format("cell {}, \"{}\", {}", column, shown, problem));
    };
    if (cell.empty()) continue;
    if (const auto label = all.empty() ? rank_in_label(cell) : std::nullopt) {
      if (std::cmp_equal(*label, rank)) continue;
      refuse(fmt::format("labels the row of rank {}; list the ranks in order, from 0", rank));
    }
    std::optional<Words> words = words_in(cell);
    if (!words) {
      refuse(
          "is no action; write a stage, F, I, W or B, and a micro-batch, as in 2F0, or a forward "
          "and a backward pass as in (0F7;7B3)OVERLAP_F_B");
    }
    for (const Word& word : {words->first, words->second.value_or(Word{})}) {
      if (word.stage < kMaxStages && word.micro_batch < kMaxCsvColumns) continue;
      refuse(fmt::format("passes the limit of {} and {}", format_count(kMaxStages, "stage"),
                         format_count(kMaxCsvColumns, "micro-batch")));
    }
    words->column = column;
    all.push_back(*words);
  }
  return all;
}

/// A file with no I is an older one if it has a BW, or a W that only its B can go with.
bool is_old_dialect(const std::vector<std::vector<Words>>& rows) {
  std::array<bool, kOpNames.size()> has{};
  for (const Words& words : std::views::join(rows)) {
    has[words.first.name] = true;
    if (words.second) has[words.second->name] = true;
  }
  return !has[static_cast<int>(Op::kInput)] &&
         (has[kOldBackward] || has[static_cast<int>(Op::kWeight)]);
}

Action action_of(const Word& word, bool is_old) {
  Op op = word.name == kOldBackward ? Op::kBackward : static_cast<Op>(word.name);
  if (is_old && word.is(Op::kBackward)) op = Op::kInput;
  return {op, word.stage, word.micro_batch};
}

}  // namespace

std::string Table::spell(const Action& action) const {
  std::string_view name = kOpNames[static_cast<std::size_t>(action.op)];
  if (is_old && action.op == Op::kInput) name = "B";
  if (is_old && action.op == Op::kBackward) name = "BW";
  return fmt::format("{}{}{}", action.stage, name, action.micro_batch);
}

std::string Table::spell(const Cell& cell) const {
  if (!cell.beside) return spell(cell.action);
  return fmt::format("({};{})OVERLAP_F_B", spell(cell.action), spell(*cell.beside));
}

void Table::refuse(const Row& row, const Cell& cell, std::string_view problem) const {
  throw InputError({file, row.line},
                   fmt::format("cell {}, {}, {}", cell.column, spell(cell), problem));
}

Table read_cells(const TextFile& file) {
  if (std::ssize(file.text()) > kMaxScheduleFile) {
    throw InputError(file.location(0), fmt::format("passes the limit of {} for a schedule",
                                                   exact_bytes(kMaxScheduleFile)));
  }
  const TextFile joined = with_pairs_joined(file);
  CsvReader reader(joined, {.separator = find_separator(joined)});
  Table table{.file = file.name()};
  std::vector<std::vector<Words>> rows;
  for (CsvReader::Row row; reader.next(row);) {
    std::vector<Words> words = words_of_row(file, row, rows.size());
    if (words.empty()) continue;
    rows.push_back(std::move(words));
    table.rows.push_back({row.line});
  }
  if (rows.empty()) {
    throw InputError(file.location(0),
                     "holds no schedule; write a row for each pipeline rank, such as "
                     "0F0,0F1,0B0,0B1");
  }

  table.is_old = is_old_dialect(rows);
  for (std::size_t rank = 0; rank < rows.size(); ++rank) {
    for (const auto& [first, second, column] : rows[rank]) {
      table.has_sharding |= first.is_sharding();
      if (first.is_sharding()) continue;
      Cell& cell = table.rows[rank].cells.emplace_back(
          Cell{.action = action_of(first, table.is_old), .column = column});
      if (second) cell.beside = action_of(*second, table.is_old);
      table.has_messages |= cell.action.op >= Op::kSendForward;
    }
  }
  return table;
}

}  // namespace sennit::training::pytorch
