#include "comm/shm/group.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <vector>

#include <fmt/core.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include "comm/thread.h"

namespace sennit::comm::shm {
namespace {

using namespace std::chrono_literals;

/// A few microseconds: enough for a peer that is running.
constexpr int kSpins = 384;
constexpr auto kYieldFor = 1ms;
constexpr std::chrono::nanoseconds kNap = 20ms;

void nap(Bell& bell, std::uint32_t rings_seen) {
  const timespec limit{.tv_sec = 0, .tv_nsec = kNap.count()};
  syscall(SYS_futex, &bell.rings, FUTEX_WAIT, rings_seen, &limit);
}

std::string name_ranks(RankSet set, std::span<const int> names) {
  std::vector<int> ranks;
  for (; set != 0; set &= set - 1) ranks.push_back(names[std::countr_zero(set)]);
  return list_ranks(ranks);
}

}  // namespace

Group::Group(std::shared_ptr<Segment> segment, std::vector<int> names, int name,
             std::chrono::milliseconds timeout)
    : segment_(std::move(segment)),
      names_(std::move(names)),
      rank_(find(name).value()),
      timeout_(timeout) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  auto& processors = segment_->header().processors;
  for (std::size_t cpu = 0; cpu < 64 * processors.size(); ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) processors[cpu / 64] |= std::uint64_t{1} << cpu % 64;
  }
  lifeline_holder_ = start_thread([this] { hold_lifeline(); });
  life_.wait(Life::kStarting);
}

Group::~Group() {
  segment_->member(rank_).left = true;
  life_ = Life::kLeaving;
  life_.notify_all();
  lifeline_holder_.join();
}

void Group::hold_lifeline() {
  Member& self = segment_->member(rank_);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&self.lifeline, &attributes);
  pthread_mutexattr_destroy(&attributes);
  pthread_mutex_lock(&self.lifeline);
  self.joined = true;
  life_ = Life::kAlive;
  life_.notify_all();
  life_.wait(Life::kAlive);
  pthread_mutex_unlock(&self.lifeline);
}

std::optional<int> Group::find(int name) const {
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end()) return std::nullopt;
  return static_cast<int>(found - names_.begin());
}

bool Group::all_joined() const {
  for (int rank = 0; rank < size(); ++rank) {
    if (!segment_->member(rank).joined) return false;
  }
  return true;
}

void Group::settle() {
  int processors = 0;
  for (const auto& word : segment_->header().processors) processors += std::popcount(word.load());
  spins_ = processors >= size() ? kSpins : 0;
}

void Group::wake_all(Bell& bell) {
  ++bell.rings;
  syscall(SYS_futex, &bell.rings, FUTEX_WAKE, INT_MAX);
}

void Group::wait_patiently(Bell& bell, RankSet companions, void* context,
                           RankSet (*missing)(void*)) {
  using Clock = std::chrono::steady_clock;
  if (missing(context) == 0) return;
  const Clock::time_point start = Clock::now();
  Clock::time_point now = start;
  for (; now - start < kYieldFor; now = Clock::now()) {
    sched_yield();
    if (missing(context) == 0) return;
  }

  for (Clock::duration waited = now - start;;) {
    const std::uint32_t rings_seen = bell.rings;
    ++bell.sleepers;
    const auto rise = [](Bell* slept_at) { --slept_at->sleepers; };
    const std::unique_ptr<Bell, decltype(rise)> sleeping(&bell, rise);

    // A rank may do its part and then leave, so look at who is gone before who is missing.
    const RankSet suspects = missing(context);
    if (suspects == 0) return;
    const RankSet gone = gone_among(suspects | companions);
    const RankSet late = missing(context);
    if (late == 0) return;
    throw_if_failed();
    fail_if_gone(gone & (late | companions));
    if (const std::chrono::milliseconds limit = timeout_; waited >= limit) {
      fail(SENNIT_TIMED_OUT,
           fmt::format("timed out: rank {} waited {} ms for {}, which is stopped, "
                       "busy or in another call; SENNIT_TIMEOUT sets the limit",
                       name_of(rank_), limit.count(), name_ranks(late, names_)));
    }
    nap(bell, rings_seen);
    // Time for which this process was itself suspended is not the peer's fault.
    const Clock::time_point before = std::exchange(now, Clock::now());
    waited += std::min<Clock::duration>(now - before, 10 * kNap);
    if (on_long_wait_ && now - before >= kNap) on_long_wait_();
  }
}

void Group::fail_if_gone(RankSet needed) {
  const RankSet gone = gone_among(needed);
  if (gone == 0) return;
  const int lost = std::countr_zero(gone);
  fail(SENNIT_PEER_LOST,
       fmt::format("rank {} {} while rank {} was waiting for it", name_of(lost),
                   segment_->member(lost).left ? "destroyed its communicator" : "died",
                   name_of(rank_)),
       name_of(lost));
}

RankSet Group::agree_on_survivors(RankSet excluded, int shrink) {
  const auto deadline = std::chrono::steady_clock::now() + timeout();
  segment_->member(rank_).shrinks = shrink + 1;
  if (shrink > 0) excluded |= ~segment_->header().survivors[shrink - 1];
  std::atomic<RankSet>& agreed = segment_->header().survivors[shrink];
  while (agreed == 0) {
    RankSet called = 0;
    RankSet late = 0;
    for (int rank = 0; rank < size(); ++rank) {
      if ((excluded & only(rank)) != 0 || gone_among(only(rank)) != 0) continue;
      (segment_->member(rank).shrinks > shrink ? called : late) |= only(rank);
    }
    if (RankSet none = 0; late == 0) {
      agreed.compare_exchange_strong(none, called);
    } else if (std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(1ms);
    } else {
      throw Failure(
          SENNIT_TIMED_OUT,
          fmt::format(
              "timed out: rank {} waited {} ms for {} to shrink too; exclude a rank that is stuck",
              name_of(rank_), timeout().count(), name_ranks(late, names_)));
    }
  }
  return agreed;
}

bool Group::is_deserted() const {
  for (int other = 0; other < size(); ++other) {
    if (other != rank_ && gone_among(only(other)) == 0) return false;
  }
  return size() > 1;
}

RankSet Group::gone_among(RankSet ranks) const {
  RankSet gone = 0;
  for (; ranks != 0; ranks &= ranks - 1) {
    const int rank = std::countr_zero(ranks);
    Member& member = segment_->member(rank);
    if (!member.joined) continue;
    if (!member.left && !member.died) {
      const int state = pthread_mutex_trylock(&member.lifeline);
      if (state == EBUSY) continue;
      if (state == EOWNERDEAD) member.died = true;
      if (state == 0 || state == EOWNERDEAD) pthread_mutex_unlock(&member.lifeline);
    }
    gone |= only(rank);
  }
  return gone;
}

void Group::publish_failure(sennit_status status, const std::string& message, int lost_rank) {
  const std::lock_guard lock(failure_mutex_);
  Header& header = segment_->header();
  if (header.first_failure != 0) return;
  Member& self = segment_->member(rank_);
  self.failure_status = status;
  self.failure_lost_rank = lost_rank;
  message.copy(self.failure_message.data(), self.failure_message.size() - 1);
  int none = 0;
  header.first_failure.compare_exchange_strong(none, rank_ + 1);
  wake_all(header.round_bell);
  for (int rank = 0; rank < size(); ++rank) ring(segment_->member(rank).bell);
}

void Group::fail(sennit_status status, const std::string& message, int lost_rank) {
  publish_failure(status, message, lost_rank);
  throw_first_failure();
}

void Group::throw_first_failure() const {
  const Member& first = segment_->member(segment_->header().first_failure - 1);
  throw Failure(first.failure_status, first.failure_message.data(), first.failure_lost_rank);
}

}  // namespace sennit::comm::shm
