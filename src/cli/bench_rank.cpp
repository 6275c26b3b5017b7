#include "cli/bench_rank.h"

#include <algorithm>
#include <chrono>

#include <fmt/core.h>
#include <unistd.h>

#include "core/error.h"
#include "core/quantity.h"

namespace sennit::cli {

std::size_t bench_bytes(const comm::Call& call, int ranks) {
  return call.count * size_of(call.type) * (counts_a_slice(call.operation) ? ranks : 1);
}

BenchRank::BenchRank(const Comm& comm, const BenchFlags& flags, const BenchPlan& plan)
    : comm_(comm), flags_(flags), plan_(plan) {
  std::size_t largest = 1;
  for (const comm::Call& call : plan.calls) {
    largest = std::max(largest, bench_bytes(call, comm.size()));
  }
  const auto needed = static_cast<Bytes>(2 * largest * flags.aggregated * comm.size());
  if (needed > sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) {
    throw InputError(fmt::format("the buffers would take {}, more than this machine has; lower -e",
                                 format_bytes(needed)));
  }
  for (std::int64_t i = 0; i < flags.aggregated; ++i) {
    buffers_.emplace_back(allocate(largest), allocate(largest));
  }
}

std::byte* BenchRank::allocate(std::size_t size) {
  if (!plan_.shared_buffers) return ordinary_buffers_.emplace_back(size).data();
  return static_cast<std::byte*>(shared_buffers_.emplace_back(comm_.allocate(size)).get());
}

BenchMeasurement BenchRank::measure(const comm::Call& shape, bool in_place) {
  const BenchData data(shape.type, shape.reduction, comm_.rank(), comm_.size());
  const comm::Extents extents = extents_of(shape, comm_.rank(), comm_.size());
  std::vector<comm::Call> calls(buffers_.size(), shape);
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto [first, second] = buffers_[i];
    calls[i].send = first + extents.send.offset;
    calls[i].recv = (in_place ? first : second) + extents.recv.offset;
  }

  BenchMeasurement own{};
  for (std::int64_t iteration = 0; iteration < flags_.warm_up + flags_.iterations; ++iteration) {
    const auto shift = static_cast<int>(iteration);
    for (const auto& [first, second] : buffers_) {
      data.fill_input(shape, first + extents.send.offset, shift);
    }
    if (flags_.blocking != 0) comm_.barrier();
    const double seconds = time_of(calls);
    if (iteration >= flags_.warm_up) own.seconds += seconds;
    if (iteration >= flags_.checked) continue;
    // On a shared core, checking would take time from a rank that is still being timed.
    if (flags_.blocking != 0) comm_.barrier();
    for (const comm::Call& call : calls) own.wrong += data.count_wrong(call, shift);
  }
  own.seconds /= static_cast<double>(flags_.iterations * flags_.aggregated);
  return over_all_ranks(own);
}

double BenchRank::time_of(std::span<const comm::Call> calls) const {
  std::vector<Request> requests;
  requests.reserve(calls.size());
  const auto begin = std::chrono::steady_clock::now();
  for (const comm::Call& call : calls) requests.push_back(start(call));
  for (Request& request : requests) request.wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
}

Request BenchRank::start(const comm::Call& call) const {
  const sennit::Options options{plan_.options.precision, plan_.options.algorithm, nullptr,
                                flags_.aggregated > 1};
  const auto type = static_cast<sennit_dtype>(call.type);
  const auto op = static_cast<sennit_op>(call.reduction);
  using enum comm::Operation;
  switch (call.operation) {
    case kAllReduce:
      return comm_.all_reduce(call.send, call.recv, call.count, type, op, options);
    case kReduceScatter:
      return comm_.reduce_scatter(call.send, call.recv, call.count, type, op, options);
    case kAllGather:
      return comm_.all_gather(call.send, call.recv, call.count, type, options);
    case kBroadcast:
      return comm_.broadcast(call.send, call.recv, call.count, type, call.root, options);
    case kReduce:
      return comm_.reduce(call.send, call.recv, call.count, type, op, call.root, options);
    case kGather:
      return comm_.gather(call.send, call.recv, call.count, type, call.root, options);
    case kScatter:
      return comm_.scatter(call.send, call.recv, call.count, type, call.root, options);
    case kAllToAll:
      break;
  }
  return comm_.all_to_all(call.send, call.recv, call.count, type, options);
}

BenchMeasurement BenchRank::over_all_ranks(BenchMeasurement own) const {
  comm_.all_reduce(&own.wrong, &own.wrong, 1, SENNIT_INT64, SENNIT_SUM);
  if (flags_.average != 0) {
    constexpr std::array kAverages = {SENNIT_AVG, SENNIT_MIN, SENNIT_MAX};
    comm_.all_reduce(&own.seconds, &own.seconds, 1, SENNIT_FLOAT64, kAverages[flags_.average - 1]);
  }
  return own;
}

}  // namespace sennit::cli
