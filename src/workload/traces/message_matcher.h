#pragma once

#include <map>
#include <optional>
#include <set>

#include "workload/traces/trace.h"

namespace sennit::workload::traces {

/// Matches the sends to one rank with its receives as MPI does: by source and tag, in the order of
/// posting. A wildcard receive skips any message that an exact receive will need.
class MessageMatcher {
 public:
  explicit MessageMatcher(const RankTrace& rank);

  /// Call this for every send to the rank, before any is posted.
  void expect(Rank from, const Task& send);

  /// Each returns the matching task, or else queues its own until a match is posted.
  std::optional<TaskIndex> post_send(TaskId id, const Task& send);
  std::optional<TaskId> post_receive(TaskIndex index, const Task& receive);

  /// The earliest send that no receive has taken.
  [[nodiscard]] std::optional<TaskId> first_unmatched() const;

 private:
  using Envelope = std::pair<Rank, std::int64_t>;

  struct UnexpectedMessage {
    TaskId send;
    Envelope envelope;
  };

  static bool is_wildcard(const Task& receive) {
    return receive.peer == kAnyRank || receive.tag == kAnyTag;
  }
  TaskId claim(std::multimap<Envelope, std::uint64_t>::iterator entry);

  std::set<Envelope> wildcards_;  // The wildcard envelopes that the rank's receives use.
  /// For each envelope, the sends that no exact receive needs. It is kept only if the rank has
  /// wildcards.
  std::map<Envelope, std::int64_t> spare_;
  std::multimap<Envelope, TaskIndex> posted_receives_;
  /// MPI's unexpected-message queue, in the order of arrival.
  std::map<std::uint64_t, UnexpectedMessage> unexpected_;
  std::multimap<Envelope, std::uint64_t> unexpected_by_envelope_;
  /// The unexpected messages that fit each wildcard, in order. Some may have been taken since.
  std::multimap<Envelope, std::uint64_t> candidates_;
  std::uint64_t arrival_count_ = 0;
};

}  // namespace sennit::workload::traces
