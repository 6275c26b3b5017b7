// RoCEv2 as a component of the simulator: its keys and their defaults.

#include "transport/transport.h"

#include <array>

#include <fmt/core.h>

#include "core/built_in.h"
#include "transport/roce/connection.h"
#include "transport/roce/fluid.h"

namespace sennit::transport::roce {
namespace {

/// An RTO is this times a power of two. Well-tuned clusters use milliseconds.
constexpr Duration kRtoUnit = 4096ns;
constexpr Duration kMinDefaultRto = kRtoUnit * 1024;
constexpr Duration kMaxRto = kRtoUnit * (1 << 24);

constexpr std::array<std::string_view, 1> kForwarding{"ecmp"};

constexpr std::array kRoceKeys{
    Key{"queue_pairs", Key::Integer{1, kMaxQueuePairs},
        "Connections to each peer, each on one hashed path. Each message is split over them, so "
        "more of them even out hash collisions."}
        .by_default("one a plane"),
    Key{"timeout", Key::Time{}, "The RTO, which doubles with each retry."}
        .by_default("4.2ms, or the next 4.096 us x 2^n that outlasts a full buffer at each hop")
        .or_word("auto"),
    Key{"retries", Key::Integer{0, 7, 7}, "Timeouts in a row that a queue pair survives."},
};

class Roce final : public Transport {
 public:
  Roce(Config config, int queue_pairs)
      : Transport(config.sizes, queue_pairs),
        config_(std::move(config)),
        fluid_(config_, queue_pairs) {}

  [[nodiscard]] std::unique_ptr<transport::Connection> connect(
      const ConnectionPlace& place) const override {
    return std::make_unique<Connection>(config_, place.self, place.key, place.port_rate,
                                        static_cast<std::uint16_t>(place.seed));
  }

  [[nodiscard]] std::optional<Duration> rto(int timeouts) const override {
    if (timeouts > config_.retries) return std::nullopt;
    return config_.rto_after(timeouts);
  }

  [[nodiscard]] const FluidModel& fluid() const override { return fluid_; }

 private:
  Config config_;
  RoceFluidModel fluid_;
};

Duration read_rto(Settings& settings, const FabricPath& path, Duration ack_delay) {
  const Duration max_rtt =
      2 * path.base_rtt + path.max_queueing + (path.crossing ? path.crossing->max_queueing : 0s);
  Duration rto = kMinDefaultRto;
  while (rto < max_rtt) rto *= 2;
  rto = settings.duration("timeout", {.min = path.base_rtt + ack_delay, .fallback = rto});
  if (rto > kMaxRto) settings.refuse("timeout", "is too large; write \"60s\" or less");
  return rto;
}

std::shared_ptr<const Transport> configure_roce(Settings& settings, const FabricPath& path,
                                                const TransportType::Parts& parts) {
  const int queue_pairs = settings.integer("queue_pairs", {.fallback = path.planes});
  if (queue_pairs % path.planes != 0 && !path.crossing) {
    settings.warn("queue_pairs", fmt::format("does not load the {} planes evenly", path.planes));
  }
  Config config{
      .sizes = path.sizes,
      .planes = path.planes,
      .ack_delay = path.crossing ? path.crossing->site_rtt : path.base_rtt,
      .controller = configure_controller(*parts.controller, settings, path.for_controller(1))};
  config.rto = read_rto(settings, path, config.ack_delay);
  config.retries = settings.integer("retries");
  return std::make_shared<Roce>(std::move(config), queue_pairs);
}

constexpr TransportType kRoce{
    .name = "roce",
    .title = "RoCE",
    .help =
        "RoCEv2 keeps each queue pair to one hashed path, with go-back-N, on switches with "
        "PFC. Its own cc is \"dcqcn\", and its own payload, overhead and control_size are "
        "4096B, 82B and 86B.",
    .keys = kRoceKeys,
    .signals = {.acks = true, .cnps = true},
    // The ramp is what HPE ran on real links of 50 to 500 km.
    .switches = {.lossless = true,
                 .reconverge = true,
                 .border_ecn_min_rtts = 0.75,
                 .border_ecn_max_rtts = 1.5,
                 .border_buffer_rtts = 2.5},
    .defaults = [](Settings&) -> TransportType::Defaults {
      return {.sizes = kPacketSizes, .controller = "dcqcn", .forwarding = kForwarding};
    },
    .configure = configure_roce};

}  // namespace
}  // namespace sennit::transport::roce

SENNIT_BUILT_IN(roce) { registry.add(sennit::transport::roce::kRoce); }
