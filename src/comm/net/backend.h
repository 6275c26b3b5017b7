#pragma once

#include <array>

#include "comm/net/net.h"
#include "comm/plan_backend.h"

namespace sennit::comm::net {

/// Runs plans over the network, among some of its ranks. A plan's messages are
/// cut into pieces, several of which are always on their way, so that the wire stays busy while a
/// piece is summed.
class NetBackend final : public PlanBackend {
 public:
  /// `members` are the Net's ranks, in the order in which plans number them.
  NetBackend(const AlgorithmTable& algorithms, Net& net, std::vector<int> members, int rank);

  /// The same number of members, with this rank in the same place.
  void replace_members(std::vector<int> members) { members_ = std::move(members); }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return static_cast<int>(members_.size()); }

  /// Every message carries the signature, and fails the Net if its receiver has another.
  void begin(const Signature& signature) override { signature_ = signature; }
  void barrier() override;
  void all_to_all_v(std::span<const std::span<const std::byte>> sends,
                    std::span<const std::span<std::byte>> receives, std::size_t longest) override;

 private:
  class Pipeline;

  /// Pieces that are being sent. As many again have their receives posted, so that their credits
  /// are at the peer by the time that it needs them.
  static constexpr std::size_t kDepth = 4;
  static constexpr std::size_t kSlots = 2 * kDepth;

  std::unique_ptr<Prepared> prepare(const collective::Plan& plan, RankPlan own,
                                    std::size_t width) override;
  void add(int member, bool sending, std::span<const std::byte> bytes, Request& request,
           const std::optional<Sum>& sum = {});

  Net& net_;
  std::vector<int> members_;
  int rank_;
  Signature signature_;
  std::array<Request, kSlots> sends_;
  std::array<Request, kSlots> receives_;
  /// Where arrivals wait that cannot go straight to their place.
  std::vector<std::byte> holding_;
};

}  // namespace sennit::comm::net
