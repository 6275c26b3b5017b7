#pragma once

#include <span>
#include <vector>

#include "comm/shm/heap.h"
#include "comm/shm/rounds.h"
#include "numeric/reduce.h"

namespace sennit::comm::shm {

/// A partition is the part of its sender's outbox that a message passes through.
struct Outgoing {
  int partition;
  const std::byte* data;
  std::size_t size;
};

struct Incoming {
  int peer;
  int partition;
  std::byte* data;
  std::size_t size;
  /// Whether it goes into a Combination instead of to `data`.
  bool is_term;
};

/// Combines some of the incoming messages with an operand of this rank's, as a RankPlan::Sum does.
struct Combination {
  const std::byte* operand = nullptr;
  std::byte* data = nullptr;
  std::size_t size = 0;
  std::span<const int> terms;
  int operand_position = 0;
  int divisor = 1;
};

/// One step of a collective, as addresses. No message is empty, and no partition has two.
struct Messages {
  std::span<const Outgoing> sends;
  std::span<const Incoming> receives;
  std::span<const Combination> sums;
  Type type = Type::kUint8;
  Reduction reduction = Reduction::kSum;
  /// The longest message of any rank. All ranks must agree on this and on `partitions`.
  std::size_t longest = 0;
  int partitions = 1;
  /// Whether receives overwrite what is sent, byte for byte, so that peers must read a copy.
  bool overwrites = false;
};

/// Moves a step's messages. A sender either stages them through its outbox, piece by piece, or
/// lends them from its heap. Each decides for itself and says which beside its flag.
class Exchange {
 public:
  Exchange(Group& group, Rounds& rounds, Heap& heap)
      : group_(group), rounds_(rounds), heap_(heap) {}

  void run(const Messages& messages);

 private:
  /// How a step's messages are cut into pieces and laid out in an outbox.
  struct Chunking {
    std::size_t piece;
    /// The distance between the pieces in successive partitions, or 0 if there is only one.
    std::size_t stride;
    std::size_t outbox;
  };

  [[nodiscard]] Chunking chunking_of(const Messages& messages) const;
  Offer post_first_pieces(const Messages& messages, const Chunking& chunking);
  void stream(const Messages& messages, const Chunking& chunking, Offer offer);
  bool try_to_lend(const Messages& messages, const Chunking& chunking);
  void stage(const Messages& messages, const Chunking& chunking, std::size_t offset);
  void borrow(const Messages& messages, const Chunking& chunking);
  void deliver(const Messages& messages, const Chunking& chunking, std::size_t offset,
               std::size_t max_size, numeric::SideCopy side = {});
  [[nodiscard]] bool anyone_offers(Offer offer) const;

  Group& group_;
  Rounds& rounds_;
  Heap& heap_;
  /// The peers that lent this step's messages, and where each of the receives is.
  RankSet lenders_ = 0;
  std::vector<const std::byte*> loans_;
};

}  // namespace sennit::comm::shm
