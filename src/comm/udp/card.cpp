#include "comm/udp/card.h"

#include <fmt/core.h>

#include "comm/bootstrap/pack.h"
#include "comm/failure.h"
#include "core/entropy.h"
#include "core/quantity.h"
#include "core/strings.h"

namespace sennit::comm::udp {
namespace {

constexpr std::size_t kWordsBeforePlanes = 7;
constexpr std::size_t kMaxPortsOfAPlane = 64;

template <class Number>
bool read_number(const std::string& word, std::int64_t min, std::int64_t max, Number& number) {
  const std::int64_t value = to_integer(word).value_or(-1);
  number = static_cast<Number>(value);
  return value >= min && value <= max;
}

std::optional<Card::Port> read_port(std::string_view bytes) {
  const std::vector<std::string> words = bootstrap::unpack(bytes);
  if (words.size() != 3 || words[2].empty() || words[2].size() % 2 != 0 ||
      words[2].size() > 2 * kMaxPortsOfAPlane) {
    return std::nullopt;
  }
  const std::optional<IpAddress> address = IpAddress::parse(words[0]);
  Card::Port port;
  if (!address || !read_number(words[1], 0, INT32_MAX, port.mtu)) return std::nullopt;
  port.address = *address;
  for (std::size_t at = 0; at < words[2].size(); at += 2) {
    port.ports.push_back(static_cast<std::uint16_t>(static_cast<std::uint8_t>(words[2][at]) << 8 |
                                                    static_cast<std::uint8_t>(words[2][at + 1])));
  }
  return port;
}

}  // namespace

std::string Card::write() const {
  std::vector<std::string> words = {
      std::to_string(keys.first_qp),
      std::to_string(keys.remote_key),
      std::to_string(keys.partition_key),
      std::to_string(receive_buffer),
      std::to_string(eager_limit),
      std::string(reinterpret_cast<const char*>(identity.data()), identity.size()),
      public_key};
  for (const Port& plane : planes) {
    std::string ports;
    for (const std::uint16_t port : plane.ports)
      ports += {static_cast<char>(port >> 8), static_cast<char>(port)};
    words.push_back(
        bootstrap::pack(std::array{plane.address.to_string(), std::to_string(plane.mtu), ports}));
  }
  return bootstrap::pack(words);
}

std::optional<Card> Card::read(std::string_view bytes) {
  const std::vector<std::string> words = bootstrap::unpack(bytes);
  Card card;
  if (words.size() <= kWordsBeforePlanes || words.size() > kWordsBeforePlanes + kMaxPlanes ||
      !read_number(words[0], 0, 0xffffff, card.keys.first_qp) ||
      !read_number(words[1], 0, UINT32_MAX, card.keys.remote_key) ||
      !read_number(words[2], 0, UINT16_MAX, card.keys.partition_key) ||
      !read_number(words[3], 1, INT32_MAX, card.receive_buffer) ||
      !read_number(words[4], 0, kLongestEager, card.eager_limit) ||
      words[5].size() != card.identity.size()) {
    return std::nullopt;
  }
  std::memcpy(card.identity.data(), words[5].data(), card.identity.size());
  card.public_key = words[6];
  for (const std::string& word : std::span(words).subspan(kWordsBeforePlanes)) {
    const std::optional<Port> port = read_port(word);
    if (!port) return std::nullopt;
    card.planes.push_back(*port);
  }
  return card;
}

void require_agreement(std::string_view name, const Card& card, std::string_view other_name,
                       const Card& other) {
  const auto require_same = [&](std::string_view variable, const auto& describe) {
    if (describe(card) == describe(other)) return;
    throw Failure(SENNIT_MISMATCH,
                  fmt::format("mismatch: ranks disagree on {}: {} has {}, but {} has {}", variable,
                              name, describe(card), other_name, describe(other)));
  };
  require_same("SENNIT_ENCRYPTION", [](const Card& each) {
    return std::string(each.public_key.empty() ? "it off" : "it on");
  });
  require_same("SENNIT_INTERFACES", [](const Card& each) {
    std::string text;
    for (const Card::Port& plane : each.planes) text += plane.address.ipv6 ? " IPv6" : " IPv4";
    return fmt::format("{} ({})", format_count(std::ssize(each.planes), "plane"), trim(text));
  });
}

}  // namespace sennit::comm::udp
