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

  /// What the ranks' offers come to, which is no longer than one of them.
  static Offer combine(std::span<const Offer> offers);

  /// These two throw an InputError if they find none.
  [[nodiscard]] std::vector<Interface> choose(const Offer& combined) const;
  /// For a rank that knows nothing of its peers, and takes them to be on other hosts.
  [[nodiscard]] std::vector<Interface> choose_alone() const;

 private:
  [[nodiscard]] std::vector<Interface> candidates() const;
  [[nodiscard]] std::optional<Interface> towards_meeting_place(
      std::span<const Interface> among) const;
  [[nodiscard]] Interface by_default(const Offer& combined) const;
  [[nodiscard]] std::vector<Interface> on_common_subnets(const Offer& combined) const;

  const NetworkSettings& network_;
  std::string host_ = host_identity();
  std::vector<Interface> own_ = list_interfaces();
  /// The root's address, or the store's. Nothing if the ranks meet in some other way.
  std::optional<IpAddress> meeting_place_;
  bool prefers_ipv6_;
};

}  // namespace sennit::comm::udp
