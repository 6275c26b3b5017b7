#pragma once

#include "workload/cost_model.h"

namespace sennit::workload {

/// The simulator's table of costs: which ways to run a request the tuner may take, and the time of
/// each. That is its estimate, or its time in a trial where the fabric has a say.
class Offers final : public collective::Costs {
 public:
  /// `groups` lie alike and run the request side by side. All arguments outlive the table.
  Offers(const Cluster& cluster, const Request& request, CostModel& model,
         std::span<const Group> groups, const collective::PluginGuard& guard);

  [[nodiscard]] collective::Standing standing(const collective::Choice& choice) const override;
  std::int64_t cost(const collective::Choice& choice) override;
  std::int64_t least_cost(const collective::Choice& choice) override;
  [[nodiscard]] double margin(const collective::Choice& rival) const override;

 private:
  [[nodiscard]] collective::Standing standing_of_plan(const collective::Choice& choice) const;
  /// Whether a search of all algorithms takes in one that the library would not offer.
  [[nodiscard]] bool is_worth_a_look(const collective::Algorithm& algorithm,
                                     bool in_hierarchy) const;
  [[nodiscard]] bool has_few_pairs(int peers) const;
  /// Whether the request is an all-to-all that can pass its blocks to their rails.
  [[nodiscard]] bool has_pxn() const;
  /// Whether a form other than a hierarchy may cross between sites, if the group does.
  [[nodiscard]] bool may_stay_flat() const;

  const Cluster& cluster_;
  const Request& request_;
  CostModel& model_;
  const collective::Hierarchy& hierarchy_;
  std::span<const Group> groups_;
  const collective::PluginGuard& guard_;
  Search search_;
  bool runs_trials_ = false;
  bool is_untried_exchange_ = false;  // An all-to-all too large for trials, where flows can meet.
  std::vector<std::pair<collective::Choice, Duration>> tried_;
};

}  // namespace sennit::workload
