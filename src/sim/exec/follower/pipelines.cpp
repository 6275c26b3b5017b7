// Follows pipelined trees and chains in closed form. Of each stream it follows the first segment,
// which says when the stream starts to load its ports, and then the last.

#include <algorithm>
#include <deque>
#include <numeric>
#include <span>

#include "core/buckets.h"
#include "sim/exec/follower/plan_follower.h"
#include "sim/exec/follower/shared_port.h"

namespace sennit::sim {

/// What a stream asks of a port.
struct PortWork {
  ExactTime start;
  ExactTime length;
  ExactTime* end;
};

namespace {

/// Sets each end, and returns the last, which no order of service improves. `port` is idle.
ExactTime share_port(std::vector<PortWork>& work, SharedPort& port) {
  std::ranges::sort(work, {}, [](const PortWork& one) { return std::pair(one.start, one.end); });
  port.reset();
  ExactTime last{};
  const auto serve_until = [&](ExactTime time) {
    while (!port.is_idle() && port.next_end() <= time) {
      last = port.next_end();
      *work[port.pop()].end = last;
    }
  };
  for (int index = 0; index < std::ssize(work); ++index) {
    serve_until(work[index].start);
    port.add(work[index].start, work[index].length, index);
  }
  serve_until(ExactTime::max());
  return last;
}

}  // namespace

class PlanFollower::Pipelines {
 public:
  explicit Pipelines(PlanFollower& follower) : follower_(follower) {
    std::vector<int> sources;  // Of each member's receives in turn.
    std::vector<int> first_receive;
    for (int member = 0; member < follower.size(); ++member) {
      collective::Streams streams = follower.plan_.streams(member);
      first_receive.push_back(static_cast<int>(sources.size()));
      for (const collective::Stream& each : streams.receives) sources.push_back(each.whole.peer);
      for (collective::Stream& send : streams.sends) add_edge(member, std::move(send));
    }
    order_.resize(edges_.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](int index) { return edges_[index].stream.step; });

    // An edge is its receiver's first receive from that sender that no earlier edge has matched.
    std::vector<int> matches(sources.size());
    for (const int index : order_) {
      Edge& edge = edges_[index];
      for (int& input : edge.stream.inputs) input = matches[first_receive[edge.hop.from] + input];
      const auto match =
          std::find(sources.begin() + first_receive[edge.hop.to], sources.end(), edge.hop.from);
      matches.at(match - sources.begin()) = index;
      *match = -1;
    }
    sent_by_ = edges_by(&Hop::sender);
    sent_to_ = edges_by(&Hop::receiver);
  }

  void follow() {
    for (const int index : order_) follow_first_segment(edges_[index]);
    std::vector<ExactTime> received;
    received.reserve(sent_to_.size());
    for (std::size_t port = 0; port < sent_to_.size(); ++port) {
      share_sender(sent_by_[port]);
      received.push_back(share_receiver(sent_to_[port]));
    }
    for (const int index : order_) follow_last_segment(edges_[index]);
    for (std::size_t port = 0; port < received.size(); ++port) {
      raise_to(follower_.members_[port / 2].received, received[port]);
    }
  }

 private:
  struct Edge {
    collective::Stream stream;  // Its inputs become edges.
    Hop hop;                    // That of its shortest segment.
    ExactTime forwarding{};     // From a segment being ready until it has arrived.
    ExactTime start{};          // When its first segment is ready.
    ExactTime left{};           // When it could have passed its sender's port, and its receiver's.
    ExactTime entered{};
    ExactTime arrived{};

    [[nodiscard]] double segments() const { return stream.segments; }
  };

  [[nodiscard]] Buckets<int> edges_by(int Hop::*port) const {
    return {follower_.ports_.size(), [&](auto put) {
              for (const int index : order_) put(edges_[index].hop.*port, index);
            }};
  }

  void add_edge(int from, collective::Stream send) {
    const Hop hop = follower_.hop_of(from, send.whole.peer, send.segment(send.segments - 1).count);
    edges_.push_back({std::move(send), hop});
  }

  void follow_first_segment(Edge& edge) {
    const Hop& hop = edge.hop;
    edge.start = follower_.members_[hop.from].received;
    for (const int input : edge.stream.inputs) {
      raise_to(edge.start, edges_[input].start + edges_[input].forwarding);
    }
    edge.forwarding = hop.delivery;
    if (!follower_.estimates()) return;
    raise_to(edge.start, follower_.ports_[hop.sender].sends_until);
    // The streams of one phase run at the same time, so their connections share the ports.
    const auto load_on = [&](std::span<const int> port, ExactTime Hop::*length) {
      ExactTime load = hop.*length;
      for (const int index : port) {
        const Edge& other = edges_[index];
        const bool is_rival = other.hop.from != hop.from || other.hop.to != hop.to;
        if (is_rival && other.stream.phase == edge.stream.phase) load += other.hop.*length;
      }
      return load;
    };
    raise_to(edge.forwarding, std::max(load_on(sent_by_[hop.sender], &Hop::sending),
                                       load_on(sent_to_[hop.receiver], &Hop::receiving)) +
                                  hop.flight);
  }

  void share_sender(std::span<int> port) {
    std::ranges::sort(port, {}, [&](int index) {
      return std::tuple(edges_[index].start, edges_[index].stream.step, index);
    });
    work_.clear();
    for (const int index : port) {
      Edge& edge = edges_[index];
      work_.push_back({edge.start, edge.segments() * edge.hop.sending, &edge.left});
      follower_.occupy(edge.hop, edge.segments(), edge.start);
    }
    share_port(work_, shared_);
  }

  ExactTime share_receiver(std::span<const int> port) {
    work_.clear();
    for (const int index : port) {
      Edge& edge = edges_[index];
      work_.push_back(
          {edge.start + edge.hop.flight, edge.segments() * edge.hop.receiving, &edge.entered});
    }
    return share_port(work_, shared_);
  }

  /// An edge's segments, and in an estimate those that take turns with them on its connection.
  [[nodiscard]] std::int64_t messages_with(const Edge& edge) const {
    if (!follower_.estimates()) return edge.stream.segments;
    std::int64_t messages = 0;
    for (const int index : sent_by_[edge.hop.sender]) {
      const Edge& other = edges_[index];
      if (other.hop.to == edge.hop.to && other.stream.step == edge.stream.step) {
        messages += other.stream.segments;
      }
    }
    return messages;
  }

  void follow_last_segment(Edge& edge) {
    const Hop& hop = edge.hop;
    ExactTime ready = edge.start;
    through_nic_.clear();
    for (const int input : edge.stream.inputs) {
      if (edges_[input].stream.segments > edge.stream.segments) continue;
      raise_to(ready, edges_[input].arrived);
      if (edges_[input].hop.receiver % 2 == 0) through_nic_.push_back(input);
    }
    edge.arrived = edge.start + hop.wait_behind(messages_with(edge) - 1) + hop.last_of_many();
    if (follower_.estimates()) {
      raise_to(edge.arrived, std::max(edge.left + hop.flight, edge.entered));
    } else if (through_nic_.size() > 1) {
      raise_to(ready, share_receiver(through_nic_));
    }
    raise_to(edge.arrived, ready + edge.forwarding);
    follower_.arrive(hop, edge.arrived);
  }

  PlanFollower& follower_;
  std::deque<Edge> edges_;
  std::vector<int> order_;  // Each edge comes after its inputs.
  // The edges, by port.
  Buckets<int> sent_by_;
  Buckets<int> sent_to_;
  // A tree may have a million ports, so they share this storage.
  std::vector<PortWork> work_;
  std::vector<int> through_nic_;
  SharedPort shared_;
};

void PlanFollower::follow_pipelines() { Pipelines(*this).follow(); }

}  // namespace sennit::sim
