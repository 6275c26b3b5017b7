// A long link, for kernels without netem: it makes the TUN devices far0 and far1, and carries
// packets between them late, losing some. It ends with its parent. Usage: delay_line ONE_WAY_MS
// LOSS

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <deque>
#include <string>

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "core/random.h"

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

struct Packet {
  Clock::time_point due;
  int device;
  std::string bytes;
};

int open_device(const std::string& name) {
  const int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  ifreq request{};
  request.ifr_flags = IFF_TUN | IFF_NO_PI;
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(device, TUNSETIFF, &request) == 0 ? device : -1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::puts("usage: delay_line ONE_WAY_MS LOSS"), 2;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::chrono::milliseconds delay(std::stoi(argv[1]));
  const double loss = std::stod(argv[2]);
  std::array devices = {pollfd{open_device("far0"), POLLIN}, pollfd{open_device("far1"), POLLIN}};
  if (devices[0].fd < 0 || devices[1].fd < 0) return std::perror("cannot make a TUN device"), 1;

  sennit::Random random(1);
  std::deque<Packet> line;
  std::array<char, 1 << 16> bytes{};
  while (true) {
    const auto wait = line.empty() ? 100ms : std::max(line.front().due - Clock::now(), 0ns);
    const timespec limit{0, wait / 1ns};
    ppoll(devices.data(), devices.size(), &limit, nullptr);
    for (const int end : {0, 1}) {
      for (ssize_t size = 0; (size = read(devices[end].fd, bytes.data(), bytes.size())) > 0;) {
        if (!random.chance(loss))
          line.push_back(
              {Clock::now() + delay, devices[1 - end].fd, std::string(bytes.data(), size)});
      }
    }
    for (; !line.empty() && line.front().due <= Clock::now(); line.pop_front()) {
      const Packet& packet = line.front();
      // A device that is down refuses it, which is one more loss.
      [[maybe_unused]] const ssize_t sent =
          write(packet.device, packet.bytes.data(), packet.bytes.size());
    }
  }
}
