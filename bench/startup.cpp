// What it costs to join a job, by the number of ranks. Each rank counts as a host. The arguments
// are the most ranks to start as processes, and the most to simulate.
//
// A simulated start runs rank 0's own code on what every rank would send it, and then one other
// rank's on its answers. It has no sockets, and so leaves out the kernel's work.

#include <algorithm>
#include <chrono>

#include <fmt/core.h>
#include <sennit/sennit.hpp>
#include <sys/mman.h>
#include <sys/wait.h>

#include "collective/hierarchy.h"
#include "comm/bootstrap/host.h"
#include "comm/bootstrap/secrets.h"
#include "comm/bootstrap/signed.h"
#include "comm/udp/card_spread.h"
#include "comm/udp/plane_chooser.h"

namespace {

using namespace sennit;
using comm::bootstrap::Rendezvous;
using Words = std::vector<std::string>;

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

struct Cost {
  double cpu_s;
  double end_s;
};

void start_processes(int ranks) {
  auto* costs = static_cast<Cost*>(mmap(nullptr, ranks * sizeof(Cost), PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const std::string root = "@sennit-bench-" + comm::bootstrap::random_secret();
  std::array<int, 2> start{};
  std::array<int, 2> joined{};
  if (pipe(start.data()) != 0 || pipe(joined.data()) != 0) throw std::runtime_error("no pipe");
  for (int rank = 0; rank < ranks; ++rank) {
    if (fork() != 0) continue;
    // The end of each pipe's writers lets all of its readers go at once.
    char byte = 0;
    close(start[1]);
    if (read(start[0], &byte, 1) != 0) _exit(1);
    const double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    const Comm comm({.rank = rank,
                     .size = ranks,
                     .root = root.c_str(),
                     .transport = "mrc",
                     .timeout_ms = 60'000});
    costs[rank] = {seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before, seconds_on(CLOCK_MONOTONIC)};
    close(joined[1]);
    _exit(static_cast<int>(read(joined[0], &byte, 1)));
  }
  const double start_s = seconds_on(CLOCK_MONOTONIC);
  for (const int end : {start[0], start[1], joined[0], joined[1]}) close(end);
  bool has_failed = false;
  for (int status = 0; wait(&status) > 0;) has_failed |= status != 0;
  if (has_failed) throw std::runtime_error("a rank failed");

  const std::span<Cost> all(costs, ranks);
  const double end_s = std::ranges::max(all, {}, &Cost::end_s).end_s;
  const double root_s = all[0].cpu_s;
  std::ranges::sort(all, {}, &Cost::cpu_s);
  fmt::print("{:8}{:12.2f}{:16.1f}{:16.2f}\n", ranks, end_s - start_s, 1e3 * root_s,
             1e3 * all[ranks / 2].cpu_s);
  std::fflush(stdout);
}

/// Stands for the other ranks in a round, in which `value_of` gives what each would send.
class SimulatedRanks final : public Rendezvous {
 public:
  explicit SimulatedRanks(int ranks) : ranks_(ranks) {}

  std::string exchange(const std::string& own, const Judge& judge) override {
    ++round_;
    Words all = {own};
    for (int rank = 1; rank < ranks_; ++rank) {
      const std::string success(1, SENNIT_SUCCESS);
      all.push_back(comm::bootstrap::signed_value("", {round_, rank}, success + value_of(rank)));
      bytes += all.back().size();
    }
    const double before = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    const Answers answers = judge(std::move(all));
    for (int rank = 1; rank < ranks_; ++rank) bytes += answers(rank).size();
    std::string answer = answers(0);
    cpu_s += seconds_on(CLOCK_THREAD_CPUTIME_ID) - before;
    return answer;
  }

  std::function<std::string(int rank)> value_of;
  std::size_t bytes = 0;
  double cpu_s = 0;

 private:
  int ranks_;
  int round_ = 0;
};

/// Each rank has four planes.
void simulate(int ranks) {
  namespace udp = comm::udp;
  const comm::Settings settings{.size = ranks};
  auto carrier = std::make_unique<SimulatedRanks>(ranks);
  SimulatedRanks& others = *carrier;
  comm::bootstrap::SignedRendezvous rendezvous(std::move(carrier), settings);
  const auto take_round = [&](const std::function<std::string(int)>& value_of,
                              const Rendezvous::Judge& judge) {
    others.value_of = value_of;
    return rendezvous.confer(
        0, [&] { return value_of(0); }, judge);
  };
  const auto name_of = [](int rank) { return fmt::format("{:048}", rank); };
  const auto answer_nothing = [](const Words&) { return [](int) { return std::string(); }; };

  take_round(
      [&](int rank) {
        return comm::bootstrap::JoinInfo{"1", name_of(rank), "host", name_of(0), name_of(0)}
            .write();
      },
      comm::bootstrap::assign_hosts);
  take_round(
      [&](int rank) {
        return comm::bootstrap::pack(Words{name_of(rank), "10.0.0.1", "10.0.0.1"});
      },
      [&](const Words& all) {
        std::vector<udp::PlaneChooser::Offer> offers(all.size());
        std::ranges::transform(all, offers.begin(), comm::bootstrap::unpack);
        return [answer = comm::bootstrap::pack(udp::PlaneChooser::combine(offers))](int) {
          return answer;
        };
      });
  const udp::Card::Port port{*udp::IpAddress::parse("10.100.100.100"), 9000,
                             std::vector<std::uint16_t>(8, 1)};
  const udp::Card card{{0xffff00, UINT32_MAX, UINT16_MAX},
                       8_MiB,
                       1_KiB,
                       {},
                       std::string(32, 'k'),
                       {port, port, port, port}};
  const udp::CardSpread spread{ranks, settings.network.seeds};
  const std::string answer = take_round(
      [&](int rank) {
        return udp::CardTable::Entry{rank, {card}}.write();
      },
      [&](Words all) { return spread.deal(std::move(all)); });
  take_round([](int) { return ""; }, answer_nothing);

  const double before = seconds_on(CLOCK_THREAD_CPUTIME_ID);
  const udp::CardTable table(spread.read(0, answer).table, ranks);
  const collective::Hierarchy hierarchy(table.hosts());
  fmt::print("{:8}{:16.1f}{:16.1f}{:16.2f}{:16.2f}\n", hierarchy.ranks(), 1e3 * others.cpu_s,
             1e-6 * static_cast<double>(others.bytes),
             1e3 * (seconds_on(CLOCK_THREAD_CPUTIME_ID) - before),
             1e-6 * static_cast<double>(table.bytes().size()));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::puts("usage: bench_startup PROCESSES SIMULATED"), 2;
  try {
    fmt::print("Measured\n{:>8}{:>12}{:>16}{:>16}\n", "ranks", "wall, s", "rank 0, CPU ms",
               "median, CPU ms");
    std::fflush(stdout);
    for (int ranks = 32; ranks <= std::stoi(argv[1]); ranks *= 2) start_processes(ranks);
    fmt::print("Simulated\n{:>8}{:>16}{:>16}{:>16}{:>16}\n", "ranks", "rank 0, CPU ms",
               "rank 0, MB", "another, CPU ms", "table, MB");
    for (int ranks = 256; ranks <= std::stoi(argv[2]); ranks *= 4) simulate(ranks);
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}
