#pragma once

#include <optional>

#include "sennit/units.hpp"
#include "transport/packet.h"

namespace sennit::transport::mrc {

/// The largest `psn_range` that the SACK's field can state: 134 MB of full packets.
inline constexpr int kLargestPsnRange = 255 * 128;

/// 4,096 payload bytes under two IPv6 headers, UDP, BTH, METH, RETH, the iCRC and Ethernet's 38
/// bytes of framing. A SACK has SETH and CC_STATE in place of METH and RETH.
inline constexpr PacketSizes kPacketSizes{.payload = 4096, .overhead = 162, .control = 178};

inline constexpr Duration kLongestTimeout = 1024ns * (1 << 24);  // Table 7-1.

enum class Controller { kNscc, kFixedWindow, kDelay };

/// Hears what a sender learns of each path.
class PathObserver {
 public:
  virtual ~PathObserver() = default;
  virtual void on_round_trip(Entropy path, Duration rtt) = 0;
  virtual void on_loss(Entropy path) = 0;
};

/// What a connection between sites knows of its path.
struct LongHaul {
  Duration site_rtt{};  // The `base_rtt` and `nic_rate` of connections within a site.
  Bandwidth site_nic_rate;
  Duration border_delay{};  // In a border router's queue, once it marks every packet.
  Duration notice_gap{};    // After a cut for a CongestionNotice, others are old news.
  int queue_pairs = 1;      // They share one window.
};

/// What both ends of every connection agree on beforehand.
struct Config {
  PacketSizes sizes = kPacketSizes;
  int planes = 1;
  int paths = 256;  // Entropy values in use, split evenly over the planes.
  int burst = 1;    // Packets in a row that share a path.
  Psn initial_psn = 0;
  int psn_range = 4096;       // How far past its first hole a receiver accepts packets.
  int most_open_writes = 32;  // So that no more early immediates must be held than this.

  Bytes sack_bytes = 16_KiB;  // A receiver acknowledges after this much,
  Duration sack_delay{};      // or after this long.

  Duration reorder_window{};  // A packet is lost once it is this much later than a later one,
  Duration timeout{};         // or this long after it was sent.
  int steady_retries = 7;
  int doubling_retries = 14;

  Duration probe_interval{};
  int probe_successes = 3;

  Controller controller = Controller::kNscc;
  Bandwidth nic_rate;   // Of all planes together.
  Duration base_rtt{};  // Of the longest path, unloaded.
  bool switches_trim = true;
  /// If set, packets are also paced, since a window is far more than a site's queues hold.
  std::optional<LongHaul> long_haul;

  // For the delay controller, where the rate is unknown. Unset, the target is `base_rtt`, and the
  // windows are largest_window() for a round trip without the target and with it.
  std::optional<Bytes> first_window;
  std::optional<Bytes> window_limit;
  std::optional<Duration> target_delay;

  /// The ends are processes, which can lose their cores, and the queues between them are of unknown
  /// depth. The timers then stretch with the measured round trip, and silence retires one path.
  bool ends_may_stall = false;

  PathObserver* observer = nullptr;

  [[nodiscard]] int retries() const { return steady_retries + doubling_retries; }

  /// What `wait` has become after so many timeouts in a row.
  [[nodiscard]] Duration backed_off(Duration wait, int timeouts) const {
    for (int retry = steady_retries; retry < timeouts && wait < kLongestTimeout; ++retry) wait *= 2;
    return wait;
  }

  /// How long a silent peer is tried for, if it was never seen to be slow.
  [[nodiscard]] Duration patience() const;

  /// Sets every timer from `base_rtt` and the longest that a packet can wait in queues on its way.
  void derive_timers(Duration worst_queueing);
};

}  // namespace sennit::transport::mrc
