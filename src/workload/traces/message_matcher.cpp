#include "workload/traces/message_matcher.h"

#include <array>

namespace sennit::workload::traces {

MessageMatcher::MessageMatcher(const RankTrace& rank) {
  const auto receives = [](const Task& task) { return task.kind == Task::Kind::kReceive; };
  for (const Task& task : rank.tasks) {
    if (receives(task) && is_wildcard(task)) wildcards_.emplace(task.peer, task.tag);
  }
  if (wildcards_.empty()) return;
  for (const Task& task : rank.tasks) {
    if (receives(task) && !is_wildcard(task)) --spare_[{task.peer, task.tag}];
  }
}

void MessageMatcher::expect(Rank from, const Task& send) {
  if (!wildcards_.empty()) ++spare_[{from, send.tag}];
}

std::optional<TaskIndex> MessageMatcher::post_send(TaskId id, const Task& send) {
  const Envelope exact{id.rank, send.tag};
  const std::array suited{exact, Envelope{id.rank, kAnyTag}, Envelope{kAnyRank, send.tag},
                          Envelope{kAnyRank, kAnyTag}};
  for (const Envelope& wanted : suited) {
    const auto match = posted_receives_.lower_bound(wanted);
    if (match == posted_receives_.end() || match->first != wanted) continue;
    if (wanted != exact) {
      if (spare_[exact] <= 0) break;
      --spare_[exact];
    }
    return posted_receives_.extract(match).mapped();
  }
  for (const Envelope& wanted : suited) {
    if (wildcards_.contains(wanted)) candidates_.emplace(wanted, arrival_count_);
  }
  unexpected_.emplace(arrival_count_, UnexpectedMessage{id, exact});
  unexpected_by_envelope_.emplace(exact, arrival_count_++);
  return std::nullopt;
}

std::optional<TaskId> MessageMatcher::post_receive(TaskIndex index, const Task& receive) {
  const Envelope wanted{receive.peer, receive.tag};
  if (is_wildcard(receive)) {
    // The spare counts only fall, so a candidate that is skipped now can never match later.
    for (auto candidate = candidates_.lower_bound(wanted);
         candidate != candidates_.end() && candidate->first == wanted;) {
      const auto arrival = unexpected_.find(candidate->second);
      candidate = candidates_.erase(candidate);
      if (arrival == unexpected_.end() || spare_[arrival->second.envelope] <= 0) continue;
      --spare_[arrival->second.envelope];
      return claim(unexpected_by_envelope_.lower_bound(arrival->second.envelope));
    }
  } else if (const auto match = unexpected_by_envelope_.lower_bound(wanted);
             match != unexpected_by_envelope_.end() && match->first == wanted) {
    return claim(match);
  }
  posted_receives_.emplace(wanted, index);
  return std::nullopt;
}

std::optional<TaskId> MessageMatcher::first_unmatched() const {
  if (unexpected_.empty()) return std::nullopt;
  return unexpected_.begin()->second.send;
}

TaskId MessageMatcher::claim(std::multimap<Envelope, std::uint64_t>::iterator entry) {
  return unexpected_.extract(unexpected_by_envelope_.extract(entry).mapped()).mapped().send;
}

}  // namespace sennit::workload::traces
