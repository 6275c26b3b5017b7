#include "collective/pipeline.h"

#include <algorithm>
#include <utility>

namespace sennit::collective {

Pipeline::Side::Side(std::vector<Stream> all) : streams(std::move(all)), done(streams.size()) {
  for (const Stream& stream : streams) peers.push_back(stream.whole.peer);
  std::ranges::sort(peers);
  peers.erase(std::ranges::unique(peers).begin(), peers.end());
  streams_on_.resize(peers.size());
  for (int index = 0; index < std::ssize(streams); ++index) {
    streams_on_[connection_to(streams[index].whole.peer)].push_back(index);
  }
}

std::optional<int> Pipeline::Side::next_on(std::size_t connection) const {
  const auto place_in_line = [&](int index) {
    return std::pair(streams[index].phase, done[index]);
  };
  std::optional<int> next;
  for (const int index : streams_on_[connection]) {
    if (done[index] == streams[index].segments) continue;
    if (!next || place_in_line(index) < place_in_line(*next)) next = index;
  }
  return next;
}

std::size_t Pipeline::Side::connection_to(int peer) const {
  return static_cast<std::size_t>(std::ranges::lower_bound(peers, peer) - peers.begin());
}

Pipeline::Pipeline(const Plan& plan, int rank) : Pipeline(plan.streams(rank)) {}

Pipeline::Pipeline(Streams streams)
    : sends_(std::move(streams.sends)), receives_(std::move(streams.receives)) {}

std::vector<int> Pipeline::sources() const { return receives_.peers; }

bool Pipeline::awaits(int peer) const {
  return receives_.next_on(receives_.connection_to(peer)).has_value();
}

Transfer Pipeline::receive(int peer) {
  const int next = receives_.next_on(receives_.connection_to(peer)).value();
  return receives_.streams[next].segment(receives_.done[next]++);
}

std::optional<Transfer> Pipeline::poll_send() {
  for (std::size_t tried = 0; tried < sends_.peers.size(); ++tried) {
    const std::optional<int> next = sends_.next_on(turn_++ % sends_.peers.size());
    if (next && is_ready(*next)) return sends_.streams[*next].segment(sends_.done[*next]++);
  }
  return std::nullopt;
}

bool Pipeline::is_ready(int send) const {
  return std::ranges::all_of(sends_.streams[send].inputs, [&](int input) {
    return receives_.done[input] >=
           std::min(sends_.done[send] + 1, receives_.streams[input].segments);
  });
}

}  // namespace sennit::collective
