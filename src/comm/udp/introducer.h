#pragma once

#include <map>

#include "comm/net/net.h"
#include "comm/udp/driver.h"

namespace sennit::comm::udp {

/// What a listener's handle holds.
struct Invitation {
  struct Door {
    std::array<std::uint8_t, 16> address{};
    std::uint16_t port = 0;
  };

  Ticket identity{};
  /// Only someone who has the handle, and the token, can introduce themselves.
  Ticket secret{};
  std::uint32_t first_qp = 0;
  std::uint32_t rank = 0;
  std::uint32_t listener = 0;
  std::uint16_t lane = 0;
  /// A bit for each door.
  std::uint16_t is_ipv6 = 0;
  /// Where it listens on its first planes. The card, which is too long for a handle, has them all.
  std::array<Door, 4> doors{};

  [[nodiscard]] net::Handle write() const;
  static Invitation read(const net::Handle& handle);
};

/// Finds the peer behind a handle. Ranks that joined no group trade cards for that: the one that
/// connects sends its own until it gets the listener's back. Both are signed with the token and the
/// handle's secret.
class Introducer {
 public:
  explicit Introducer(Driver& driver) : driver_(driver), roster_(driver.roster()) {}

  [[nodiscard]] Invitation invite(std::uint32_t listener) const;

  /// Nothing until the peer has answered.
  std::optional<int> find(const Invitation& invitation);

  /// Takes any bytes at all. Throws a Failure if a listener turns out to have other settings.
  void handle_datagram(int plane, const Arrival& arrival);

  /// Asks again where it is time to. Throws a Failure once a listener has been silent for too long.
  void advance(Duration timeout);
  [[nodiscard]] Instant next_round() const { return questions_.empty() ? kNever : next_round_; }

 private:
  struct Question {
    Invitation invitation;
    Instant start;
  };

  /// Nothing if there is no room for another.
  std::optional<int> number_for(const Ticket& identity);
  [[nodiscard]] std::string key_of(const Ticket& secret) const;
  void send_card(int plane, const SocketAddress& to, std::uint32_t queue_pair, int peer,
                 const Ticket& secret, int round);
  void require_fit(const Card& card) const;
  void admit(int peer, const Card& card);

  Driver& driver_;
  Roster& roster_;
  Ticket secret_ = random_ticket();
  std::map<Ticket, int> numbers_;
  std::map<int, Question> questions_;
  Instant next_round_;
};

}  // namespace sennit::comm::udp
