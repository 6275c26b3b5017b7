#pragma once

#include <gmock/gmock.h>

#include "comm/ranks.h"
#include "support/lab.h"

namespace sennit::test {

/// Runs a test's body in a laboratory, or skips it. `needs` is a script that must work there.
inline void in_lab(const std::function<void()>& body, const std::string& needs = {}) {
  const int status = lab::run(needs, [&] {
    alarm(120);
    body();
    return testing::Test::HasFailure() ? 1 : 0;
  });
  const std::string wanted = needs.empty() ? "" : ", or in them: " + needs;
  if (status == lab::kRefusedByKernel) {
    GTEST_SKIP() << "the kernel refuses user and network namespaces with veth" << wanted;
  }
  if (status == lab::kProgramMissing) {
    GTEST_SKIP() << "a program is missing; run tools/install-packages test";
  }
  EXPECT_EQ(status, 0) << "the laboratory's own output is above";
}

inline void on_two_hosts(const sennit_config& config,
                         const std::function<void(const Comm&)>& body) {
  EXPECT_THAT(lab::errors_on({"h0", "h1"}, config, body), testing::Each(""));
}

/// An all-reduce in which every element, and every turn, has a sum of its own.
inline void sum_exactly(const Comm& comm, std::size_t count, int turn = 0,
                        int algorithm = SENNIT_ALGORITHM_AUTO) {
  std::vector<std::uint64_t> values(count);
  std::uint64_t* data = values.data();
  const std::uint64_t factor = comm.rank() + 1;
  const std::uint64_t total = comm.size() * (comm.size() + 1) / 2;
  for (std::size_t i = 0; i < count; ++i) data[i] = factor * (i * 0x9e3779b97f4a7c15 + turn);
  comm.all_reduce(data, data, count, SENNIT_UINT64, SENNIT_SUM, {.algorithm = algorithm});
  for (std::size_t i = 0; i < count; ++i)
    require(data[i] == total * (i * 0x9e3779b97f4a7c15 + turn), "the sum is exact");
}

/// Repeats all-reduces until the condition holds on every rank, however long that takes.
inline void sum_until(const Comm& comm, const std::function<bool()>& condition,
                      std::size_t count = 50'000) {
  for (int turn = 0, holds = 0; holds == 0; ++turn) {
    sum_exactly(comm, count, turn);
    holds = condition() ? 1 : 0;
    comm.all_reduce(&holds, &holds, 1, SENNIT_INT32, SENNIT_MIN);
  }
}

/// A counter, summed over the paths of one plane.
inline std::uint64_t on_plane(const Comm& comm, int plane, std::uint64_t sennit_path::*counter) {
  std::uint64_t sum = 0;
  for (const sennit_path& path : comm.paths()) sum += path.plane == plane ? path.*counter : 0;
  return sum;
}

inline int paths_in_state(const Comm& comm, int plane, int state) {
  return static_cast<int>(std::ranges::count_if(comm.paths(), [&](const sennit_path& path) {
    return path.plane == plane && path.state == state;
  }));
}

/// What the library logs while `body` runs.
inline std::string log_of(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

}  // namespace sennit::test
