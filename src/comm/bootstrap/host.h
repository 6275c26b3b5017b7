#pragma once

#include <memory>

#include "comm/bootstrap/rendezvous.h"
#include "comm/bootstrap/socket.h"
#include "comm/multi_host.h"
#include "comm/shm/segment.h"

namespace sennit::comm::bootstrap {

/// Each rank sends this to all the others as it joins.
struct JoinInfo {
  std::string version;
  /// The same for ranks that can share memory: one kernel, and one network namespace.
  std::string host;
  std::string host_name;
  /// The first rank on a host hands out the segment at this abstract Unix socket.
  std::string socket_name;
  /// The rank presents this random secret when it asks for the segment.
  std::string token;
  /// Whether it may share memory at all, as SENNIT_TRANSPORT=mrc forbids.
  bool shares = true;
};

/// Joining gives a rank these connections to its peers.
struct Membership {
  std::shared_ptr<shm::Segment> segment;
  /// These two are empty if every rank shares the segment.
  Hosts hosts;
  std::unique_ptr<udp::Endpoint> endpoint;
  /// The ranks in this network namespace, this one included.
  int neighbours = 1;
};

/// Gives the ranks of a host one segment. The first makes it, and passes the open file to the
/// others over a Unix socket. Nothing is ever in a file system, so nothing can be left behind.
class SegmentExchange {
 public:
  /// All-gathers every rank's JoinInfo.
  SegmentExchange(Rendezvous& rendezvous, const Settings& settings);

  /// Shares a segment within the host, and joins the network if there are other hosts.
  Membership join();

 private:
  [[nodiscard]] Hosts find_hosts() const;
  void hand_out(int file, std::vector<int> waiting);
  [[nodiscard]] Descriptor fetch(int owner) const;

  Rendezvous& rendezvous_;
  const Settings& settings_;
  Socket listener_;
  std::vector<JoinInfo> infos_;
};

/// Joins the other ranks through the store if there is one, or else through rank 0's socket.
Membership join(const Settings& settings);

}  // namespace sennit::comm::bootstrap
