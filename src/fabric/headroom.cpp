#include "fabric/headroom.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace sennit::fabric {
namespace {

/// How many quanta of 64 bytes a peer may take to obey a pause (IEEE 802.3 31B.3.7, as SONiC cites
/// it).
struct PauseResponse {
  Bandwidth up_to;
  int quanta;
};

constexpr auto kPauseResponses = std::to_array<PauseResponse>({{10_Gbps, 67},
                                                               {25_Gbps, 80},
                                                               {40_Gbps, 118},
                                                               {50_Gbps, 147},
                                                               {100_Gbps, 394},
                                                               {200_Gbps, 453},
                                                               {400_Gbps, 905}});

constexpr double kMacAndPhyBytes = 819.2;
constexpr double kPipelineBytesPerGbps = 15;
constexpr Bytes kMinPacket = 64;
constexpr Bytes kXon = 19_KiB;

/// An XOFF and an XON for each of eight classes may be queued ahead of this pause frame.
constexpr Bytes kPauseFrameBytes = 17 * 84;

}  // namespace

HeadroomPlan plan_headroom(const HeadroomInputs& inputs) {
  const auto& [rate, metres, port_mtu, lossless_mtu, cell, small_share] = inputs;
  const auto* response = std::ranges::lower_bound(
      kPauseResponses.begin(), kPauseResponses.end() - 1, rate, {}, &PauseResponse::up_to);
  const double in_cable = 2 * metres / kCableMetresPerSecond * rate.bytes_per_second();
  const double in_flight = static_cast<double>(port_mtu + 64 * response->quanta) + in_cable +
                           kMacAndPhyBytes + kPipelineBytesPerGbps * (rate / 1_Gbps);

  const auto waste = static_cast<double>(cell > 2 * kMinPacket ? ceil_div(cell, kMinPacket) : 2);
  const double small_bytes = kMinPacket / (kMinPacket * small_share +
                                           (1 - small_share) * static_cast<double>(lossless_mtu));
  const double xoff =
      static_cast<double>(lossless_mtu) + in_flight * (1 - small_bytes + small_bytes * waste);

  const bool has_eight_lanes = rate >= 800_Gbps;
  return {static_cast<Bytes>(std::ceil(xoff / 1024)) * 1024, has_eight_lanes ? 2 * kXon : kXon,
          std::llround(in_cable)};
}

Bytes simulated_headroom(Bandwidth rate, Duration round_trip, Bytes full_packet) {
  // The three packets are the one that crosses the threshold, one that delays the XOFF, and one
  // that the peer has begun to send.
  return bytes_in(round_trip, rate) + 3 * full_packet + kPauseFrameBytes;
}

}  // namespace sennit::fabric
