#pragma once

#include <map>

#include "comm/udp/session.h"

namespace sennit::test {

/// Ranks that run the library's own sessions, from the cipher up, on a network and a clock that are
/// simulated. Each has a host to itself, and all are on every plane.
class SimulatedHosts {
 public:
  using Time = comm::udp::Hub::Time;
  using Delay = std::chrono::nanoseconds;
  using Datagram = std::vector<std::byte>;

  struct Setup {
    /// The ranks that take part, of a job of `size`.
    std::vector<int> ranks = {0, 1};
    int size = 2;
    int planes = 1;
    int mtu = 1500;
    Bytes receive_buffer = 8_MiB;
    Bytes eager_limit = comm::udp::kLongestEager;
    bool offloads = true;
    Delay one_way = 50us;
  };

  /// Where a datagram is going. Hosts are numbered by their places in `Setup::ranks`.
  struct Way {
    int from;
    int to;
    int plane;
    int path;
  };

  explicit SimulatedHosts(const Setup& setup);
  SimulatedHosts(const SimulatedHosts&) = delete;
  SimulatedHosts& operator=(const SimulatedHosts&) = delete;
  ~SimulatedHosts();

  [[nodiscard]] Delay now() const { return now_ - kStart; }
  /// The caller may post to it, so it takes a turn next.
  comm::udp::Session& session(int host);

  /// Runs `action` at that time.
  void at(Delay when, std::function<void()> action);
  /// False if `done` is still not so at the limit.
  bool run_until(const std::function<bool()>& done, Delay limit);

  /// The host's process loses its core.
  void stall(int host, Delay length);
  void set_link(int host, int plane, bool is_up);
  /// The next send finds the socket full, and it stays so for this long.
  void block(int host, int plane, Delay length);

  /// It may change each datagram, and gives the further delay of each copy that is to arrive.
  std::function<std::vector<Delay>(const Way&, Datagram&)> meddle;

 private:
  class SimulatedPlane;
  struct Host;

  static constexpr Time kStart{std::chrono::hours(1)};

  void carry(const Way& way, const comm::udp::Burst& burst);
  void deliver(const Way& way, Datagram bytes, std::size_t segment_size);
  void take_turn(Host& host);

  Setup setup_;
  Time now_ = kStart;
  std::vector<std::unique_ptr<Host>> hosts_;
  std::multimap<Time, std::function<void()>> events_;
};

}  // namespace sennit::test
