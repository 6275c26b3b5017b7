#pragma once

#include <map>

#include "sim/packet/regions.h"
#include "sim/sampling/throughput.h"

namespace sennit::sim::packet {

/// Looks at the network between windows, where all threads stand at one time. So no packet pays
/// for it, and it sees the same on any number of threads.
class Sampler {
 public:
  explicit Sampler(const Regions& regions);

  /// Everything before `now` has run, and nothing since the last call but the window that it named.
  void look(Instant now);

  [[nodiscard]] Samples finish(Duration time);

 private:
  /// One reading of one port, integrated over seconds.
  struct Watch {
    Instant since;
    Series series;
    double total = 0;
  };
  using Watches = std::map<fabric::PortId, Watch>;

  void count_window();
  void read_ports(Instant now);
  void find_busy_ports(Instant now);
  void thin_out(Watches& watches, std::size_t most) const;
  [[nodiscard]] std::vector<PortHistory> histories(const Watches& watches, Instant end,
                                                   Duration bin) const;

  const Regions& regions_;
  Duration window_;
  Throughput throughput_;
  Series drops_;
  Series trims_;
  Instant last_window_{};
  std::array<Bytes, transport::kMaxClasses> counted_bytes_{};
  Counters counted_;

  Watches queues_;
  Watches pauses_;
  Instant last_read_{};
  Instant next_search_{};
};

}  // namespace sennit::sim::packet
