#include "comm/udp/fabric_map.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <system_error>

#include <fmt/core.h>

#include "core/quantity.h"
#include "core/strings.h"

namespace sennit::comm::udp {
namespace {

constexpr Bytes kMaxFabricMapSize = 64_MiB;

std::optional<std::uint16_t> to_group(std::string_view text) {
  std::uint16_t group = 0;
  const char* end = std::to_address(text.end());
  const auto [stop, problem] = std::from_chars(std::to_address(text.begin()), end, group, 16);
  if (problem != std::errc() || stop != end) return std::nullopt;
  return group;
}

Usid read_usid(const Location& where, std::string_view text) {
  const Usid usid = to_group(text).value_or(0);
  if (usid != 0) return usid;
  throw InputError(where,
                   fmt::format("\"{}\" is not a uSID; write 1 to ffff, in hexadecimal", text));
}

std::uint32_t read_locator(const Location& where, std::string_view text) {
  const std::vector<std::string_view> groups = split(text, ':');
  if (groups.size() == 2 && to_group(groups[0]) && to_group(groups[1]))
    return std::uint32_t{*to_group(groups[0])} << 16 | *to_group(groups[1]);
  throw InputError(where, fmt::format("\"{}\" is not a 32-bit locator, as fcbb:bb00", text));
}

}  // namespace

FabricMap FabricMap::read(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (std::string block(64_KiB, 0); file;) {
    bytes.append(block, 0, file.read(block.data(), std::ssize(block)).gcount());
    if (std::ssize(bytes) <= kMaxFabricMapSize) continue;
    throw InputError({path}, fmt::format("is larger than {}, the limit for a fabric map",
                                         exact_bytes(kMaxFabricMapSize)));
  }
  if (file.is_open() && !file.bad()) return {path, std::move(bytes)};
  throw InputError({path}, "cannot be read: " + std::generic_category().message(errno));
}

FabricMap::FabricMap(std::string name, std::string bytes) : name_(std::move(name)) {
  // A map's words are ASCII, so it needs no decoder: byte-order marks and the zero bytes of UTF-16
  // are simply dropped.
  std::erase_if(bytes, [](char byte) {
    return byte == 0 || std::string_view("\xef\xbb\xbf\xfe\xff").find(byte) != std::string::npos;
  });
  std::string_view rest = bytes;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    const std::vector<std::string_view> words = split_words(line.substr(0, line.find('#')));
    if (!words.empty()) read_line({name_, number}, words);
  }
  if (hosts_.empty()) throw InputError({name_}, "this fabric map has no hosts");
}

void FabricMap::read_line(const Location& where, std::span<const std::string_view> words) {
  const std::string keyword = lower_case(words[0]);
  if (keyword == "plane" && words.size() == 2) {
    planes_.push_back({read_locator(where, words[1])});
  } else if (planes_.empty()) {
    throw InputError(where, "a fabric map begins with a plane's locator, as \"plane fcbb:bb00\"");
  } else if (keyword == "spines" && words.size() > 1) {
    for (const std::string_view word : words.subspan(1))
      planes_.back().spines.push_back(read_usid(where, word));
  } else if (keyword == "host" && words.size() == 4) {
    const std::optional<IpAddress> address = IpAddress::parse(words[1]);
    if (!address || !address->ipv6)
      throw InputError(where, fmt::format("\"{}\" is not an IPv6 address", words[1]));
    const Host host{planes_.size() - 1, read_usid(where, words[2]), read_usid(where, words[3])};
    if (!hosts_.emplace(*address, host).second)
      throw InputError(where, fmt::format("host {} is listed twice", words[1]));
  } else {
    throw InputError(where,
                     R"(write "plane LOCATOR", "spines USID..." or "host ADDRESS LEAF DOWNLINK")");
  }
}

const FabricMap::Host& FabricMap::host_at(const IpAddress& address) const {
  if (!has_host(address))
    throw InputError({name_}, fmt::format("this fabric map has no host {}", address.to_string()));
  return hosts_.at(address);
}

std::vector<IpAddress> FabricMap::paths(const IpAddress& from, const IpAddress& to) const {
  const Host& source = host_at(from);
  const Host& target = host_at(to);
  const Plane& plane = planes_[source.plane];
  std::vector<IpAddress> found;
  const auto add = [&](std::initializer_list<Usid> usids) {
    if (source.plane == target.plane)
      found.push_back({true, UsidAddress(plane.locator, usids).bytes()});
  };
  if (source.leaf == target.leaf) {
    add({target.leaf, target.downlink});
  } else {
    for (const Usid spine : plane.spines) add({source.leaf, spine, target.leaf, target.downlink});
  }
  if (!found.empty()) return found;
  throw InputError(
      {name_}, fmt::format("no plane's spines join {} and {}", from.to_string(), to.to_string()));
}

}  // namespace sennit::comm::udp
