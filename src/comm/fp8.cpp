#include "comm/fp8.h"

#include <algorithm>
#include <cmath>

#include "numeric/reduce.h"

namespace sennit::comm {
namespace {

using numeric::Fp8Block;
using numeric::kFp8BlockValues;

static_assert(kFp8BlockValues == collective::kFp8BlockValues &&
              sizeof(Fp8Block) == kFp8BlockValues * collective::kFp8BytesPerValue);

const std::byte* bytes_of(const float* values) {
  return reinterpret_cast<const std::byte*>(values);
}

}  // namespace

void Fp8Runner::run(const Call& call) {
  if (call.count == 0) return backend_.barrier();
  call_ = &call;
  compose(collective::Fp8Composition{call.operation, static_cast<std::int64_t>(call.count),
                                     backend_.size(), strip_blocks_},
          backend_.rank(), *this);
}

void Fp8Runner::need_blocks(std::int64_t blocks) {
  const std::size_t values = blocks * kFp8BlockValues;
  if (values <= values_.size()) return;
  outgoing_.resize(backend_.size() * blocks);
  incoming_.resize(outgoing_.size());
  values_.resize(values);
  decoded_.resize(values);
}

void Fp8Runner::encode(Range input, std::int64_t block) {
  Fp8Block* blocks = &outgoing_[block];
  const std::span<float> values(values_.data(), input.count);
  widen(call_->type, call_->send + input.offset * size_of(call_->type), input.count, values.data());
  if (call_->error_feedback == nullptr) return encode_fp8(values, blocks);

  float* feedback = call_->error_feedback + input.offset;
  add_weighted(Type::kFloat32, bytes_of(feedback), 1, input.count, values.data());
  encode_fp8(values, blocks);
  std::fill_n(feedback, input.count, 0.0F);
  remember_error(values, blocks, 1, feedback);
}

void Fp8Runner::exchange(Operation operation, std::int64_t blocks) {
  backend_.run({operation, reinterpret_cast<const std::byte*>(outgoing_.data()),
                reinterpret_cast<std::byte*>(incoming_.data()), blocks * sizeof(Fp8Block)});
}

void Fp8Runner::sum(std::int64_t blocks) {
  const std::span<float> sums(values_.data(), blocks * kFp8BlockValues);
  decode_fp8(incoming_.data(), sums);
  for (int rank = 1; rank < backend_.size(); ++rank) {
    decode_fp8(&incoming_[rank * blocks], {decoded_.data(), sums.size()});
    add_weighted(Type::kFloat32, bytes_of(decoded_.data()), 1, sums.size(), sums.data());
  }
  if (call_->reduction != Reduction::kAverage) return;
  reduce(Type::kFloat32, Reduction::kAverage, std::array{bytes_of(sums.data())}, sums.size(),
         std::as_writable_bytes(sums).data(), backend_.size());
}

void Fp8Runner::encode_sums(Range input) {
  const std::span<const float> sums(values_.data(), input.count);
  encode_fp8(sums, outgoing_.data());
  if (call_->error_feedback == nullptr) return;
  // The rank that rounded the sum makes up for it in its next input, which an average divides.
  const int weight = call_->reduction == Reduction::kAverage ? backend_.size() : 1;
  remember_error(sums, outgoing_.data(), static_cast<float>(weight),
                 call_->error_feedback + input.offset);
}

void Fp8Runner::store_sums(Range output) {
  narrow(call_->type, values_.data(), output.count,
         call_->recv + output.offset * size_of(call_->type));
}

void Fp8Runner::decode(std::int64_t block, Range output) {
  decode_fp8(&incoming_[block], std::span(decoded_).first(output.count));
  narrow(call_->type, decoded_.data(), output.count,
         call_->recv + output.offset * size_of(call_->type));
}

void Fp8Runner::remember_error(std::span<const float> values, const Fp8Block* blocks, float weight,
                               float* feedback) {
  decode_fp8(blocks, {decoded_.data(), values.size()});
  for (std::size_t i = 0; i < values.size(); ++i) {
    // One overflow must not spoil every later call.
    const float error = weight * (values[i] - decoded_[i]);
    feedback[i] += std::isfinite(error) ? error : 0;
  }
}

}  // namespace sennit::comm
