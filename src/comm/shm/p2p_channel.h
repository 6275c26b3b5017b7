#pragma once

#include <condition_variable>
#include <future>
#include <list>
#include <optional>

#include "comm/shm/group.h"

namespace sennit::comm::shm {

/// One end of a point-to-point message.
struct P2pOp {
  int peer;
  bool sending;
  std::byte* data;
  std::uint64_t count;
  Type type;
};

/// Sends and receives. All that are under way advance together, apart from the collectives, so the
/// order in which they were started cannot deadlock them.
class P2pChannel {
 public:
  explicit P2pChannel(Group& group) : group_(group) {}
  /// Finishes what is under way.
  ~P2pChannel();

  void run(const P2pOp& op);
  std::future<void> start(const P2pOp& op);

  [[nodiscard]] bool has_unexpected(int peer) const;

 private:
  struct Delivery {
    P2pOp op;
    bool labelled = false;
    std::size_t moved = 0;
    std::optional<std::promise<void>> outcome;

    [[nodiscard]] std::size_t size() const { return op.count * size_of(op.type); }
    [[nodiscard]] bool done() const { return labelled && moved == size(); }
  };

  /// With nothing else under way, a rank that waits for itself would wait until the timeout.
  void refuse_to_wait_for_self(const Delivery& delivery) const;
  /// Moves what it can without waiting, and says whether that was anything.
  bool advance(Delivery& delivery);
  void check_label(const P2pOp& op, std::span<const std::uint64_t, 2> label);
  RankSet advance_all(std::list<Delivery>& deliveries);
  void serve();

  Group& group_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Delivery> arrivals_;
  std::atomic<bool> has_arrivals_ = false;
  std::atomic<int> unfinished_ = 0;
  bool closing_ = false;
  std::thread server_;
};

}  // namespace sennit::comm::shm
