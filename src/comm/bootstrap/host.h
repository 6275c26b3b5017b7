#pragma once

#include <memory>

#include "comm/bootstrap/rendezvous.h"
#include "comm/bootstrap/socket.h"
#include "comm/multi_host.h"
#include "comm/shm/segment.h"

namespace sennit::comm::bootstrap {

/// Each rank sends this to rank 0 as it joins.
struct JoinInfo {
  std::string version;
  /// The same for ranks that can share memory: one kernel, and one network namespace.
  std::string host;
  std::string host_name;
  /// The first rank on a host hands out the segment at this abstract Unix socket.
  std::string socket_name;
  /// The rank presents this random secret when it asks for the segment.
  std::string token;
  Transport transport = Transport::kAuto;

  [[nodiscard]] std::string write() const;
};

/// Rank 0's part in the first round: it tells each rank which others share its memory.
Rendezvous::Answers assign_hosts(const std::vector<std::string>& infos);

/// Joining gives a rank these connections to its peers.
struct Membership {
  std::shared_ptr<shm::Segment> segment;
  /// These two are empty if every rank shares the segment.
  Hosts hosts;
  std::unique_ptr<net::Net> net;
  /// The ranks in this network namespace, this one included.
  int neighbours = 1;
};

/// Gives the ranks of a host one segment. The first makes it, and passes the open file to the
/// others over a Unix socket. Nothing is ever in a file system, so nothing can be left behind.
class SegmentExchange {
 public:
  /// Takes the first round.
  SegmentExchange(Rendezvous& rendezvous, const Settings& settings);

  /// Shares a segment within the host, and joins the network if there are other hosts.
  Membership join();

 private:
  void hand_out(int file);
  [[nodiscard]] Descriptor fetch() const;

  Rendezvous& rendezvous_;
  const Settings& settings_;
  Socket listener_;
  std::string token_;
  int neighbours_ = 1;
  std::string first_socket_;
  /// The ranks that share this one's memory. Only the first is told the others' tokens.
  std::vector<int> members_;
  std::vector<std::string> tokens_;
};

/// The most rounds that a SegmentExchange takes of its rendezvous.
int rounds_to_join(bool may_span_hosts);

/// Joins the other ranks through the store if there is one, or else through rank 0's socket.
Membership join(const Settings& settings);

}  // namespace sennit::comm::bootstrap
