#include "fabric/htsim_topology.h"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "core/strings.h"
#include "fabric/topology.h"
#include "io/word_file.h"

namespace sennit::fabric {
namespace {

constexpr auto kHeaderKeywords =
    std::to_array<std::string_view>({"Nodes", "Tiers", "Podsize", "Tier"});
constexpr auto kTierKeywords = std::to_array<std::string_view>(
    {"Tier", "Downlink_speed_Gbps", "Downlink_Latency_ns", "Radix_Down", "Radix_Up",
     "Oversubscribed", "Bundle", "Switch_Latency_ns", "Queue_Up", "Queue_Down"});

constexpr std::int64_t kMaxLatencyNs = 1'000'000'000;
constexpr std::int64_t kMaxGbps = 100'000;

/// The keywords of the header, or of one tier.
class Block {
 public:
  Block(const TextFile& file, std::string title, int line)
      : file_(&file), title_(std::move(title)), line_(line) {}

  void set(std::string_view keyword, std::int64_t value, int line) {
    if (!values_.try_emplace(keyword, Value{value, line}).second) {
      throw InputError(file_->location(line),
                       fmt::format("{} is given twice in {}; remove one", keyword, title_));
    }
  }

  [[nodiscard]] bool has(std::string_view keyword) const { return values_.contains(keyword); }

  [[nodiscard]] int get(std::string_view keyword, std::int64_t min, std::int64_t max,
                        std::optional<int> fallback = {}) const {
    if (!has(keyword)) {
      if (fallback) return *fallback;
      throw InputError(file_->location(line_), fmt::format("{} lacks {}; add it", title_, keyword));
    }
    const std::int64_t value = values_.at(keyword).number;
    if (value < min || value > max) {
      refuse(keyword, fmt::format("is out of range; write {} to {}", min, max));
    }
    return static_cast<int>(value);
  }

  [[nodiscard]] Location location(std::string_view keyword) const {
    return file_->location(has(keyword) ? values_.at(keyword).line : line_);
  }

  [[noreturn]] void refuse(std::string_view keyword, std::string_view problem) const {
    const std::string value = has(keyword) ? fmt::format(" {}", values_.at(keyword).number) : "";
    throw InputError(location(keyword), fmt::format("{}{} {}", keyword, value, problem));
  }

 private:
  struct Value {
    std::int64_t number;
    int line;
  };

  const TextFile* file_;
  std::string title_;
  int line_;
  std::map<std::string_view, Value> values_;
};

/// The header, and then each tier.
std::vector<Block> read_blocks(const TextFile& file, std::vector<std::string>& warnings) {
  std::vector<Block> blocks{{file, "the header", 1}};
  for (WordFile lines(file, kHeaderKeywords, warnings); lines.next_line();) {
    const std::vector<std::string_view>& words = lines.words();
    const int line = lines.location().line;
    const std::span<const std::string_view> known =
        blocks.size() == 1 ? std::span<const std::string_view>(kHeaderKeywords) : kTierKeywords;
    const auto keyword = std::ranges::find(known, lower_case(words[0]), lower_case);
    if (keyword == known.end()) {
      lines.refuse(
          fmt::format("\"{}\" is no keyword here; {}", words[0], suggest(words[0], known)));
    }
    const std::optional<std::int64_t> value =
        words.size() == 2 ? lines.value(*keyword, words[1], to_integer) : std::nullopt;
    if (!value) lines.refuse(fmt::format("{} takes one whole number", *keyword));
    if (*keyword != "Tier") {
      blocks.back().set(*keyword, *value, line);
    } else if (*value == std::ssize(blocks) - 1) {
      blocks.emplace_back(file, fmt::format("Tier {}", *value), line);
    } else {
      lines.refuse(
          fmt::format("Tier {} is out of order; Tier {} comes next", *value, blocks.size() - 1));
    }
  }
  return blocks;
}

Tier read_tier(const Block& block, bool is_leaf, bool is_top) {
  const int downlinks = block.get("Radix_Down", 1, kMaxPorts / 2);
  const int bundle = block.get("Bundle", 1, is_leaf ? 1 : downlinks, 1);
  if (downlinks % bundle != 0) block.refuse("Bundle", "does not divide Radix_Down");
  if (is_top && block.has("Radix_Up")) {
    block.refuse("Radix_Up", "is on the top tier, which has no uplinks; remove it");
  }
  return {.children = downlinks / bundle,
          .bundle = bundle,
          .uplinks = is_top ? 0 : block.get("Radix_Up", 1, kMaxPorts / 2),
          .rate = 1_Gbps * block.get("Downlink_speed_Gbps", 1, kMaxGbps),
          .delay = 1ns * block.get("Downlink_Latency_ns", 1, kMaxLatencyNs),
          .switch_delay = 1ns * block.get("Switch_Latency_ns", 0, kMaxLatencyNs, 0)};
}

/// The file states several things twice, and a mismatch means that one of them is a slip.
void check_agreement(const std::vector<Block>& blocks, const ClosShape& shape) {
  std::int64_t hosts = 1;
  for (std::size_t index = 0; index < shape.tiers.size(); ++index) {
    const Tier& tier = shape.tiers[index];
    const Block& block = blocks[index + 1];
    hosts *= tier.children;
    if (index == 1 && blocks[0].has("Podsize") && blocks[0].get("Podsize", 1, kMaxGpus) != hosts) {
      blocks[0].refuse(
          "Podsize",
          fmt::format("disagrees with the radixes of tiers 0 and 1, which make pods of {}", hosts));
    }
    if (tier.uplinks == 0) {
      if (block.get("Oversubscribed", 1, kMaxPorts, 1) != 1) {
        block.refuse("Oversubscribed", "is on the top tier, which has no uplinks; remove it");
      }
      continue;
    }
    const Tier& above = shape.tiers[index + 1];
    if (tier.uplinks % above.bundle != 0) {
      block.refuse("Radix_Up", "is no multiple of the next tier's Bundle");
    }
    const double by_ports = static_cast<double>(tier.downlinks()) / tier.uplinks;
    const double by_rate = (tier.rate * tier.downlinks()) / (above.rate * tier.uplinks);
    const int stated = block.get("Oversubscribed", 1, kMaxPorts, 1);
    if (block.has("Oversubscribed") && stated != by_rate && stated != by_ports) {
      block.refuse(
          "Oversubscribed",
          fmt::format("disagrees with the tier's ports and rates, which give {:g}", by_rate));
    }
  }
  if (hosts < shape.gpus) {
    blocks[0].refuse("Nodes", fmt::format("is more than the {} that these radixes hold", hosts));
  }
}

}  // namespace

ClosShape read_htsim_topology(const TextFile& file, std::vector<std::string>& warnings) {
  const std::vector<Block> blocks = read_blocks(file, warnings);
  ClosShape shape{.gpus = blocks[0].get("Nodes", 1, kMaxGpus)};
  const int tiers = blocks[0].get("Tiers", 1, 3);
  if (tiers != std::ssize(blocks) - 1) {
    blocks[0].refuse("Tiers",
                     fmt::format("disagrees with the file, which describes {}", blocks.size() - 1));
  }
  for (int tier = 0; tier < tiers; ++tier) {
    const Block& block = blocks[tier + 1];
    shape.tiers.push_back(read_tier(block, tier == 0, tier + 1 == tiers));
    for (const std::string_view keyword : {"Queue_Up", "Queue_Down"}) {
      if (!block.has(keyword)) continue;
      warnings.push_back(fmt::format(
          "{}: {} is not applied, as htsim_uec does not apply it; set switch.queue_limit",
          to_string(block.location(keyword)), keyword));
    }
  }
  check_agreement(blocks, shape);
  if (shape.is_oversized()) {
    blocks[0].refuse("Tiers", "is too large to simulate with these radixes; lower it or them");
  }
  return shape;
}

}  // namespace sennit::fabric
