#pragma once

#include <map>

#include "sim/packet/regions.h"
#include "sim/sampling/throughput.h"

namespace sennit::sim::packet {

/// Samples the network between windows, when all threads have reached the same time. So sampling
/// adds nothing to a packet's path, and gives the same samples on any number of threads.
class Sampler {
 public:
  explicit Sampler(const Regions& regions);

  /// Everything before `now` has run, and nothing since the last call but the window that it named.
  void look(Instant now);

  [[nodiscard]] Samples finish(Duration time);

 private:
  /// One reading of one port, integrated over seconds.
  struct Gauge {
    Instant since;
    Series series;
    double total = 0;
  };
  using Gauges = std::map<fabric::PortId, Gauge>;

  void count_window();
  void read_ports(Instant now);
  void find_busy_ports(Instant now);
  void thin_out(Gauges& gauges, std::size_t count) const;
  [[nodiscard]] std::vector<PortHistory> histories(const Gauges& gauges, Instant end,
                                                   Duration bin) const;

  const Regions& regions_;
  Duration window_;
  Throughput throughput_;
  Series drops_;
  Series trims_;
  Instant last_window_{};
  std::array<Bytes, transport::kMaxClasses> counted_bytes_{};
  Counters counted_;

  Gauges queues_;
  Gauges pauses_;
  Instant last_read_{};
  Instant next_search_{};
};

}  // namespace sennit::sim::packet
