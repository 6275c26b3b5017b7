#pragma once

#include "comm/settings.h"
#include "comm/udp/fabric_map.h"
#include "comm/udp/interfaces.h"

namespace sennit::comm::udp {

/// Chooses a rank's planes, from the settings and from what every rank says of its interfaces.
class PlaneChooser {
 public:
  /// A rank's host, the address from which it reaches the root or the store, its likeliest address,
  /// and then a subnet and an address for each interface that SENNIT_INTERFACES=all could take.
  using Offer = std::vector<std::string>;

  PlaneChooser(const Settings& settings, const std::optional<FabricMap>& map);

  [[nodiscard]] Offer offer() const;

  /// Throws an InputError if it finds none.
  [[nodiscard]] std::vector<Interface> choose(std::span<const Offer> offers) const;

 private:
  [[nodiscard]] std::vector<Interface> candidates() const;
  [[nodiscard]] std::optional<Interface> towards_meeting_place(
      std::span<const Interface> among) const;
  [[nodiscard]] Interface by_default(std::span<const Offer> offers) const;
  [[nodiscard]] std::vector<Interface> on_common_subnets(std::span<const Offer> offers) const;

  const NetworkSettings& network_;
  std::string host_ = host_identity();
  std::vector<Interface> own_ = list_interfaces();
  /// The root's address, or the store's. Nothing if the ranks meet in some other way.
  std::optional<IpAddress> meeting_place_;
  bool prefers_ipv6_;
};

}  // namespace sennit::comm::udp
