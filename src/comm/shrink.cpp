#include "comm/shrink.h"

#include <bit>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "comm/bootstrap/secrets.h"
#include "core/error.h"

namespace sennit::comm {
namespace {

[[noreturn]] void refuse_outcast(int rank) {
  throw Failure(SENNIT_MISMATCH,
                fmt::format("mismatch: the other ranks have gone on without rank {}", rank));
}

/// The survivors meet over a spare Net, whose keys follow from who is gone.
std::pair<Settings, bootstrap::Membership> meet_without(Settings settings, net::Net& net,
                                                        const AlgorithmTable& algorithms,
                                                        const std::set<int>& gone, int meeting) {
  std::vector<int> members;
  for (int rank = 0; rank < settings.size; ++rank) {
    if (!gone.contains(rank)) members.push_back(rank);
  }
  settings.rank = static_cast<int>(std::ranges::find(members, settings.rank) - members.begin());
  settings.size = static_cast<int>(members.size());
  if (settings.size == 1) return {settings, bootstrap::join(settings)};

  const std::unique_ptr<net::Net> spare =
      net.make_spare(fmt::format("meeting {} without {}", meeting, fmt::join(gone, " ")));
  net::NetBackend backend(algorithms, *spare, members, settings.rank);
  backend.begin({.kind = Kind::kSplit});
  // Every rank asks every other, since ranks that know of different deaths cannot hear each other.
  backend.all_gather<char>(std::array{'?'});
  std::iota(members.begin(), members.end(), 0);
  bootstrap::ParentRendezvous rendezvous(backend, members);
  return {settings, bootstrap::SegmentExchange(rendezvous, settings).join()};
}

}  // namespace

std::pair<Settings, bootstrap::Membership> Shrinker::in_host(Settings settings, shm::Group& group,
                                                             const std::set<int>& gone) {
  if (verdicts_ == shm::kMaxShrinks)
    throw InputError(fmt::format(
        "a communicator can be shrunk {} times; shrink one that came of it", verdicts_));
  shm::RankSet excluded = 0;
  for (const int rank : gone) excluded |= shm::only(rank);
  std::atomic<std::uint64_t>& place = group.segment().header().meeting_place;
  std::uint64_t none = 0;
  place.compare_exchange_strong(
      none, std::uint64_t{bootstrap::random_word()} << 32 | bootstrap::random_word());
  const shm::RankSet survivors = group.agree_on_survivors(excluded, verdicts_);
  if ((survivors & shm::only(settings.rank)) == 0) refuse_outcast(settings.rank);
  ++verdicts_;

  settings.rank = std::popcount(survivors & (shm::only(settings.rank) - 1));
  settings.size = std::popcount(survivors);
  settings.root = fmt::format("@sennit-shrink-{:x}-{}", place.load(), verdicts_);
  return {settings, bootstrap::join(settings)};
}

/// Each attempt that meets a dead rank adds it to the list, so the survivors' lists come to agree.
std::pair<Settings, bootstrap::Membership> Shrinker::across_hosts(const Settings& settings,
                                                                  net::Net& net,
                                                                  const AlgorithmTable& algorithms,
                                                                  std::set<int> gone) {
  gone.insert(left_out_.begin(), left_out_.end());
  while (!gone.contains(settings.rank)) {
    try {
      auto survivors = meet_without(settings, net, algorithms, gone, ++meetings_[gone]);
      left_out_ = gone;
      return survivors;
    } catch (const Failure& failure) {
      if (failure.lost_rank() < 0 || !gone.insert(failure.lost_rank()).second) throw;
    }
  }
  refuse_outcast(settings.rank);
}

}  // namespace sennit::comm
