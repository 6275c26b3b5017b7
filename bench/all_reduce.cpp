// Times fp32 all-reduce beside MPI inside the same processes, in alternating batches. Run it with
// mpirun; the arguments are sizes in bytes. After --sockets, the contenders are MRC on loopback
// with and without encryption, and MPI should then be held to TCP.
//
// The input is rewritten before each call, outside the timing. A figure is the median over batches
// of a call's time, summed over ranks and divided by their number.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <mpi.h>
#include <sennit/sennit.hpp>

namespace {

using Clock = std::chrono::steady_clock;
using AllReduce = std::function<void(const float* send, float* recv, std::size_t count)>;

struct Contender {
  const char* name;
  AllReduce all_reduce;
  bool shared_buffers = false;
  std::vector<double> batch_us = {};

  [[nodiscard]] double median_us() {
    std::ranges::sort(batch_us);
    return batch_us[batch_us.size() / 2];
  }
};

/// Through the C API, which is what MPI's is.
AllReduce sennit_by(const sennit::Comm& comm, int algorithm,
                    int precision = SENNIT_PRECISION_NATIVE) {
  const sennit_options options{sizeof options, precision, algorithm};
  return [&comm, options](const float* send, float* recv, std::size_t count) {
    if (sennit_all_reduce_ex(send, recv, count, SENNIT_FLOAT32, SENNIT_SUM, comm.get(), &options) !=
        0) {
      throw std::runtime_error(sennit_last_error());
    }
  };
}

void mpi_all_reduce(const float* send, float* recv, std::size_t count) {
  MPI_Allreduce(send, recv, static_cast<int>(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

double time_batch(const sennit::Comm& comm, const Contender& contender, float* send, float* recv,
                  std::size_t count) {
  const int ranks = comm.size();
  const int rank = comm.rank();
  const auto calls = std::clamp<std::size_t>((1 << 20) / count / ranks, 1, 400);
  Clock::duration total{};
  MPI_Barrier(MPI_COMM_WORLD);
  // The first call is not timed: it finds the caches as the last contender left them.
  for (std::size_t call = 0; call <= calls; ++call) {
    std::fill_n(send, count, static_cast<float>(call + rank));
    const Clock::time_point start = Clock::now();
    contender.all_reduce(send, recv, count);
    if (call > 0) total += Clock::now() - start;
    const std::size_t expected = call * ranks + ranks * (ranks - 1) / 2;
    if (std::abs(recv[count - 1] / static_cast<float>(expected) - 1) > 1e-6) {
      throw std::runtime_error(fmt::format("{} gave a wrong sum", contender.name));
    }
  }
  double us = std::chrono::duration<double, std::micro>(total).count() / static_cast<double>(calls);
  MPI_Allreduce(MPI_IN_PLACE, &us, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return us / ranks;
}

/// The first two are MPI and Sennit's default, and the last column sets the third beside that.
struct Field {
  std::vector<Contender> contenders;
  const char* last_heading;
};

Field field_in_memory(const sennit::Comm& comm) {
  return {{{"MPI", mpi_all_reduce},
           {"Sennit", sennit_by(comm, SENNIT_ALGORITHM_AUTO)},
           {"ring", sennit_by(comm, SENNIT_ALGORITHM_RING)},
           {"flat", sennit_by(comm, SENNIT_ALGORITHM_DDA_FLAT)},
           {"tree", sennit_by(comm, SENNIT_ALGORITHM_DDA_TREE)},
           {"allocator", sennit_by(comm, SENNIT_ALGORITHM_AUTO), true},
           {"FP8", sennit_by(comm, SENNIT_ALGORITHM_AUTO, SENNIT_PRECISION_FP8)}},
          "DDA below ring"};
}

Field field_on_sockets(const sennit::Comm& plain, const sennit::Comm& encrypted) {
  return {{{"MPI", mpi_all_reduce},
           {"Sennit", sennit_by(plain, SENNIT_ALGORITHM_AUTO)},
           {"encrypted", sennit_by(encrypted, SENNIT_ALGORITHM_AUTO)}},
          "speed lost"};
}

/// Prints a row, and returns how many times as fast as MPI Sennit is.
double compare_at(const sennit::Comm& comm, Field field, std::size_t bytes, bool heading) {
  std::vector<Contender>& contenders = field.contenders;
  const std::size_t count = std::max<std::size_t>(bytes / sizeof(float), 1);
  std::vector<float> ordinary(2 * count);
  const sennit::Comm::Buffer shared = comm.allocate(2 * count * sizeof(float));
  for (int batch = 0; batch < (bytes > (16 << 20) ? 5 : 31); ++batch) {
    for (Contender& contender : contenders) {
      float* buffer =
          contender.shared_buffers ? static_cast<float*>(shared.get()) : ordinary.data();
      contender.batch_us.push_back(time_batch(comm, contender, buffer, buffer + count, count));
    }
  }

  const double speed_up = contenders[0].median_us() / contenders[1].median_us();
  if (comm.rank() != 0) return speed_up;
  if (heading) {
    fmt::print("{} ranks, microseconds\n{:>10}", comm.size(), "bytes");
    for (const Contender& contender : contenders) fmt::print("{:>11}", contender.name);
    fmt::print("{:>12}{:>16}\n", "MPI/Sennit", field.last_heading);
  }
  fmt::print("{:10}", bytes);
  for (Contender& contender : contenders) fmt::print("{:11.2f}", contender.median_us());
  fmt::print("{:12.2f}{:15.0f}%\n", speed_up,
             100 * (1 - contenders[1].median_us() / contenders[2].median_us()));
  return speed_up;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    std::vector<std::string> sizes(argv + 1, argv + argc);
    const bool on_sockets = std::erase(sizes, "--sockets") > 0;
    const sennit::Comm comm = on_sockets ? sennit::Comm({.transport = "mrc", .encryption = "off"})
                                         : sennit::Comm::from_env();
    std::optional<sennit::Comm> encrypted;
    if (on_sockets) encrypted = sennit::Comm({.transport = "mrc", .encryption = "on"});
    const Field field = on_sockets ? field_on_sockets(comm, *encrypted) : field_in_memory(comm);
    double log_sum = 0;
    for (const std::string& size : sizes)
      log_sum += std::log(compare_at(comm, field, std::stoull(size), &size == sizes.data()));
    if (comm.rank() == 0) {
      fmt::print("Geometric mean of MPI/Sennit: {:.2f}\n",
                 std::exp(log_sum / static_cast<double>(sizes.size())));
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
