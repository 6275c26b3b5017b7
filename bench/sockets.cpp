// Times MRC between two hosts made of network namespaces: beside one TCP connection, through a cut
// and a silent failure, beside the simulator's prediction, and in FP8. The argument is the path of
// the sennit program. It fails if a figure misses its target.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include <arpa/inet.h>
#include <nlohmann/json.hpp>
#include <sys/resource.h>

#include "support/lab.h"

namespace {

namespace lab = sennit::test::lab;
using sennit::Comm;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::size_t kBytes = 16'000'000;
constexpr double kSecondsOnOneLink = kBytes * 8 / 200e6;
constexpr double kNoLimit = std::numeric_limits<double>::infinity();
constexpr const char* kFourLinks = "p1,p2,p3,p4";

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Scorecard {
 public:
  void add(std::string_view figure, double value, double least = 0, double most = kNoLimit) {
    const bool holds = value >= least && value <= most;
    std::string target = least > 0 ? fmt::format("at least {:g}", least) : "";
    if (std::isfinite(most)) target = fmt::format("at most {:g}", most);
    fmt::print("{:62}{:9.3f}  {}{}\n", figure, value, target, holds ? "" : "  MISSED");
    missed_ += holds ? 0 : 1;
  }
  [[nodiscard]] int missed() const { return missed_; }

 private:
  int missed_ = 0;
};

void on_both_hosts(const char* interfaces, const std::function<void(const Comm&)>& body,
                   int threads = 1) {
  for (const std::string& error :
       lab::errors_on({"h0", "h1"}, {.interfaces = interfaces, .threads = threads}, body)) {
    if (!error.empty()) throw std::runtime_error(error);
  }
}

/// The median time of an all-reduce. `beside` runs on rank 0 during each.
double time_sums(
    const Comm& comm, int rounds, int precision = SENNIT_PRECISION_NATIVE,
    const std::function<void()>& beside = [] {}) {
  const std::vector<float> ones(kBytes / sizeof(float), 1);
  std::vector<float> sums(ones.size());
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) {
    std::ranges::fill(sums, 0.0F);
    comm.barrier();
    const std::jthread companion(comm.rank() == 0 ? beside : [] {});
    const Clock::time_point start = Clock::now();
    comm.all_reduce(ones.data(), sums.data(), sums.size(), SENNIT_FLOAT32, SENNIT_SUM, {precision});
    times.push_back(seconds_since(start));
    comm.barrier();
    if (std::ranges::count(sums, 2.0F) != std::ssize(sums))
      throw std::runtime_error("a sum is wrong");
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Sends what an all-reduce of two ranks does, each way at once, and sums nothing.
double time_tcp() {
  const sockaddr_in address{AF_INET, htons(29601), {inet_addr("10.0.1.1")}};
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  lab::enter("h0");
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  lab::enter("h1");
  const int caller = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, generic, sizeof address) != 0 || listen(listener, 1) != 0 ||
      connect(caller, generic, sizeof address) != 0) {
    throw std::runtime_error("cannot connect by TCP");
  }
  const std::vector<char> sent(kBytes);
  std::vector<std::jthread> halves;
  const Clock::time_point start = Clock::now();
  for (const int end : {caller, accept(listener, nullptr, nullptr)}) {
    halves.emplace_back([&, end] { send(end, sent.data(), kBytes, 0); });
    halves.emplace_back(
        [end] { recv(end, std::vector<char>(kBytes).data(), kBytes, MSG_WAITALL); });
  }
  halves.clear();
  return seconds_since(start);
}

/// The simulator's time for an all-reduce over the same links, with one of them down or none.
double predict(const std::string& program, bool cut) {
  std::ofstream("/run/links.toml") << R"(
    fabric = { gpus = 2, planes = 4, tiers = 1, radix = 2, link_rate = "200Mbps", link_delay = "10us" }
    transport = { cc = "delay", payload = "8928B", overhead = "78B", control_size = "94B", paths = 32 }
    switch = { trim = false, queue_limit = "1MiB", ecn_probability = 0 }
    job = [{ kind = "collective", op = "all-reduce", size = "16MB" }]
  )" << (cut ? R"(fault = [{ kind = "down", target = "gpu1/plane1" }])" : "");
  lab::shell(fmt::format("'{}' run /run/links.toml --json - >/run/prediction.json", program));
  return nlohmann::json::parse(std::ifstream("/run/prediction.json"))["jobs"][0]["time_s"];
}

/// Runs `script` part of the way into an all-reduce. Returns the longest time from then on, until
/// most of the rest has come, in which no payload arrived.
double longest_stall(const Comm& comm, const std::string& script) {
  const auto received = [&] {
    std::uint64_t bytes = 0;
    for (const sennit_path& path : comm.paths()) bytes += path.bytes_received;
    return bytes;
  };
  const std::uint64_t first = received();
  std::this_thread::sleep_for(20ms);
  const std::jthread saboteur([&] { lab::succeeds(script); });
  double longest = 0;
  Clock::time_point last_news = Clock::now();
  for (std::uint64_t seen = 0; seen < first + kBytes * 9 / 10; std::this_thread::sleep_for(1ms)) {
    longest = std::max(longest, seconds_since(last_news));
    if (const std::uint64_t now = received(); std::exchange(seen, now) != now)
      last_news = Clock::now();
  }
  return longest;
}

struct Fault {
  std::string harm;
  std::string mend;
};

struct Ordeal {
  double before, stall, during, after, healed;
};

Ordeal undergo(const Fault& fault) {
  Ordeal result{};
  on_both_hosts(kFourLinks, [&](const Comm& comm) {
    Ordeal own{.before = time_sums(comm, 5)};
    own.during = time_sums(comm, 1, SENNIT_PRECISION_NATIVE,
                           [&] { own.stall = longest_stall(comm, fault.harm); });
    own.after = time_sums(comm, 5);
    if (comm.rank() == 0) lab::shell(fault.mend);
    // ARP may take a second to try the link again.
    std::this_thread::sleep_for(1s);
    own.healed = time_sums(comm, 5);
    if (comm.rank() == 0) result = own;
  });
  return result;
}

int on_limited_links(const std::string& program) {
  lab::make_two_hosts(4, 9000, "200mbit");
  Scorecard card;
  const Ordeal cut = undergo({"ip -n h1 link set p2 down", "ip -n h1 link set p2 up"});
  const Ordeal silent =
      undergo({"ip netns exec h1 nft 'add table ip fault; "
               "add chain ip fault in { type filter hook input priority 0; }; add rule ip fault in "
               "iifname p2 drop'; "
               "ip netns exec h0 nft 'add table ip fault; "
               "add chain ip fault in { type filter hook input priority 0; }; add rule ip fault in "
               "iifname p2 drop'",
               "for host in h0 h1; do ip netns exec $host nft flush ruleset; done"});
  card.add("Four 200 Mb/s links: links' worth", kSecondsOnOneLink / cut.before, 3.3);
  card.add("  times one TCP connection", time_tcp() / cut.before, 3);
  card.add("  the simulator's error, %", 100 * std::abs(predict(program, false) / cut.before - 1),
           0, 15);
  for (const auto& [name, ordeal] : {std::pair{"is cut", cut}, {"drops everything", silent}}) {
    card.add(fmt::format("One {}: longest stall, ms", name), 1e3 * ordeal.stall, 0, 100);
    card.add("  that all-reduce beyond one on three links, ms",
             1e3 * (ordeal.during - ordeal.after), -kNoLimit, 100);
    card.add("  share of the other three links", kSecondsOnOneLink / 3 / ordeal.after, 0.8);
    card.add("  the simulator's error, %",
             100 * std::abs(predict(program, true) / ordeal.after - 1), 0, 15);
    card.add("  links' worth once it heals", kSecondsOnOneLink / ordeal.healed, 3.3);
  }
  on_both_hosts("p1", [&](const Comm& comm) {
    const double native = time_sums(comm, 1);
    const double fp8 = time_sums(comm, 3, SENNIT_PRECISION_FP8);
    if (comm.rank() == 0) card.add("One link: FP8, times as fast as fp32", native / fp8, 3);
  });
  return card.missed();
}

double processor_seconds(int whose = RUSAGE_SELF) {
  rusage usage{};
  getrusage(whose, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

/// What a rank spends to send a gigabyte, receive another and sum it, and how much of that is the
/// calling thread's.
int report_cost(int mtu, int threads) {
  constexpr int kRounds = 40;
  constexpr double kGigabytes = kRounds * kBytes / 1e9;
  lab::make_two_hosts(0, mtu);
  on_both_hosts(
      "p0",
      [&](const Comm& comm) {
        const std::vector<float> values(kBytes / sizeof(float));
        std::vector<float> sums(values.size());
        comm.barrier();
        const double before = processor_seconds();
        const double own_before = processor_seconds(RUSAGE_THREAD);
        for (int round = 0; round < kRounds; ++round)
          comm.all_reduce(values.data(), sums.data(), sums.size(), SENNIT_FLOAT32, SENNIT_SUM);
        if (comm.rank() != 0) return;
        Scorecard().add(
            fmt::format("MTU {}, SENNIT_THREADS={}: CPU-seconds for a GB each way", mtu, threads),
            (processor_seconds() - before) / 2 / kGigabytes);
        Scorecard().add("  of the calling thread",
                        (processor_seconds(RUSAGE_THREAD) - own_before) / kGigabytes);
      },
      threads);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return std::puts("usage: bench_sockets PATH_OF_SENNIT"), 2;
  const std::array<std::function<int()>, 5> parts = {
      [&] { return on_limited_links(argv[1]); }, [] { return report_cost(1500, 1); },
      [] { return report_cost(1500, 2); }, [] { return report_cost(1500, 4); },
      [] { return report_cost(9000, 1); }};
  int failures = 0;
  for (const auto& part : parts) {
    const int status = lab::run("", part);
    if (status == lab::kRefusedByKernel || status == lab::kProgramMissing) {
      std::puts("This needs user and network namespaces, veth and ip(8).");
    }
    failures += status != 0 ? 1 : 0;
  }
  return failures == 0 ? 0 : 1;
}
