#pragma once

#include "comm/udp/endpoint.h"

namespace sennit::comm::udp {

/// The Net of MRC on UDP. Each lane has sockets on every plane, a connection to each peer and a
/// thread, all its own, so lanes share no lock and each outlives a dead link by itself. Whoever
/// waits stands in for the first lane's thread.
class Network final : public net::Net {
 public:
  explicit Network(std::vector<std::unique_ptr<Endpoint>> lanes);
  ~Network() override;

  [[nodiscard]] Endpoint& lane(int number) const { return *lanes_[number]; }

  [[nodiscard]] int rank() const override { return lane(0).directory().rank; }
  [[nodiscard]] int lanes() const override { return static_cast<int>(lanes_.size()); }

  net::Handle listen() override;
  std::optional<net::Connection> connect(const net::Handle& listener) override;
  std::optional<net::Connection> accept(const net::Handle& listener) override;
  void close_listen(const net::Handle& listener) override;
  void close_send(net::Connection connection) override;
  void close_receive(net::Connection connection) override;

  void isend(net::Connection connection, std::span<const std::byte> bytes, const net::Tag& tag,
             net::Request& request) override;
  void irecv(net::Connection connection, std::span<std::byte> room, const net::Tag& tag,
             net::Request& request, const std::optional<net::Sum>& sum) override;
  bool test(const net::Request& request) override;
  void wait(const net::Request& request) override;
  void flush() override { lane(0).wake(); }
  [[nodiscard]] bool has_unexpected(net::Connection connection) override;

  void fail(const Failure& failure) override;
  void throw_if_failed() override;
  void set_failure_hooks(const net::FailureHooks& hooks) override;
  void set_timeout(std::chrono::milliseconds timeout) override;
  void on_long_wait(std::function<void()> callback) override {
    on_long_wait_ = std::move(callback);
  }

  [[nodiscard]] std::unique_ptr<Net> make_spare(const std::string& context) override;
  [[nodiscard]] sennit_counters counters() override;
  [[nodiscard]] sennit_path path(std::size_t index) override;

 private:
  Endpoint& lane_of(const Invitation& invitation) const;
  void record(const Failure& failure);
  void throw_if_recorded();
  /// Ends the messages of every lane, and throws, if the request or any lane has failed.
  void check(const net::Request& request);

  std::mutex failure_mutex_;
  /// The first failure of any lane.
  std::optional<Failure> failure_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<unsigned> listeners_ = 0;
  std::function<void()> on_long_wait_;
  std::vector<std::unique_ptr<Endpoint>> lanes_;
};

}  // namespace sennit::comm::udp
