#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "study/plan/framework.h"
#include "study/plan/job_reader.h"
#include "study/plan/open_keys.h"
#include "study/plan/step_forecast.h"
#include "training/memory.h"

namespace sennit::study {

std::vector<SearchKey> layout_search_keys(int job);

/// What a LayoutSpace leaves out, for the user.
inline constexpr std::string_view kLayoutNarrowing =
    "Layers are split by default or to even out the stages. An interleave above 8 must divide the "
    "layers evenly. Each kind of recomputation covers the fewest layers that fit, and is tried "
    "only "
    "where memory needs it. Replicas of shards are tried for each site, and under resharding for "
    "groups of 1, 4, 16 or more nodes.";

/// The layouts that a training job may have, as a tree: each level settles more of one.
class LayoutSpace {
 public:
  struct Node {
    Layout layout;
    Settled settled = Settled::kNothing;
    Forecast step;
  };

  /// `document` has no freed keys left. `framework` may be null. Throws an InputError if the
  /// scenario is bad whatever the layout.
  LayoutSpace(const scenario::Document& document, int job, OpenKeys keys,
              const Framework* framework);

  /// The nodes below one. Those that are wholly settled fit in memory. It gives only some of the
  /// root's if `go_on` returns false.
  [[nodiscard]] std::vector<Node> children(const Node& parent, const std::function<bool()>& go_on);

  /// The job's keys that state a layout, without those that are fixed.
  [[nodiscard]] std::vector<Edit> edits_for(const Layout& layout) const;
  /// Whether the scenario's reader and the framework accept the layout.
  [[nodiscard]] bool accepts(const Layout& layout);

  /// Why there is no layout, once the whole tree has been searched and has had no leaf.
  [[nodiscard]] std::string why_empty() const;
  /// What the framework lacks, of that which the search came upon.
  [[nodiscard]] const std::set<std::string_view>& kept_out() const { return kept_out_; }
  [[nodiscard]] const TrainingReader& reader() const { return reader_; }

 private:
  struct Closest {
    Layout layout;
    Settled settled;
    training::MemoryUsage usage;
  };

  void read_base();
  void read_fixed();
  void read_schedules();

  [[nodiscard]] std::vector<int> options(std::string_view key, int whole) const;
  [[nodiscard]] bool allows(std::string_view key, int value) const;
  [[nodiscard]] bool suits_heads(const training::ParallelGrid& grid) const;
  [[nodiscard]] bool suits_sites(const training::ParallelGrid& grid) const;
  [[nodiscard]] std::vector<training::ParallelGrid> dense_grids() const;
  [[nodiscard]] std::vector<training::ParallelGrid> with_experts(training::ParallelGrid grid) const;
  [[nodiscard]] std::vector<int> replica_counts(const Layout& layout) const;
  [[nodiscard]] std::vector<int> interleaves(const Layout& layout) const;
  [[nodiscard]] std::vector<std::vector<int>> splits(Layout layout);

  std::vector<Layout> degrees(const std::function<bool()>& go_on) const;
  std::vector<Layout> shardings(Layout layout);
  std::vector<Layout> pipelines(Layout layout);
  std::vector<Layout> recomputations(Layout layout);
  std::optional<Layout> with_fewest_layers(Layout layout);

  /// It lasts until the next call.
  const training::TrainingSetup& setup_of(const Layout& layout);
  bool suits_framework(const Layout& layout, Settled step);
  bool fits(const Layout& layout);
  bool could_fit(Layout layout);
  bool note_memory(const Layout& layout, Settled settled, const training::MemoryUsage& usage);

  OpenKeys keys_;
  const Framework* framework_;
  TrainingReader reader_;
  TrafficTimes traffic_;
  training::TrainingSetup setup_;
  std::map<std::string_view, int> fixed_;  // Numbers, flags and choices, by key.
  std::vector<int> fixed_layers_;
  std::vector<std::pair<std::string_view, training::SchedulePointer>> schedules_;
  training::SchedulePointer plain_schedule_;  // It stands in until one is chosen.
  std::vector<int> site_sizes_;
  std::map<std::pair<int, int>, int> expert_nodes_;  // By ep and expert_tp.

  std::optional<Closest> closest_;  // Of those that do not fit, the one that comes nearest.
  bool has_roomy_degrees_ = false;
  std::string refusal_;
  std::set<std::string_view> kept_out_;
};

}  // namespace sennit::study
