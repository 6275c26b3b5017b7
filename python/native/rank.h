#pragma once

#include <sennit/sennit.hpp>

#include "bindings.h"
#include "comm/tag_matcher.h"

namespace sennit::python {

/// An operation that may still be running, and the Python objects whose memory it uses.
struct Pending {
  /// Returns false on a timeout, and throws if the operation failed.
  bool wait(std::optional<double> seconds);

  std::shared_future<void> outcome;
  py::object owners;
  bool is_receive = false;
  int source = comm::TagMatcher::kAnyPeer;
};

/// A communicator that any Python thread may call. Call it with the GIL, which guards its members
/// and is released for every call that may wait for a peer.
class Rank {
 public:
  /// A request is null if the call was blocking.
  using Request = std::shared_ptr<Pending>;
  using Start = std::function<sennit_status(sennit_comm*, sennit_request**)>;

  /// This state can outlive close(), since calls in other threads and arrays in shared memory keep
  /// it alive.
  struct Member {
    explicit Member(Comm joined) : comm(std::move(joined)) {}

    Comm comm;
    comm::TagMatcher matcher{*comm.get()};
    /// The library takes one collective call at a time.
    std::mutex call_mutex;
  };

  explicit Rank(Comm comm);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank();

  /// Runs a collective after those that are queued.
  Request run(const Start& start, py::object owners, bool wait);

  Request send(const comm::TagMatcher::TaggedMessage& message, py::object owners);
  Request receive(const comm::TagMatcher::TaggedMessage& message, py::object owners);

  /// Lets collectives and sends finish, or aborts if one takes longer than `timeout` seconds.
  void close(std::optional<double> timeout);

  void abort();

  /// Throws if this is closed, or is the copy in a forked child.
  [[nodiscard]] std::shared_ptr<Member> member() const;

 private:
  Request keep(Request request);
  void leave(bool aborting);

  std::shared_ptr<Member> member_;
  bool closed_ = false;
  std::shared_future<void> latest_collective_;
  std::vector<Request> requests_;
  std::size_t next_sweep_ = 0;
};

}  // namespace sennit::python
