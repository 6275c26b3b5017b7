#include "workload/htsim_matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "io/word_file.h"

namespace sennit::workload {
namespace {

constexpr auto kLineKeywords = std::to_array<std::string_view>(
    {"nodes", "connections", "triggers", "failures", "trigger", "failure"});
constexpr auto kFlowKeywords = std::to_array<std::string_view>(
    {"id", "start", "size", "trigger", "send_done_trigger", "recv_done_trigger", "msg", "prio"});

constexpr std::int64_t kMaxId = 999'999'999;
constexpr double kMaxStartUs = 1e12;

/// htsim's own generators write picoseconds, which its programs, and we, read as microseconds.
constexpr Duration kSuspiciousStart = 1s;

class MatrixReader {
 public:
  MatrixReader(const TextFile& file, std::vector<std::string>& warnings)
      : file_(file), lines_(file, kLineKeywords, warnings), warnings_(warnings) {}

  FlowTrace read() && {
    while (lines_.next_line())
      read_line(lower_case(fmt::to_string(fmt::join(lines_.words(), " "))));
    check_count("connections", std::ssize(trace_.flows));
    check_count("triggers", std::ssize(trace_.triggers));
    check_count("failures", 0);
    if (trace_.flows.empty()) {
      throw InputError({file_.name()},
                       "holds no flows; write lines like \"0->1 start 0 size 2000000\"");
    }
    for (const auto& [trigger, line] : named_triggers_) {
      if (!declared_triggers_.contains(trigger)) {
        throw InputError(
            file_.location(line),
            fmt::format("trigger {0} is never declared; add \"trigger id {0} oneshot\"", trigger));
      }
    }
    return std::move(trace_);
  }

 private:
  using Words = std::vector<std::string_view>;

  struct Count {
    std::int64_t value;
    int line;
  };

  [[noreturn]] void refuse(std::string_view problem) const { lines_.refuse(problem); }

  void warn_once(std::string_view topic, std::string_view message) {
    if (warned_.insert(topic).second) {
      warnings_.push_back(fmt::format("{}: {}", to_string(lines_.location()), message));
    }
  }

  void read_line(std::string_view text) {
    if (const std::size_t arrow = text.find("->"); arrow != std::string_view::npos) {
      return read_flow(trim(text.substr(0, arrow)), split_words(text.substr(arrow + 2)));
    }
    const Words words = split_words(text);
    if (std::ranges::find(kLineKeywords, words[0]) == kLineKeywords.end()) {
      refuse(fmt::format("\"{}\" starts neither a flow (SRC->DST) nor a keyword's line; {}",
                         words[0], suggest(words[0], kLineKeywords)));
    }
    if (words[0] == "trigger") return read_trigger(words);
    if (words[0] == "failure") {
      refuse(
          "failure lines are not read; add a [[fault]] to the scenario, such as kind = \"down\", "
          "target = \"plane0/spine2/up1\"");
    }
    if (words.size() != 2) refuse(fmt::format("{} takes one whole number", words[0]));
    const std::int64_t max = words[0] == "connections" ? kMaxListedFlows : kMaxId;
    const Count count{lines_.integer(words[0], words[1], 0, max), lines_.location().line};
    if (!counts_.try_emplace(std::string(words[0]), count).second) {
      refuse(fmt::format("{} is given twice; remove one", words[0]));
    }
  }

  void read_trigger(const Words& words) {
    const bool is_barrier = words.size() == 6 && words[3] == "barrier" && words[4] == "count";
    const bool is_simple = words.size() == 4 && (words[3] == "oneshot" || words[3] == "multishot");
    if ((!is_barrier && !is_simple) || words[1] != "id") {
      refuse(R"(a trigger is "trigger id K" and then "oneshot", "multishot" or "barrier count C")");
    }
    const auto id = static_cast<std::uint32_t>(lines_.integer("trigger id", words[2], 1, kMaxId));
    if (!declared_triggers_.insert(id).second) {
      refuse(fmt::format("trigger {} is declared twice; remove one", id));
    }
    const std::int64_t activations = is_barrier ? lines_.integer("count", words[5], 1, kMaxId) : 1;
    trace_.triggers.push_back({id, static_cast<int>(activations), words[3] == "multishot"});
  }

  void read_flow(std::string_view source, const Words& words) {
    if (!counts_.contains("nodes")) {
      refuse("a flow comes before the Nodes line; start the file with \"Nodes N\"");
    }
    if (std::ssize(trace_.flows) == kMaxListedFlows) {
      refuse(fmt::format("the file passes the limit of {}", format_count(kMaxListedFlows, "flow")));
    }
    const std::int64_t last_node = counts_.at("nodes").value - 1;
    Flow flow{.from = static_cast<Rank>(lines_.integer("source", source, 0, last_node)),
              .to = static_cast<Rank>(
                  lines_.integer("destination", words.empty() ? "" : words[0], 0, last_node))};
    if (flow.from == flow.to) refuse(fmt::format("node {} sends to itself", flow.from));

    const std::map<std::string_view, std::string_view> fields = fields_of(words);
    if (!fields.contains("size")) refuse("the flow has no size; add \"size BYTES\"");
    if (fields.contains("start") == fields.contains("trigger")) {
      refuse("a flow needs either \"start T\" or \"trigger K\", and not both");
    }
    for (const auto& [keyword, value] : fields) apply(keyword, value, flow);
    if (const auto id = fields.find("id"); id != fields.end()) {
      // Messages that share an id share a connection, as all flows between two nodes do here.
      const bool is_new = flow_ids_.insert(lines_.integer("id", id->second, 0, kMaxId)).second;
      if (!is_new && !fields.contains("msg")) {
        refuse(fmt::format("id {} is used twice; give each flow its own", id->second));
      }
    }
    trace_.add(flow);
  }

  [[nodiscard]] std::map<std::string_view, std::string_view> fields_of(const Words& words) const {
    std::map<std::string_view, std::string_view> fields;
    for (std::size_t at = 1; at < words.size();) {
      const std::string_view keyword = words[at++];
      if (std::ranges::find(kFlowKeywords, keyword) == kFlowKeywords.end()) {
        refuse(fmt::format("\"{}\" is no keyword of a flow; {}", keyword,
                           suggest(keyword, kFlowKeywords)));
      }
      const bool is_bare = keyword == "msg" && (at == words.size() || !to_integer(words[at]));
      if (!is_bare && at == words.size()) refuse(fmt::format("{} lacks its value", keyword));
      if (!fields.try_emplace(keyword, is_bare ? "" : words[at++]).second) {
        refuse(fmt::format("{} is given twice; remove one", keyword));
      }
    }
    return fields;
  }

  void apply(std::string_view keyword, std::string_view value, Flow& flow) {
    if (keyword == "size") {
      flow.size = lines_.integer("size, in bytes with no unit,", value, 1, kLargestFlow);
    }
    if (keyword == "start") flow.start = start_time(value);
    if (keyword == "trigger") flow.awaits = name_trigger(value);
    if (keyword == "send_done_trigger") flow.on_acknowledged = name_trigger(value);
    if (keyword == "recv_done_trigger") flow.on_delivered = name_trigger(value);
    if (keyword == "prio") warn_once("prio", "prio is not applied, as htsim_uec does not apply it");
  }

  Duration start_time(std::string_view text) {
    const double microseconds = lines_.number("start, in microseconds,", text, 0, kMaxStartUs);
    const Duration start(std::llround(microseconds * 1e6));
    if (start >= kSuspiciousStart) {
      warn_once("start", fmt::format("start {} is read as microseconds, which is {}; htsim's "
                                     "generators write picoseconds here",
                                     text, format_duration(start)));
    }
    return start;
  }

  std::uint32_t name_trigger(std::string_view text) {
    const auto id = static_cast<std::uint32_t>(lines_.integer("trigger", text, 1, kMaxId));
    named_triggers_.try_emplace(id, lines_.location().line);
    return id;
  }

  /// A wrong count is the only sign of a file that was cut short.
  void check_count(const std::string& keyword, std::int64_t found) {
    const auto stated = counts_.find(keyword);
    if (stated == counts_.end() || stated->second.value == found) return;
    throw InputError(file_.location(stated->second.line),
                     fmt::format("the header declares {} {}, but the file holds {}; correct the "
                                 "header if the file is whole",
                                 stated->second.value, keyword, found));
  }

  const TextFile& file_;
  WordFile lines_;
  std::vector<std::string>& warnings_;
  FlowTrace trace_;
  std::map<std::string, Count> counts_;
  std::set<std::int64_t> flow_ids_;
  std::set<std::uint32_t> declared_triggers_;
  std::map<std::uint32_t, int> named_triggers_;  // With the line that first names each.
  std::set<std::string_view> warned_;
};

}  // namespace

FlowTrace read_htsim_matrix(const TextFile& file, std::vector<std::string>& warnings) {
  return MatrixReader(file, warnings).read();
}

}  // namespace sennit::workload
