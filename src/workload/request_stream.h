#pragma once

#include "workload/program.h"

namespace sennit::workload {

/// An open-loop stream of requests: they arrive as a Poisson process, however far behind the
/// network is. Each is one flow from a client to a server that is picked at random.
class RequestStream final : public Workload {
 public:
  struct Spec {
    int ranks = 0;
    /// The first this many ranks are the servers. If it is 0, every rank is both client and server.
    int servers = 0;
    Bytes size = 0;
    double per_second = 0;  // The rate of requests from all clients together.
    Duration duration{};
    std::uint64_t seed = 0;
  };

  explicit RequestStream(const Spec& spec) : spec_(spec) {}

  [[nodiscard]] std::unique_ptr<Program> program(Rank rank) const override;
  [[nodiscard]] std::optional<double> rough_bytes() const override {
    return spec_.per_second * to_seconds(spec_.duration) *
           std::max(static_cast<double>(spec_.size), kLeastMessage);
  }

 private:
  Spec spec_;
};

}  // namespace sennit::workload
