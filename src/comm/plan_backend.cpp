#include "comm/plan_backend.h"

#include <bit>
#include <utility>

#include "numeric/reduce.h"

namespace sennit::comm {
namespace {

/// A prepared plan's memory grows with the rank count, so larger groups keep fewer.
std::size_t cache_capacity(int ranks) { return std::clamp(32'768 / ranks, 8, 512); }

}  // namespace

void Buffers::copy(const RankPlan::Copy& copy) const {
  numeric::copy(at(copy.from), bytes(copy.count), at(copy.to));
}

void PlanBackend::run(const Call& call) {
  if (call.count == 0) return barrier();
  const Extents extents = extents_of(call, rank(), size());
  if (is_half(call.type) && reduces(call.operation) && !algorithms_[call.algorithm].sums_once) {
    return run_widened(call, extents);
  }
  run_plan(call, overlap(call.send, extents.send.size, call.recv, extents.recv.size));
}

/// Partial sums of half types travel in fp32, so that the result is rounded only once.
void PlanBackend::run_widened(const Call& call, const Extents& extents) {
  const std::size_t width = size_of(call.type);
  widened_.resize(extents.send.size / width);
  numeric::widen(call.type, call.send, widened_.size(), widened_.data());
  float* sums = widened_.data() + extents.recv.offset / width;
  Call wide = call;
  wide.type = Type::kFloat32;
  wide.send = reinterpret_cast<const std::byte*>(widened_.data());
  wide.recv = reinterpret_cast<std::byte*>(sums);
  run_plan(wide, true);
  if (extents.recv.size > 0) numeric::narrow(call.type, sums, call.count, call.recv);
}

void PlanBackend::run_plan(const Call& call, bool in_place) {
  const bool is_scaled = scales_ && algorithms_.sends_whole_counts(call);
  Signature planned = signature_of(call);
  const std::size_t scale = is_scaled ? std::exchange(planned.count, 1) : 1;
  const auto [first, second] = std::bit_cast<std::array<std::uint64_t, 2>>(planned);
  if (first != latest_key_[0] || second != latest_key_[1] || in_place != (latest_key_[2] != 0)) {
    look_up(call, static_cast<std::int64_t>(planned.count), in_place,
            {first, second, in_place ? 1U : 0U});
  }
  if (const std::size_t bytes = latest_->own().scratch * scale * size_of(call.type);
      bytes > scratch_size_) {
    scratch_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    scratch_size_ = bytes;
  }
  const Buffers buffers(call, scratch_.get(), scale);
  latest_->run_steps(call, buffers);
  buffers.copy(latest_->own().closing);
}

void PlanBackend::look_up(const Call& call, std::int64_t count, bool in_place,
                          const CacheKey& key) {
  latest_key_ = {};
  auto found = cache_.find(key);
  if (found == cache_.end()) {
    if (cache_.size() >= cache_capacity(size())) cache_.clear();

    const collective::Plan plan({call.operation, &algorithms_[call.algorithm], size(),
                                 elements_of(call.operation, count, size()), call.root});
    RankPlan own = RankPlan::of(plan, rank(), in_place);
    found = cache_.emplace(key, prepare(plan, std::move(own), size_of(call.type))).first;
  }
  latest_ = found->second.get();
  latest_key_ = key;
}

}  // namespace sennit::comm
