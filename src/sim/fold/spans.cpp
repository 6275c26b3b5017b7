#include "sim/fold/spans.h"

#include <map>

namespace sennit::sim {
namespace {

using workload::Rank;

/// The peers that a representative's twins have where it has one, by twin.
using Peers = std::unordered_map<Rank, Rank>;

Peers peers_like(const Fold& fold, int job, const Span& span) {
  const bool sends = span.kind != Span::Kind::kReceive;
  const Fold::Channel channel =
      sends ? fold.channel(job, span.rank, span.peer) : fold.channel(job, span.peer, span.rank);
  Peers peers;
  for (const TieId tie : channel.twins->ids) {
    const workload::Group& ends = fold.group_of(tie);
    peers[ends.rank_of(sends ? 0 : 1)] = ends.rank_of(sends ? 1 : 0);
  }
  return peers;
}

}  // namespace

bool has_watched_twin(const Fold& fold, int job, Rank rank, const RunOptions& options) {
  return options.watch && fold.folds(job) &&
         std::ranges::any_of(fold.twins_of(job, rank),
                             [&](Rank twin) { return options.watch(job, twin); });
}

void unfold_spans(const Fold& fold, int job, const RunOptions& options, std::vector<Span>& spans) {
  if (!fold.folds(job)) return;
  std::map<Rank, std::vector<Span>> by_representative;
  for (const Span& span : std::exchange(spans, {})) by_representative[span.rank].push_back(span);
  for (const auto& [rank, own] : by_representative) {
    std::map<std::pair<Span::Kind, Rank>, Peers> peers;
    for (const Rank twin : fold.twins_of(job, rank)) {
      if (!options.watch(job, twin)) continue;
      for (const Span& span : own) {
        spans.emplace_back(span).rank = twin;
        if (span.peer == workload::kAnyRank) continue;
        const auto [known, is_new] = peers.try_emplace({span.kind, span.peer});
        if (is_new) known->second = peers_like(fold, job, span);
        spans.back().peer = known->second.at(twin);
      }
    }
  }
}

}  // namespace sennit::sim
