#pragma once

#include <optional>
#include <vector>

#include "collective/plan.h"

namespace sennit::collective {

/// One rank's progress through a plan's pipelined steps, run as dataflow: a segment goes on as soon
/// as its own elements have arrived. So two trees do not wait for each other, and a broadcast
/// starts while the reduction before it is still under way.
///
/// Messages say nothing of what they hold. Both ends of a connection agree on their order instead:
/// by phase, then by segment, then by step.
class Pipeline {
 public:
  Pipeline(const Plan& plan, int rank);

  /// The peers that send to this rank.
  [[nodiscard]] std::vector<int> sources() const;

  /// Whether one of the sources has more to send.
  [[nodiscard]] bool awaits(int peer) const;

  /// Notes that the source's next segment has arrived, and returns it.
  Transfer receive(int peer);

  /// A segment that may be sent now. The peers take turns.
  std::optional<Transfer> poll_send();

 private:
  /// The sends or the receives.
  class Side {
   public:
    explicit Side(std::vector<Stream> all);

    /// Which stream the connection's next message belongs to, if any is left.
    [[nodiscard]] std::optional<int> next_on(std::size_t connection) const;
    [[nodiscard]] std::size_t connection_to(int peer) const;

    std::vector<Stream> streams;
    std::vector<int> done;   // Segments, by stream.
    std::vector<int> peers;  // By connection, ascending.

   private:
    std::vector<std::vector<int>> streams_on_;  // By connection.
  };

  explicit Pipeline(Streams streams);

  [[nodiscard]] bool is_ready(int send) const;

  Side sends_;
  Side receives_;
  std::size_t turn_ = 0;
};

}  // namespace sennit::collective
