#pragma once

#include <map>
#include <vector>

#include "comm/udp/ip.h"
#include "core/error.h"
#include "core/usid.h"

namespace sennit::comm::udp {

/// Which leaf each host hangs from, and which spines join the leaves: all that a sender needs to
/// spell a path out as an SRv6 uSID address. docs/sockets.md gives the file's format.
class FabricMap {
 public:
  /// These throw an InputError that names the line at fault. `name` stands for the file in it.
  static FabricMap read(const std::string& path);
  FabricMap(std::string name, std::string bytes);

  [[nodiscard]] bool has_host(const IpAddress& host) const { return hosts_.contains(host); }

  /// A destination address for each way between two hosts, in the spines' order. Throws an
  /// InputError if the map does not join them.
  [[nodiscard]] std::vector<IpAddress> paths(const IpAddress& from, const IpAddress& to) const;

 private:
  struct Plane {
    std::uint32_t locator;
    std::vector<Usid> spines;
  };

  struct Host {
    std::size_t plane;
    Usid leaf;
    Usid downlink;
  };

  void read_line(const Location& where, std::span<const std::string_view> words);
  [[nodiscard]] const Host& host_at(const IpAddress& address) const;

  std::string name_;
  std::vector<Plane> planes_;
  std::map<IpAddress, Host> hosts_;
};

}  // namespace sennit::comm::udp
