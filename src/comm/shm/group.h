#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "comm/failure.h"
#include "comm/shm/segment.h"

namespace sennit::comm::shm {

/// A bit for each rank.
using RankSet = std::uint64_t;

constexpr RankSet only(int rank) { return RankSet{1} << rank; }

/// One rank's membership of a segment: it shows that the rank lives, waits for others within
/// bounds, and shares the first failure with all of them.
class Group {
 public:
  /// `names` are the members' ranks in the whole job, in order, and `name` is one of them.
  Group(std::shared_ptr<Segment> segment, std::vector<int> names, int name,
        std::chrono::milliseconds timeout);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return segment_->ranks(); }
  [[nodiscard]] Segment& segment() const { return *segment_; }

  /// Between a member's place in the segment and its rank in the job, by which users know it.
  [[nodiscard]] int name_of(int rank) const { return names_[rank]; }
  [[nodiscard]] std::optional<int> find(int name) const;

  [[nodiscard]] bool all_joined() const;

  /// Once every rank has joined, decides whether they have a processor each to spin on.
  void settle();

  /// Safe from any thread. It applies to waits that have begun, too.
  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }
  [[nodiscard]] std::chrono::milliseconds timeout() const { return timeout_; }

  /// A thread that waits calls this after each full nap. Set it before any other thread waits.
  void on_long_wait(std::function<void()> callback) { on_long_wait_ = std::move(callback); }

  /// Calls `missing` until it returns no ranks: spinning, then yielding, then asleep at `bell`.
  /// Throws if one of those ranks is gone, if they take too long, or if the group has failed.
  /// `companions` wait for the same thing, so none of them can have gone in good order either.
  template <class Missing>
  void wait(Bell& bell, RankSet companions, Missing missing) {
    for (int spin = 0; spin < spins_; ++spin) {
      if (missing() == 0) return;
      if (spin >= kEagerSpins) relax();
    }
    wait_patiently(bell, companions, &missing,
                   [](void* erased) { return (*static_cast<Missing*>(erased))(); });
  }

  /// Wakes whoever sleeps at the bell. No fence orders this after the caller's stores, as one would
  /// slow every call; the rare sleeper who is missed wakes at the end of a short nap.
  static void ring(Bell& bell) {
    if (bell.sleepers.load(std::memory_order_relaxed) != 0) wake_all(bell);
  }

  /// Fails the group for every rank, unless it has failed already. Safe from any thread.
  void publish_failure(sennit_status status, const std::string& message, int lost_rank = -1);

  /// Publishes the failure, and throws the group's first.
  [[noreturn]] void fail(sennit_status status, const std::string& message, int lost_rank = -1);

  /// Fails the group if one of these ranks has died or left. Safe from any thread.
  void fail_if_gone(RankSet needed);

  /// Whether there are other members, and all have died or left. Safe from any thread.
  [[nodiscard]] bool is_deserted() const;

  /// Waits until every rank that is not excluded has called this too or has gone, and returns those
  /// that called. All of them get the same answer, even if the group has failed. `shrink` counts
  /// the earlier answers, and a rank that one of those left out stays out.
  RankSet agree_on_survivors(RankSet excluded, int shrink);

  void throw_if_failed() const {
    if (segment_->header().first_failure.load() != 0) throw_first_failure();
  }

 private:
  /// A pause takes a good part of the time that a running peer does.
  static constexpr int kEagerSpins = 128;

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  static void wake_all(Bell& bell);
  void wait_patiently(Bell& bell, RankSet companions, void* context, RankSet (*missing)(void*));
  [[nodiscard]] RankSet gone_among(RankSet ranks) const;
  [[noreturn]] void throw_first_failure() const;
  void hold_lifeline();

  std::shared_ptr<Segment> segment_;
  std::vector<int> names_;
  int rank_;
  std::atomic<std::chrono::milliseconds> timeout_;
  std::function<void()> on_long_wait_;
  int spins_ = 0;
  std::mutex failure_mutex_;

  enum class Life { kStarting, kAlive, kLeaving };
  std::atomic<Life> life_ = Life::kStarting;
  /// A mutex belongs to a thread, and the caller's thread may end before the rank does.
  std::thread lifeline_holder_;
};

}  // namespace sennit::comm::shm
