#pragma once

#include <vector>

#include "collective/hierarchy.h"
#include "workload/program.h"

namespace sennit::workload {

/// The nodes and rails of all groups that lie alike, as groups that an engine can run.
class Teams {
 public:
  explicit Teams(collective::Hierarchy hierarchy);

  /// Its ranks are a group's members.
  [[nodiscard]] const collective::Hierarchy& hierarchy() const { return hierarchy_; }

  /// The team that has `member`, out of `whole`. It points into this object.
  [[nodiscard]] Group team(collective::Reach reach, const Group& whole, int member) const;

 private:
  collective::Hierarchy hierarchy_;
  // All are empty if the members are in order, and so evenly spaced.
  std::vector<Selection> nodes_;
  std::vector<Selection> rails_;
  std::vector<Selection> rails_in_sites_;  // Site by site.
};

}  // namespace sennit::workload
