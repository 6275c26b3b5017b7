#include "comm/udp/introducer.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/bootstrap/signed.h"
#include "core/error.h"

namespace sennit::comm::udp {
namespace {

constexpr Duration kQuestionInterval = 25ms;
/// A signature holds for only one of these.
enum IntroductionRound : std::uint8_t { kQuestion, kAnswer };

SocketAddress address_of_door(const Invitation& invitation, int door) {
  return {{(invitation.is_ipv6 >> door & 1) != 0, invitation.doors[door].address},
          invitation.doors[door].port};
}

}  // namespace

net::Handle Invitation::write() const {
  static_assert(sizeof(Invitation) <= sizeof(net::Handle));
  net::Handle handle;
  std::memcpy(handle.bytes.data(), this, sizeof *this);
  return handle;
}

Invitation Invitation::read(const net::Handle& handle) {
  Invitation invitation;
  std::memcpy(&invitation, handle.bytes.data(), sizeof invitation);
  return invitation;
}

Invitation Introducer::invite(std::uint32_t listener) const {
  const Directory& directory = roster_.directory();
  Invitation invitation{directory.own.identity,
                        secret_,
                        roster_.own_keys().first_qp,
                        static_cast<std::uint32_t>(directory.rank),
                        listener,
                        static_cast<std::uint16_t>(directory.lane)};
  for (std::size_t i = 0; i < std::min(invitation.doors.size(), directory.own.planes.size()); ++i) {
    const Card::Port& plane = directory.own.planes[i];
    invitation.doors[i] = {plane.address.bytes, plane.ports[0]};
    invitation.is_ipv6 |= static_cast<std::uint16_t>(plane.address.ipv6 ? 1 << i : 0);
  }
  return invitation;
}

std::optional<int> Introducer::find(const Invitation& invitation) {
  if (!roster_.directory().token_of_strangers) {
    const auto rank = static_cast<int>(invitation.rank);
    if (rank < 0 || rank >= roster_.size() || rank == roster_.rank() ||
        roster_.peer(rank).identity != invitation.identity)
      throw InputError("the handle is not from another rank of this group");
    return rank;
  }
  if (invitation.doors[0].port == 0) throw InputError("the handle is not a listener's");
  const std::optional<int> peer = number_for(invitation.identity);
  if (!peer) throw InputError(fmt::format("a rank has at most {} peers", roster_.size() - 1));
  if (roster_.knows(*peer)) return peer;
  if (questions_.try_emplace(*peer, invitation, driver_.now()).second) next_round_ = driver_.now();
  return std::nullopt;
}

std::optional<int> Introducer::number_for(const Ticket& identity) {
  const int next = static_cast<int>(numbers_.size()) + 1;
  if (next == roster_.size() && !numbers_.contains(identity)) return std::nullopt;
  return numbers_.try_emplace(identity, next).first->second;
}

std::string Introducer::key_of(const Ticket& secret) const {
  return std::string(reinterpret_cast<const char*>(secret.data()), secret.size()) +
         *roster_.directory().token_of_strangers;
}

/// The peer is to take this rank for rank 0, so the card starts at the peer's own queue pairs.
void Introducer::send_card(int plane, const SocketAddress& to, std::uint32_t queue_pair, int peer,
                           const Ticket& secret, int round) {
  Card card = roster_.directory().own;
  card.keys.first_qp += peer * kQueuePairs;
  const std::string bytes = bootstrap::signed_value(key_of(secret), {round, 0}, card.write());
  roster_.plane(plane).try_to_send(to, Marker::kIntroduction, queue_pair,
                                   std::as_bytes(std::span(bytes)));
}

void Introducer::advance(Duration timeout) {
  if (next_round() > driver_.now()) return;
  next_round_ = driver_.now() + kQuestionInterval;
  for (const auto& [peer, question] : questions_) {
    const Invitation& invitation = question.invitation;
    if (driver_.now() - question.start > timeout) {
      const SocketAddress door = address_of_door(invitation, 0);
      throw Failure(
          SENNIT_TIMED_OUT,
          fmt::format("timed out: UDP port {} of {} did not answer within {} ms; check for "
                      "a firewall, and that both ends have the same SENNIT_TOKEN",
                      door.port(), door.ip().to_string(), timeout / 1ms));
    }
    for (int door = 0; door < std::ssize(invitation.doors); ++door) {
      if (door >= roster_.plane_count() || invitation.doors[door].port == 0) break;
      send_card(door, address_of_door(invitation, door), invitation.first_qp, peer,
                invitation.secret, kQuestion);
    }
  }
}

void Introducer::handle_datagram(int plane, const Arrival& arrival) {
  if (!roster_.directory().token_of_strangers)
    return static_cast<void>(++driver_.counters().foreign);
  const auto number =
      static_cast<int>((destination_qp(arrival.bytes) - roster_.own_keys().first_qp) / kQueuePairs);
  const auto question = questions_.find(number);
  // A question goes by several doors, so all answers but the first find none.
  if (number != 0 && question == questions_.end()) return;
  const std::span<const std::byte> body = arrival.bytes.subspan(kMarkedHeadSize);
  const std::optional<std::string> text =
      bootstrap::verified_value(key_of(number == 0 ? secret_ : question->second.invitation.secret),
                                {number == 0 ? kQuestion : kAnswer, 0},
                                {reinterpret_cast<const char*>(body.data()), body.size()});
  const std::optional<Card> card = text ? Card::read(*text) : std::nullopt;
  if (!card) return static_cast<void>(++driver_.counters().unauthentic);

  if (number != 0) {
    if (card->identity != question->second.invitation.identity) return;
    require_fit(*card);
    return admit(number, *card);
  }
  const std::optional<int> peer = number_for(card->identity);
  if (!peer) return;
  send_card(plane, arrival.from, card->keys.first_qp, *peer, secret_, kAnswer);
  try {
    require_fit(*card);
    admit(*peer, *card);
  } catch (const Failure&) {
    ++driver_.counters().foreign;  // The answer shows the caller what is wrong.
  }
}

void Introducer::require_fit(const Card& card) const {
  require_agreement("this rank", roster_.directory().own, "the listener", card);
  const auto has_paths = [&](const Card::Port& plane) {
    return std::ssize(plane.ports) == roster_.directory().paths;
  };
  if (!std::ranges::all_of(card.planes, has_paths))
    throw Failure(SENNIT_MISMATCH,
                  "mismatch: this rank and the listener have different numbers of paths; give both "
                  "the same SENNIT_PORTS and SENNIT_THREADS");
}

void Introducer::admit(int peer, const Card& card) {
  roster_.introduce(peer, card);
  questions_.erase(peer);
}

}  // namespace sennit::comm::udp
