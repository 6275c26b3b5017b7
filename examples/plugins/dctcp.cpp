// DCTCP (Alizadeh et al., SIGCOMM 2010; RFC 8257), as `transport.cc = "dctcp"`. It needs only
// acknowledgements that echo ECN marks, so it runs under both MRC and RoCE.

#include <algorithm>
#include <array>

#include <sennit/plugin.hpp>

namespace {

using sennit::Bytes;
using sennit::Controller;
using sennit::ControllerType;
using sennit::Instant;
using sennit::Key;

class Dctcp final : public Controller {
 public:
  /// RDMA has no slow start, so the window begins at 1.5 bandwidth-delay products.
  Dctcp(const Path& path, double gain)
      : gain_(gain),
        packet_(path.packet),
        max_cwnd_(std::max(bytes_in(path.base_rtt, path.line_rate) * 3 / 2, packet_)),
        cwnd_(max_cwnd_) {}

  [[nodiscard]] Limits limits() const override { return {.cwnd = cwnd_}; }

  void on_ack(Instant /*now*/, const Ack& ack) override {
    received_ += ack.newly_received;
    if (ack.marked) marked_ += ack.newly_received;
    if (received_ < cwnd_) return;

    // Once a window, alpha moves towards the share of marked bytes, and sets the depth of the cut.
    alpha_ += gain_ * (static_cast<double>(marked_) / static_cast<double>(received_) - alpha_);
    const auto cut = static_cast<Bytes>(static_cast<double>(cwnd_) * alpha_ / 2);
    set_cwnd(marked_ > 0 ? cwnd_ - cut : cwnd_ + packet_);
    received_ = marked_ = 0;
    has_halved_ = false;
  }

  /// As in TCP, losses halve the window, at most once for each window of data.
  void on_loss(Instant /*now*/, Bytes /*size*/) override {
    if (!has_halved_) set_cwnd(cwnd_ / 2);
    has_halved_ = true;
  }

 private:
  void set_cwnd(Bytes cwnd) { cwnd_ = std::clamp(cwnd, packet_, max_cwnd_); }

  double gain_;
  Bytes packet_;
  Bytes max_cwnd_;
  Bytes cwnd_;
  double alpha_ = 1;
  Bytes received_ = 0;
  Bytes marked_ = 0;
  bool has_halved_ = false;
};

constexpr std::array kDctcpKeys{
    Key{"dctcp_gain", Key::Number{0, 1, 1.0 / 16},
        "The weight of each window's share of marks in alpha, the estimate of congestion."},
};

ControllerType::Setup configure(sennit::Settings& settings, const Controller::Path& /*path*/) {
  const double gain = settings.number("dctcp_gain");
  return {[gain](const Controller::Path& path) { return std::make_unique<Dctcp>(path, gain); }};
}

constexpr ControllerType kDctcp{
    .name = "dctcp",
    .help = "Cuts its window in proportion to the share of packets that carry ECN marks.",
    .keys = kDctcpKeys,
    .configure = configure};

}  // namespace

SENNIT_PLUGIN(registry) { registry.add(kDctcp); }
