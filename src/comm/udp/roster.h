#pragma once

#include <memory>

#include "comm/log.h"
#include "comm/udp/fabric_map.h"
#include "comm/udp/peer.h"
#include "comm/udp/plane.h"

namespace sennit::comm::udp {

/// What a rank learns as it joins, and never changes.
struct Directory {
  int rank = 0;
  std::vector<Card> cards;
  /// With none, datagrams are MRC's plain ones.
  std::optional<Keyring> keyring;
  std::optional<FabricMap> map;
  /// On each plane. All ranks use as many as the one with the fewest has.
  int paths = 1;
  Log log;

  /// An endpoint takes this many, and a rank leases twice that: the rest are for a shrink.
  [[nodiscard]] std::uint32_t queue_pairs() const {
    return static_cast<std::uint32_t>(cards.size()) * kQueuePairs;
  }
};

/// An endpoint's peers. Each costs nothing until it is first dealt with.
class Roster {
 public:
  /// With a `context`, the endpoint takes the spare queue pairs, and keys that are that context's
  /// own.
  Roster(std::shared_ptr<const Directory> directory, std::span<Plane> planes, std::string context);

  [[nodiscard]] const Directory& directory() const { return *directory_; }
  [[nodiscard]] int rank() const { return directory_->rank; }
  [[nodiscard]] int size() const { return static_cast<int>(peers_.size()); }
  [[nodiscard]] std::span<Plane> planes() const { return planes_; }
  [[nodiscard]] int plane_count() const { return static_cast<int>(planes_.size()); }
  [[nodiscard]] const Keys& own_keys() const { return own_keys_; }
  [[nodiscard]] bool encrypts() const { return directory_->keyring.has_value(); }

  /// Makes its record and its keys, if this is the first time.
  Peer& peer(int rank) { return peers_[rank] ? *peers_[rank] : make_peer(rank); }
  [[nodiscard]] const Peer* find(int rank) const { return peers_[rank].get(); }

  /// Has path discovery take the peer up, if this is the first time.
  Peer& contact(int rank);
  /// It only grows.
  [[nodiscard]] const std::vector<int>& contacted() const { return contacted_; }

  /// Logs a line about a plane.
  void warn(int plane, std::string_view news) const;

  /// The planes that the log last called down.
  PlaneMask logged_down = 0;

 private:
  Peer& make_peer(int rank);
  [[nodiscard]] Keys keys_of(int rank) const;

  std::shared_ptr<const Directory> directory_;
  std::span<Plane> planes_;
  std::string context_;
  Keys own_keys_;
  std::vector<std::unique_ptr<Peer>> peers_;
  std::vector<int> contacted_;
};

}  // namespace sennit::comm::udp
