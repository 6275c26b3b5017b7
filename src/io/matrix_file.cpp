#include "io/matrix_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "io/csv.h"

namespace sennit {
namespace {

using Cells = std::span<const std::string_view>;
using Rows = std::span<const Csv::Row>;

constexpr auto kSourceNames =
    std::to_array<std::string_view>({"source", "src", "from", "sender", "input"});
constexpr auto kDestinationNames = std::to_array<std::string_view>(
    {"destination", "dst", "dest", "to", "receiver", "output", "target"});
constexpr auto kAmountNames =
    std::to_array<std::string_view>({"amount", "bytes", "size", "demand", "volume"});

/// Pivot tables leave zeros out, and accountants write a dash.
bool is_blank(std::string_view cell) { return cell.empty() || cell == "-"; }

bool is_size(std::string_view cell) { return !Csv::digits_of_size(cell).empty(); }

/// A multiple of bytes or bits, or a rate of them.
bool is_scaled_unit(std::string_view word) {
  constexpr auto kEndings =
      std::to_array<std::string_view>({"b", "byte", "bytes", "bit", "bits", "bps", "b/s", "bit/s"});
  const std::string lower = lower_case(word);
  if (lower.size() < 2 || lower.find_first_of("kmgt") != 0) return false;
  return std::ranges::count(kEndings, std::string_view(lower).substr(lower[1] == 'i' ? 2 : 1)) > 0;
}

/// The "MB" of "size (MB)", "size_mb" or "Traffic in MB". Empty if the text names no unit.
std::string_view unit_named_in(std::string_view text) {
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(" _-,.:()[]"));
    if (is_scaled_unit(word)) return word;
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return {};
}

bool is_amount(std::string_view cell) { return Csv::is_number(cell) || is_size(cell); }

bool is_name(std::string_view cell) { return !is_blank(cell) && !is_amount(cell); }

bool is_port_number(std::string_view cell) { return to_integer(cell).value_or(-1) >= 0; }

bool is_total(std::string_view cell) {
  const std::string name = lower_case(cell);
  // "All" is what pandas writes.
  return cell == "All" || name == "total" || name == "totals" || name == "grand total" ||
         name == "sum";
}

bool are_rising_port_numbers(Cells cells) {
  return !cells.empty() && std::ranges::all_of(cells, is_port_number) &&
         std::ranges::adjacent_find(cells, std::greater_equal{}, to_integer) == cells.end();
}

/// 0, 1, 2... or 1, 2, 3...
bool are_counted(Cells cells) {
  return cells.size() >= 2 && are_rising_port_numbers(cells) && to_integer(cells.front()) <= 1 &&
         *to_integer(cells.back()) - *to_integer(cells.front()) == std::ssize(cells) - 1;
}

/// How many cells there are up to the last that holds something.
std::size_t extent(const Csv::Row& row) {
  return std::ranges::find_if_not(row.cells.rbegin(), row.cells.rend(), &std::string_view::empty)
             .base() -
         row.cells.begin();
}

/// How many empty cells a row begins with.
std::size_t indent(const Csv::Row& row) {
  return std::ranges::find_if_not(row.cells, &std::string_view::empty) - row.cells.begin();
}

std::string_view first_filled(const Csv::Row& row) { return row.cells[indent(row)]; }

/// Whether the last port's row, its column and its corner each add up to all the rest.
bool ends_in_totals(const MatrixFile& matrix) {
  const int last = matrix.ports - 1;
  std::array<double, 4> sums{};
  for (const auto& [source, destination, amount] : matrix.entries) {
    sums[(source == last ? 2 : 0) + (destination == last ? 1 : 0)] += amount;
  }
  const auto [least, most] = std::ranges::minmax(sums);
  return matrix.ports >= 3 && least > 0.99 * most;
}

std::optional<std::size_t> find_heading(Cells header, Cells names) {
  for (std::size_t column = 0; column < header.size(); ++column) {
    const std::string heading = lower_case(header[column]);
    const std::string first_word = heading.substr(0, heading.find_first_of(" _-(["));
    if (std::ranges::find(names, first_word) != names.end()) return column;
  }
  return std::nullopt;
}

void require_ports_within(const TextFile& file, std::int64_t ports, int most_ports) {
  if (ports <= most_ports) return;
  throw InputError({file.name()},
                   fmt::format("has at least {}, and the limit is {}", format_count(ports, "port"),
                               format_count(most_ports)));
}

/// One row shows that a table is too large. Its label and its total are no ports.
Csv split_matrix(const TextFile& file, int most_ports) {
  return {file, [&](const Csv::Row& row) {
            const std::int64_t empty = std::ranges::count_if(row.cells, &std::string_view::empty);
            require_ports_within(file, std::ssize(row.cells) - empty - 2, most_ports);
          }};
}

class MatrixReader {
 public:
  MatrixReader(const TextFile& file, int most_ports)
      : file_(file),
        csv_(split_matrix(file, most_ports)),
        rows_(csv_.rows()),
        most_ports_(most_ports) {}

  MatrixFile read() && {
    skip_titles_and_notes();
    if (rows_.empty()) throw InputError({file_.name()}, "holds no matrix");
    left_ = rows_.front().cells.size();
    for (const Csv::Row& row : rows_) {
      left_ = std::min(left_, indent(row));
      right_ = std::max(right_, extent(row));
    }
    if (!read_headed_list() && !read_bare_list()) read_table();
    if (!matrix_.has_sizes) warn_of_unit_above();
    return std::move(matrix_);
  }

 private:
  /// Ports by name, numbered in the order in which they appear.
  using PortNames = std::map<std::string_view, int>;

  [[noreturn]] void refuse(const Csv::Row& row, std::size_t column, std::string_view why) const {
    throw InputError(file_.location(row.line),
                     fmt::format("row {}, column {}: {}", row.line, column + 1, why));
  }

  void warn(int line, std::string_view what) {
    matrix_.warnings.push_back(fmt::format("{}: {}", to_string(file_.location(line)), what));
  }

  [[nodiscard]] std::string_view cell(const Csv::Row& row, std::size_t column) const {
    if (column >= row.cells.size()) refuse(row, row.cells.size(), "is missing; the row is short");
    return row.cells[column];
  }

  [[nodiscard]] std::vector<std::string_view> column_of(Rows rows, std::size_t column) const {
    std::vector<std::string_view> cells;
    for (const Csv::Row& row : rows) cells.push_back(cell(row, column));
    return cells;
  }

  void set_ports(std::int64_t ports) {
    require_ports_within(file_, ports, most_ports_);
    matrix_.ports = std::max(matrix_.ports, static_cast<int>(ports));
  }

  int port_named(std::string_view name, PortNames& ports) {
    const auto [found, is_new] = ports.emplace(name, static_cast<int>(ports.size()));
    if (is_new) {
      set_ports(std::ssize(ports));
      matrix_.labels.emplace_back(name);
      if (!lower_case_labels_.insert(lower_case(name)).second) {
        matrix_.warnings.push_back(
            fmt::format("{}: \"{:.40}\" differs from another port's name only in case, and is a "
                        "port of its own",
                        file_.name(), name));
      }
    }
    return found->second;
  }

  void skip_titles_and_notes() {
    while (rows_.size() > 1 && is_title(rows_[0], rows_[1])) rows_ = rows_.subspan(1);
    while (rows_.size() > 1) {
      const Csv::Row& last = rows_.back();
      const std::string_view label = first_filled(last);
      const bool is_note = extent(last) == indent(last) + 1 && indent(last) <= indent(rows_[1]) &&
                           is_name(label) && std::ranges::count(rows_[0].cells, label) == 0;
      if (!is_note && !is_total(label)) return;
      warn(last.line, fmt::format("skipped the row \"{}\"", label));
      rows_ = rows_.first(rows_.size() - 1);
    }
  }

  [[nodiscard]] bool is_title(const Csv::Row& row, const Csv::Row& next) const {
    const std::size_t margin = indent(row);
    if (margin > indent(rows_.back()) || !is_name(first_filled(row))) return false;
    const bool is_narrow = extent(row) == margin + 1 ||
                           (extent(row) == margin + 2 && extent(rows_.back()) > margin + 3);
    const bool is_above_header =
        std::ranges::none_of(row.cells, is_amount) && std::ranges::none_of(next.cells, is_amount) &&
        std::ranges::count_if(next.cells, is_name) >= 2 && extent(row) < extent(next);
    return is_narrow || is_above_header;
  }

  /// A title or a label may name a unit for another reason, so it is not applied.
  void warn_of_unit_above() {
    for (const Csv::Row& row : Rows(csv_.rows().data(), rows_.data() + 1)) {
      for (const std::string_view text : row.cells) {
        const std::string_view unit = unit_named_in(text);
        if (unit.empty()) continue;
        return warn(row.line, fmt::format("the unit \"{}\" is not applied; amounts are plain "
                                          "numbers or bytes unless written like 4MB",
                                          unit));
      }
    }
  }

  void take_unit_of_heading(const Csv::Row& header, std::size_t column) {
    const std::string_view unit = unit_named_in(cell(header, column));
    if (!lower_case(unit).ends_with('b')) return;
    try {
      heading_unit_ = parse_bytes(fmt::format("1{}", unit));
    } catch (const InputError& error) {
      refuse(header, column, fmt::format("\"{}\" {}", unit, error.what()));
    }
    matrix_.has_sizes = true;
  }

  [[nodiscard]] double parse_amount(std::string_view text) {
    const std::string_view digits = is_size(text) ? Csv::digits_of_size(text) : text;
    const std::optional<double> number = csv_.number(digits);
    if (!number) {
      throw InputError(Csv::is_number(digits)
                           ? "marks decimals unlike the rest of the file; use one mark throughout"
                           : "is not a number");
    }
    if (*number < 0) throw InputError("is negative; write zero or more");
    if (const std::string_view unit = text.substr(digits.size()); !unit.empty()) {
      matrix_.has_sizes = true;
      return static_cast<double>(parse_bytes(fmt::format("{}{}", *number, unit)));
    }
    if (heading_unit_) return std::round(*number * static_cast<double>(*heading_unit_));
    has_plain_amounts_ |= *number > 0;
    return *number;
  }

  void add_entry(int source, int destination, const Csv::Row& row, std::size_t column) {
    const std::string_view text = cell(row, column);
    if (is_blank(text)) {
      if (std::exchange(has_blanks_, true)) return;
      warn(row.line, fmt::format("column {} is blank; blank cells count as 0", column + 1));
      return;
    }
    try {
      const double amount = parse_amount(text);
      if (matrix_.has_sizes && has_plain_amounts_) {
        throw InputError("mixes amounts with and without units; give all a unit, or none");
      }
      if (amount > 0) matrix_.entries.push_back({source, destination, amount});
    } catch (const InputError& error) {
      refuse(row, column, fmt::format("\"{:.40}\" {}", text, error.what()));
    }
  }

  bool read_headed_list() {
    const Csv::Row& header = rows_.front();
    const std::optional<std::size_t> source = find_heading(header.cells, kSourceNames);
    const std::optional<std::size_t> destination = find_heading(header.cells, kDestinationNames);
    if (!source || !destination) return false;
    // In a table, "src\dst" may stand in the corner, and "dst 0", "dst 1"... above the columns.
    if (find_heading(Cells(header.cells).subspan(*destination + 1), kDestinationNames)) {
      return false;
    }
    std::optional<std::size_t> amount = find_heading(header.cells, kAmountNames);
    if (!amount && extent(header) - left_ == 3) amount = 3 * (left_ + 1) - *source - *destination;
    if (!amount || *amount >= header.cells.size()) {
      throw InputError(file_.location(header.line), "no column is headed \"amount\"; name one so");
    }
    warn_of_rival_heading(*source, kSourceNames);
    warn_of_rival_heading(*amount, kAmountNames);
    read_list(rows_.subspan(1), {*source, *destination, *amount}, extent(header));
    return true;
  }

  void warn_of_rival_heading(std::size_t taken, Cells names) {
    const Cells headings = Cells(rows_[0].cells).subspan(taken);
    if (const std::optional<std::size_t> rival = find_heading(headings.subspan(1), names)) {
      warn(rows_[0].line, fmt::format("took the column \"{}\" as the {}, and not \"{}\"",
                                      headings[0], names[0], headings[*rival + 1]));
    }
  }

  /// A table seldom has anything on its diagonal, and a list seldom has a port send to itself.
  void warn_if_table_suits_list(Rows rows) {
    bool has_diagonal = false;
    for (std::size_t port = 0; port < rows.size(); ++port) {
      if (cell(rows[port], left_) == cell(rows[port], left_ + 1)) return;
      has_diagonal |= to_number(cell(rows[port], left_ + port)) > 0;
    }
    if (!has_diagonal) return;
    warn(rows_[0].line,
         "read as a table of 3 ports; if it is a list, head it source,destination,amount");
  }

  bool read_bare_list() {
    if (right_ - left_ != 3 || cell(rows_[0], left_).empty()) return false;
    const bool has_header = std::ranges::none_of(rows_[0].cells, is_amount);
    const Rows rows = rows_.subspan(has_header ? 1 : 0);
    const auto are_all = [&](std::size_t column, auto test) {
      return std::ranges::all_of(column_of(rows, column), test);
    };
    if (rows.empty()) return false;
    const bool has_names = are_all(left_, is_name) && are_all(left_ + 1, is_name);
    if (!has_names) {
      if (!are_all(left_, is_port_number) || !are_all(left_ + 1, is_port_number)) return false;
      // Three rows of three numbers are a table, and so are two under their labels.
      if (rows.size() == 3) warn_if_table_suits_list(rows);
      if (rows.size() == 3 || (has_header && rows.size() == 2)) return false;
      warn(rows_[0].line,
           "read as source,destination,amount rows; a header of those words says so");
    }
    read_list(rows, {left_, left_ + 1, left_ + 2}, right_);
    return true;
  }

  void read_list(Rows rows, std::array<std::size_t, 3> columns, std::size_t width) {
    const auto [source, destination, amount] = columns;
    if (rows.size() < rows_.size()) take_unit_of_heading(rows_[0], amount);
    const bool has_names = !rows.empty() && !Csv::is_number(cell(rows[0], source));
    PortNames names;
    const auto port_in = [&](const Csv::Row& row, std::size_t column) {
      const std::string_view text = cell(row, column);
      if (text.empty()) refuse(row, column, "is empty; name a port");
      if (has_names) return port_named(text, names);
      const double port = to_number(text).value_or(-1);
      if (port < 0 || port >= most_ports_ || port != static_cast<int>(port)) {
        refuse(row, column,
               fmt::format("\"{:.40}\" is not a port from 0 to {}", text, most_ports_ - 1));
      }
      set_ports(static_cast<int>(port) + 1);
      return static_cast<int>(port);
    };
    for (const Csv::Row& row : rows) {
      if (extent(row) > width) refuse(row, width, "is one cell too many");
      const int from = port_in(row, source);
      add_entry(from, port_in(row, destination), row, amount);
    }
  }

  [[nodiscard]] bool has_table_header() const {
    if (rows_.size() < 2) return false;
    const Cells top = Cells(rows_[0].cells).first(extent(rows_[0])).subspan(left_);
    if (is_amount(top[0])) return top.size() + 1 == rows_.size() && are_counted(top);
    if (std::ranges::none_of(top, is_amount)) return std::ranges::any_of(top, is_name);
    // Numbers under a corner label the ports only if the first column's do too.
    const std::vector<std::string_view> side = column_of(rows_.subspan(1), left_);
    return are_rising_port_numbers(top.subspan(1)) && (top[0].empty() || side.size() > 1) &&
           (are_rising_port_numbers(side) || (top[0].empty() && is_name(side[0])));
  }

  /// Where most rows end, so that a ragged row is blamed and not its neighbours.
  [[nodiscard]] std::size_t usual_end(Rows rows) const {
    std::map<std::size_t, int> counts;
    for (const Csv::Row& row : rows) ++counts[std::min(row.cells.size(), right_)];
    const std::size_t square = left_ + rows.size();
    return std::ranges::max_element(
               counts, {},
               [=](const auto& count) { return std::pair(count.second, count.first == square); })
        ->first;
  }

  void read_table() {
    const bool has_header = has_table_header();
    const Rows rows = rows_.subspan(has_header ? 1 : 0);
    // Ports that receive nothing may have left the outer columns of an unlabelled table blank.
    if (!has_header && rows[0].cells.size() == rows.size()) {
      left_ = 0;
      right_ = std::max(right_, rows.size());
    }
    const std::size_t end = usual_end(rows);
    for (const Csv::Row& row : rows) {
      if (row.cells.size() >= end && extent(row) <= end) continue;
      refuse(row, std::min(row.cells.size(), end),
             fmt::format("the row has {}, but others have {}",
                         format_count(std::ssize(row.cells), "cell"), end));
    }

    std::vector<std::string_view> senders = column_of(rows, left_);
    const bool has_spare_column = end - left_ == rows.size() + 1;
    const bool has_senders = 2 * std::ranges::count_if(senders, is_name) > std::ssize(senders) ||
                             (has_header && rows_[0].cells[left_].empty()) ||
                             (has_spare_column && (has_header || are_counted(senders)));
    if (!has_senders) senders.clear();
    const std::size_t first = left_ + (has_senders ? 1 : 0);
    const std::vector<std::string_view> receivers =
        has_header ? read_receivers(end - first) : std::vector<std::string_view>();
    const std::vector<int> destinations =
        number_ports(rows, senders, receivers, has_header ? receivers.size() : end - first);
    for (std::size_t source = 0; source < rows.size(); ++source) {
      for (std::size_t at = 0; at < destinations.size(); ++at) {
        add_entry(static_cast<int>(source), destinations[at], rows[source], first + at);
      }
    }
    if (ends_in_totals(matrix_)) {
      warn(rows.back().line,
           "the last row and column look like totals, but are read as a port; label them Total to "
           "skip them");
    }
  }

  /// The header's last `count` labels, as R writes no corner; less a column of totals.
  std::vector<std::string_view> read_receivers(std::size_t count) {
    const Csv::Row& header = rows_[0];
    const std::size_t end = extent(header);
    if (end < left_ + count || end > left_ + count + 1 || count == 0) {
      refuse(header, end - 1,
             fmt::format("the header does not fit the {} columns below it", count));
    }
    const Cells cells = Cells(header.cells).subspan(end - count, count);
    std::vector<std::string_view> labels(cells.begin(), cells.end());
    if (is_total(labels.back())) {
      warn(header.line, fmt::format("skipped the column \"{}\"", labels.back()));
      labels.pop_back();
    }
    return labels;
  }

  /// Row i is port i. Returns each column's port: by its label if rows and columns share labels,
  /// as they may then differ in order and number, and otherwise by its place.
  std::vector<int> number_ports(Rows rows, Cells senders, Cells receivers, std::size_t columns) {
    PortNames names;
    for (std::size_t row = 0; row < senders.size(); ++row) {
      if (senders[row].empty()) refuse(rows[row], left_, "is empty, but other rows have labels");
      if (port_named(senders[row], names) == static_cast<int>(row)) continue;
      refuse(rows[row], left_, fmt::format("\"{:.40}\" labels an earlier row too", senders[row]));
    }
    std::vector<int> ports(columns);
    if (std::ranges::any_of(receivers, [&](auto name) { return names.contains(name); })) {
      for (std::size_t at = 0; at < columns; ++at) {
        if (!names.contains(receivers[at])) {
          warn(rows_[0].line, fmt::format("\"{}\" has no row, so it sends nothing", receivers[at]));
        }
        ports[at] = port_named(receivers[at], names);
        if (std::ranges::count(std::span(ports).first(at), ports[at]) == 0) continue;
        refuse(rows_[0], left_ + 1 + at,
               fmt::format("\"{:.40}\" labels an earlier column too", receivers[at]));
      }
      return ports;
    }
    if (columns != rows.size()) {
      refuse(rows[std::min(columns, rows.size() - 1)], left_,
             fmt::format("the table has {} and {} of amounts; it needs one of each for every port",
                         format_count(std::ssize(rows), "row"),
                         format_count(static_cast<std::int64_t>(columns), "column")));
    }
    set_ports(std::ssize(rows));
    if (senders.empty()) matrix_.labels.assign(receivers.begin(), receivers.end());
    std::iota(ports.begin(), ports.end(), 0);
    return ports;
  }

  const TextFile& file_;
  Csv csv_;
  Rows rows_;
  int most_ports_;
  /// The columns in use are those from left_ up to right_.
  std::size_t left_ = 0;
  std::size_t right_ = 0;
  bool has_blanks_ = false;
  bool has_plain_amounts_ = false;
  std::optional<Bytes> heading_unit_;
  std::set<std::string> lower_case_labels_;
  MatrixFile matrix_;
};

}  // namespace

MatrixFile read_matrix(const TextFile& file, int most_ports) {
  return MatrixReader(file, most_ports).read();
}

}  // namespace sennit
