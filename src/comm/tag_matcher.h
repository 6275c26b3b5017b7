#pragma once

#include <list>
#include <map>

#include "comm/communicator.h"

namespace sennit::comm {

/// Sends and receives with tags, and receives from any rank, as MPI and PyTorch have them. An
/// envelope goes ahead of each message. A message that is in the way of a wanted one is set aside
/// in memory; any other goes straight to its buffer.
///
/// Safe from any thread. A communicator that has one must not send or receive by other means.
class TagMatcher {
 public:
  static constexpr int kAnyPeer = -1;

  struct TaggedMessage {
    int peer;
    std::int64_t tag;
    std::byte* data;
    std::uint64_t count;
    Type type;
  };

  explicit TagMatcher(Communicator& comm) : comm_(comm) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out, or libgcrypt fails.
  ~TagMatcher() { finish(); }

  std::shared_future<void> send(const TaggedMessage& message);

  /// Takes the oldest message with the tag, and writes its sender's rank to `source`.
  std::shared_future<void> receive(const TaggedMessage& message, int& source);

  /// Waits for the sends. A receive cannot be withdrawn, so one that is then still unmatched aborts
  /// the communicator.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  struct Envelope {
    std::int64_t tag;
    std::uint64_t count;
    std::uint64_t type;
  };

  struct Sent {
    Envelope envelope;
    std::shared_future<void> outcome;
  };

  struct PostedRecv {
    TaggedMessage message;
    int* source;
    Clock::time_point since;
    std::promise<void> outcome;
  };

  struct UnexpectedMessage {
    int peer;
    Envelope envelope;
    std::vector<std::byte> bytes;
  };

  std::future<void> start(const shm::P2pOp& op);
  void read(int peer, std::byte* data, std::uint64_t count, Type type);
  /// These two run on the peer's own thread.
  void read_while_wanted(int peer);
  void read_message(int peer);
  std::optional<PostedRecv> take_posted(int peer, std::int64_t tag);
  template <class Fill>
  void complete(PostedRecv& recv, int peer, const Envelope& envelope, Fill fill);
  void complete(PostedRecv& recv, const UnexpectedMessage& early);
  bool probe_peers();
  void scan();
  template <class Task>
  void hand_to(Worker& worker, Task task);

  Communicator& comm_;
  std::mutex mutex_;
  std::list<Sent> sent_;
  std::list<PostedRecv> posted_;
  std::list<UnexpectedMessage> early_;
  // These two come last, so that their threads finish first.
  std::map<int, Worker> readers_;
  Worker scanner_;
};

}  // namespace sennit::comm
