#include "comm/simulated_hosts.h"

#include "comm/bootstrap/secrets.h"

namespace sennit::test {
namespace {

namespace udp = comm::udp;

constexpr std::uint16_t kFirstSimulatedPort = 5000;

udp::IpAddress simulated_address(int host, int plane) {
  return {false, {10, 0, static_cast<std::uint8_t>(plane), static_cast<std::uint8_t>(host)}};
}

}  // namespace

class SimulatedHosts::SimulatedPlane final : public udp::Plane {
 public:
  SimulatedPlane(SimulatedHosts& network, int host, int number, int paths)
      : Plane({"simulated", simulated_address(host, number)}),
        network_(network),
        host_(host),
        number_(number) {
    for (int path = 0; path < paths; ++path)
      ports_.push_back(static_cast<std::uint16_t>(kFirstSimulatedPort + path));
    segments_ = network.setup_.offloads;
  }

  bool is_up() override { return has_link; }

  std::size_t send(std::span<udp::Burst> bursts) override {
    const std::size_t taken = full_for ? bursts.size() / 2 : bursts.size();
    for (const udp::Burst& burst : bursts.first(taken))
      network_.carry({host_, burst.to.ip().bytes[3], number_, burst.path}, burst);
    if (taken == bursts.size()) return taken;
    blocked_path_ = bursts[taken].path;
    network_.at(network_.now() + *std::exchange(full_for, {}), [this] {
      unblock();
      network_.session(host_);
    });
    return taken;
  }

  bool has_link = true;
  std::optional<Delay> full_for;

 private:
  SimulatedHosts& network_;
  int host_;
  int number_;
};

struct SimulatedHosts::Host {
  std::deque<SimulatedPlane> planes;
  std::optional<udp::Session> session;
  Time next_turn = kStart;
  Time stalled_until = kStart;
};

SimulatedHosts::SimulatedHosts(const Setup& setup) : setup_(setup) {
  const int paths = transport::mrc::sockets::paths_per_plane(setup.planes);
  for (const int rank : setup.ranks) {
    const auto number = static_cast<int>(hosts_.size());
    Host& host = *hosts_.emplace_back(std::make_unique<Host>());
    const auto directory = std::make_shared<udp::Directory>();
    *directory = {.rank = rank,
                  .size = setup.size,
                  .keyring = udp::Keyring("token"),
                  .paths = paths,
                  .log = {rank, comm::LogLevel::kOff}};
    directory->own = {.keys = {0x10000, comm::bootstrap::random_word(), 7},
                      .receive_buffer = setup.receive_buffer,
                      .eager_limit = setup.eager_limit,
                      .identity = udp::random_ticket(),
                      .public_key = directory->keyring->public_key()};
    std::vector<udp::Plane*> planes;
    for (int plane = 0; plane < setup.planes; ++plane) {
      planes.push_back(&host.planes.emplace_back(*this, number, plane, paths));
      directory->own.planes.push_back(
          {simulated_address(number, plane), setup.mtu, planes.back()->ports()});
    }
    host.session.emplace(directory, planes, now_, 60s);
  }
  for (const std::unique_ptr<Host>& host : hosts_) {
    for (const std::unique_ptr<Host>& other : hosts_) {
      const udp::Directory& theirs = other->session->roster().directory();
      host->session->roster().introduce(theirs.rank, theirs.own);
    }
  }
}

SimulatedHosts::~SimulatedHosts() = default;

udp::Session& SimulatedHosts::session(int host) {
  hosts_[host]->next_turn = std::min(hosts_[host]->next_turn, now_);
  return *hosts_[host]->session;
}

void SimulatedHosts::at(Delay when, std::function<void()> action) {
  events_.emplace(kStart + when, std::move(action));
}

void SimulatedHosts::stall(int host, Delay length) {
  hosts_[host]->stalled_until = std::max(hosts_[host]->stalled_until, now_ + length);
}

void SimulatedHosts::set_link(int host, int plane, bool is_up) {
  hosts_[host]->planes[plane].has_link = is_up;
}

void SimulatedHosts::block(int host, int plane, Delay length) {
  hosts_[host]->planes[plane].full_for = length;
}

/// As GRO does, it keeps together the datagrams of a burst that arrive together.
void SimulatedHosts::carry(const Way& way, const udp::Burst& burst) {
  if (burst.to.port() != kFirstSimulatedPort || !hosts_[way.from]->planes[way.plane].has_link ||
      !hosts_[way.to]->planes[way.plane].has_link)
    return;
  Datagram whole;
  for (const iovec& part : burst.parts) {
    const auto* bytes = static_cast<const std::byte*>(part.iov_base);
    whole.insert(whole.end(), bytes, bytes + part.iov_len);
  }
  const std::size_t segment_size = burst.segment_size != 0 ? burst.segment_size : whole.size();
  const auto send = [&](Datagram bytes, std::size_t size, Delay more) {
    at(now() + setup_.one_way + more, [this, way, bytes = std::move(bytes), size]() mutable {
      deliver(way, std::move(bytes), size);
    });
  };
  Datagram run;
  for (std::size_t start = 0; start < whole.size(); start += segment_size) {
    Datagram datagram(&whole[start], whole.data() + std::min(start + segment_size, whole.size()));
    for (const Delay more : meddle ? meddle(way, datagram) : std::vector{Delay{}}) {
      if (more == Delay{} && datagram.size() == segment_size) {
        run.insert(run.end(), datagram.data(), datagram.data() + datagram.size());
        continue;
      }
      if (!run.empty()) send(std::exchange(run, {}), segment_size, {});
      send(datagram, datagram.size(), more);
    }
  }
  if (!run.empty()) send(std::move(run), segment_size, {});
}

void SimulatedHosts::deliver(const Way& way, Datagram bytes, std::size_t segment_size) {
  if (const Time resumes = hosts_[way.to]->stalled_until; resumes > now_) {
    return at(resumes - kStart, [this, way, bytes = std::move(bytes), segment_size]() mutable {
      deliver(way, std::move(bytes), segment_size);
    });
  }
  const udp::SocketAddress from(simulated_address(way.from, way.plane),
                                static_cast<std::uint16_t>(kFirstSimulatedPort + way.path));
  session(way.to).handle_arrival(now_, way.plane, {from, bytes, segment_size});
}

void SimulatedHosts::take_turn(Host& host) {
  constexpr Delay kTurnLength = 5us;
  const bool sent = host.session->advance(now_, now_);
  host.next_turn = std::max(now_ + kTurnLength, sent ? now_ : host.session->next_timeout());
}

bool SimulatedHosts::run_until(const std::function<bool()>& done, Delay limit) {
  const auto turn_of = [](const std::unique_ptr<Host>& host) {
    return std::max(host->next_turn, host->stalled_until);
  };
  while (!done()) {
    if (now() > limit) return false;
    const std::unique_ptr<Host>& host = *std::ranges::min_element(hosts_, {}, turn_of);
    if (!events_.empty() && events_.begin()->first <= turn_of(host)) {
      const auto event = events_.extract(events_.begin());
      now_ = std::max(now_, event.key());
      event.mapped()();
    } else {
      now_ = std::max(now_, turn_of(host));
      take_turn(*host);
    }
  }
  return true;
}

}  // namespace sennit::test
