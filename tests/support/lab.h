#pragma once

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sennit/sennit.hpp>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// A laboratory of hosts made of network namespaces. It needs no privilege, reaches nothing outside
// itself, and goes with the process that holds it.
namespace sennit::test::lab {

inline int exit_status_of(const std::string& script) {
  const std::string line = "PATH=$PATH:/usr/sbin:/sbin; set -e\n" + script;
  const int status = std::system(line.c_str());  // NOLINT(concurrency-mt-unsafe): glibc's is safe.
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

inline bool succeeds(const std::string& script) { return exit_status_of(script) == 0; }

inline void shell(const std::string& script) {
  if (!succeeds(script)) throw std::runtime_error("this failed: " + script);
}

// Exit statuses of a laboratory that could not be set up. The second is the shell's own.
inline constexpr int kRefusedByKernel = 77;
inline constexpr int kProgramMissing = 127;

/// Runs `body` in a child process with namespaces of its own, and returns its exit status. The
/// script `needs` runs there first, to try what the body needs of the kernel and of other programs.
inline int run(const std::string& needs, const std::function<int()>& body) {
  const std::string user = fmt::format("0 {} 1", getuid());
  const std::string group = fmt::format("0 {} 1", getgid());
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child != 0) {
    int status = -1;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) != 0) _exit(kRefusedByKernel);
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user;
  std::ofstream("/proc/self/gid_map") << group;
  if (mount("none", "/run", "tmpfs", 0, nullptr) != 0) _exit(kRefusedByKernel);
  const int trial = exit_status_of(
      "ip netns add trial; ip link add trial type veth peer name far netns trial\n" + needs);
  if (trial != 0) _exit(trial == kProgramMissing ? kProgramMissing : kRefusedByKernel);
  int status = 1;
  try {
    status = body();
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  std::fflush(nullptr);
  _exit(status);
}

/// Moves the calling thread, and the threads that it starts, to a host.
inline void enter(const std::string& host) {
  const int file = open(("/run/netns/" + host).c_str(), O_RDONLY | O_CLOEXEC);
  const bool entered = setns(file, CLONE_NEWNET) == 0;
  close(file);
  if (!entered) throw std::runtime_error("cannot enter " + host);
}

/// The kernel may take a second to see that a new link is up, unless it is asked about it by name.
inline void await_links() {
  shell(R"(for host in $(ls /run/netns); do
      for link in $(ip -n $host -brief link show up type veth | cut -d@ -f1); do
        until ip -n $host link show $link | grep -q 'state UP'; do sleep 0.05; done
      done
    done)");
}

/// Makes hosts h0 and h1, and joins them by p0, for the root, and by `links` more, p1 and up. Link
/// n has the subnets 10.0.n.0/24 and fd00:n::/64.
inline void make_two_hosts(int links, int mtu, const std::string& rate = {}) {
  shell(fmt::format(R"(
    for host in 0 1; do ip netns add h$host; ip -n h$host link set lo up; done
    for link in $(seq 0 {0}); do
      ip link add p$link netns h0 type veth peer name p$link netns h1
      for host in 0 1; do
        ip -n h$host -batch - <<END
          address add 10.0.$link.$((host + 1))/24 dev p$link
          address add fd00:$link::$((host + 1))/64 dev p$link nodad
          link set p$link mtu {1} up
END
        [ -z "{2}" ] || tc -n h$host qdisc add dev p$link root tbf rate {2} burst 128k limit 1m
      done
    done)",
                    links, mtu, rate));
  await_links();
}

/// Runs a rank on each of the hosts, as a thread, and returns what each threw, if anything.
inline std::vector<std::string> errors_on(const std::vector<std::string>& hosts,
                                          sennit_config config,
                                          const std::function<void(const Comm&)>& body) {
  config.size = static_cast<int>(hosts.size());
  config.token = "laboratory";
  if (config.root == nullptr) config.root = "10.0.0.1:29600";
  if (config.timeout_ms == 0) config.timeout_ms = 30'000;
  std::vector<std::string> errors(hosts.size());
  std::vector<std::jthread> threads;
  for (; config.rank < config.size; ++config.rank) {
    threads.emplace_back([&, config] {
      try {
        enter(hosts[config.rank]);
        body(Comm(config));
      } catch (const std::exception& error) {
        errors[config.rank] = error.what();
      }
    });
  }
  threads.clear();
  return errors;
}

}  // namespace sennit::test::lab
