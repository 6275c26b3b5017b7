// Follows steps whose messages overlap, event by event. Where members fall out of step, as below
// the root of a scatter or across sites, messages of several steps share a port and slow each
// other.

#include <algorithm>
#include <map>
#include <tuple>

#include "core/pool.h"
#include "core/ring.h"
#include "sim/exec/follower/plan_follower.h"
#include "sim/exec/follower/shared_port.h"

namespace sennit::sim {

class PlanFollower::Overlaps {
 public:
  Overlaps(PlanFollower& follower, std::span<const collective::Wave> waves,
           std::span<WaveTimes> times)
      : follower_(follower),
        waves_(waves),
        times_(times),
        steps_{waves.front().steps.begin, waves.back().steps.end},
        cursors_(follower.size()),
        ports_(2 * follower.ports_.size()) {}

  void follow(std::span<const ExactTime> starts) {
    for (int member = 0; member < follower_.size(); ++member) {
      const auto [begin, end] = follower_.plan_.steps(member);
      cursors_[member].steps = {std::max(begin, steps_.begin), std::min(end, steps_.end)};
      events_.emplace(starts[member], Event::kStart, member);
    }
    while (!events_.empty()) {
      const auto [at, event, subject] = events_.top();
      events_.pop();
      now_ = at;
      handle(event, subject);
    }
  }

 private:
  /// Its subject is a member, a direction of a port, or else a message.
  enum class Event : std::uint8_t { kStart, kPortServed, kReach, kArrive, kAcknowledge };

  struct Cursor {
    collective::StepRange steps{};  // These have not begun.
    bool has_started = false;
    std::map<int, int> missing;  // Receives by step. It is negative for those that came early.
  };

  struct Message {
    Hop hop;
    int step;
    int ports_left = 2;
    ExactTime arrival{};
  };

  /// One member's messages to another, which leave one at a time.
  struct Queue {
    Ring<int> waiting;
    bool is_sending = false;
    int unacknowledged = 0;
  };

  void handle(Event event, int subject) {
    switch (event) {
      case Event::kStart:
        cursors_[subject].has_started = true;
        return advance(subject);
      case Event::kPortServed:
        return serve(subject);
      case Event::kReach:
        return add_work(2 * messages_[subject].hop.receiver + 1, subject);
      case Event::kArrive:
        return deliver(subject);
      case Event::kAcknowledge:
        --queue_of(messages_[subject].hop).unacknowledged;
        send_next(messages_[subject].hop);
        return messages_.give_back(subject);
    }
  }

  Queue& queue_of(const Hop& hop) { return queues_[{hop.from, hop.to}]; }

  void advance(int member) {
    auto& [steps, has_started, missing] = cursors_[member];
    while (has_started && steps.begin < steps.end && !missing.contains(steps.begin - 1)) {
      const int step = steps.begin++;
      follower_.plan_.fill_step(member, step, step_);
      count_missing(member, step, static_cast<int>(step_.receives.size()));
      for (const collective::Transfer& send : step_.sends) {
        const auto number = static_cast<int>(messages_.take());
        const Hop hop = follower_.hop_of(member, send.peer, send.count);
        messages_[number] = {hop, step};
        queue_of(hop).waiting.push_back(number);
        send_next(hop);
      }
    }
  }

  void count_missing(int member, int step, int more) {
    std::map<int, int>& missing = cursors_[member].missing;
    missing[step] += more;
    if (missing[step] == 0) missing.erase(step);
  }

  void send_next(const Hop& hop) {
    Queue& queue = queue_of(hop);
    if (queue.is_sending || queue.unacknowledged >= hop.window) return;
    if (queue.waiting.empty()) {
      if (queue.unacknowledged == 0) queues_.erase({hop.from, hop.to});
      return;
    }
    const int number = queue.waiting.front();
    queue.waiting.pop_front();
    queue.is_sending = true;
    ++queue.unacknowledged;
    Message& message = messages_[number];
    message.arrival = now_ + message.hop.delivery;
    add_work(2 * hop.sender, number);
    events_.emplace(now_ + message.hop.flight, Event::kReach, number);
  }

  static ExactTime length_at(int port, const Hop& hop) {
    return port % 2 == 0 ? hop.sending : hop.receiving;
  }

  /// A message shares the port until its last packet's turn comes, and then has it to itself.
  void add_work(int port, int number) {
    const Hop& hop = messages_[number].hop;
    const ExactTime length = length_at(port, hop);
    ports_[port].add(now_, length - std::min(length, hop.turn), number);
    events_.emplace(ports_[port].next_end(), Event::kPortServed, port);
  }

  void serve(int port) {
    if (ports_[port].next_end() != now_) return;  // More work has come since.
    const int number = ports_[port].pop();
    Message& message = messages_[number];
    const ExactTime last_turn = std::min(length_at(port, message.hop), message.hop.turn);
    ports_[port].pause(last_turn);
    if (!ports_[port].is_idle()) events_.emplace(ports_[port].next_end(), Event::kPortServed, port);
    const bool has_left = port % 2 == 0;
    raise_to(message.arrival, now_ + last_turn + (has_left ? message.hop.flight : 0s));
    if (--message.ports_left == 0) events_.emplace(message.arrival, Event::kArrive, number);
    if (!has_left) return;
    queue_of(message.hop).is_sending = false;
    send_next(message.hop);
  }

  void deliver(int number) {
    const Message message = messages_[number];
    const ExactTime acknowledged = now_ + message.hop.acknowledgement;
    events_.emplace(acknowledged, Event::kAcknowledge, number);
    follower_.arrive(message.hop, now_);
    const auto wave = std::ranges::upper_bound(waves_, message.step, {},
                                               [](const auto& each) { return each.steps.end; });
    WaveTimes& times = times_[wave - waves_.begin()];
    raise_to(times.arrived, now_);
    raise_to(times.acknowledged, acknowledged);
    count_missing(message.hop.to, message.step, -1);
    advance(message.hop.to);
  }

  using Entry = std::tuple<ExactTime, Event, int>;

  PlanFollower& follower_;
  std::span<const collective::Wave> waves_;
  std::span<WaveTimes> times_;
  collective::StepRange steps_;
  ExactTime now_{};
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> events_;
  std::vector<Cursor> cursors_;    // By member.
  std::vector<SharedPort> ports_;  // Each port's way out, and then its way in.
  std::map<std::pair<int, int>, Queue> queues_;
  Pool<Message> messages_;
  collective::Step step_;
};

void PlanFollower::follow_overlaps(std::span<const collective::Wave> waves,
                                   std::span<const ExactTime> starts, std::span<WaveTimes> times) {
  Overlaps(*this, waves, times).follow(starts);
}

}  // namespace sennit::sim
