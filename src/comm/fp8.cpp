#include "comm/fp8.h"

#include <algorithm>
#include <cmath>

#include "numeric/reduce.h"
#include "sennit/units.hpp"

namespace sennit::comm {
namespace {

using numeric::fp8_blocks_for;
using numeric::Fp8Block;
using numeric::kFp8BlockValues;

const std::byte* bytes_of(const float* values) {
  return reinterpret_cast<const std::byte*>(values);
}

}  // namespace

void Fp8Collectives::run(const Call& call) {
  if (call.count == 0) return backend_.barrier();
  const std::size_t blocks = std::min(strip_blocks_, fp8_blocks_for(call.count));
  const std::size_t values = blocks * kFp8BlockValues;
  if (values > values_.size()) {
    outgoing_.resize(backend_.size() * blocks);
    incoming_.resize(outgoing_.size());
    values_.resize(values);
    decoded_.resize(values);
  }

  const bool whole = call.operation == Operation::kAllReduce;
  const std::size_t length = whole ? backend_.size() * values : values;
  for (std::size_t first = 0; first < call.count; first += length) {
    const Strip strip{first, std::min(length, call.count - first)};
    whole ? all_reduce(call, strip) : run_on_slices(call, strip);
  }
}

/// Two roundings, however many ranks there are: one of each input, and one of the sum.
void Fp8Collectives::all_reduce(const Call& call, Strip strip) {
  const int ranks = backend_.size();
  const std::size_t blocks = ceil_div(fp8_blocks_for(strip.count), ranks);
  const auto share_of = [&](int rank) {
    const std::size_t start = std::min(rank * blocks * kFp8BlockValues, strip.count);
    return Strip{strip.first + start, std::min(blocks * kFp8BlockValues, strip.count - start)};
  };

  for (int rank = 0; rank < ranks; ++rank)
    encode_input(call, share_of(rank), &outgoing_[rank * blocks]);
  trade(Operation::kAllToAll, blocks);

  const Strip own = share_of(backend_.rank());
  const std::span<const float> sums = sum_incoming(call, blocks).first(own.count);
  encode_fp8(sums, outgoing_.data());
  if (call.error_feedback != nullptr) {
    // The rank that rounded the sum makes up for it in its next input, which an average divides.
    const float weight = call.reduction == Reduction::kAverage ? static_cast<float>(ranks) : 1;
    remember_error(sums, outgoing_.data(), weight, call.error_feedback + own.first);
  }
  trade(Operation::kAllGather, blocks);
  for (int rank = 0; rank < ranks; ++rank)
    decode_output(call, &incoming_[rank * blocks], share_of(rank));
}

void Fp8Collectives::run_on_slices(const Call& call, Strip strip) {
  const int ranks = backend_.size();
  const std::size_t blocks = fp8_blocks_for(strip.count);
  const auto in_slice = [&](int rank) {
    return Strip{rank * call.count + strip.first, strip.count};
  };

  const bool gathers = call.operation == Operation::kAllGather;
  for (int rank = 0; rank < (gathers ? 1 : ranks); ++rank)
    encode_input(call, in_slice(rank), &outgoing_[rank * blocks]);
  trade(gathers ? Operation::kAllGather : Operation::kAllToAll, blocks);

  if (call.operation == Operation::kReduceScatter) {
    narrow(call.type, sum_incoming(call, blocks).data(), strip.count,
           call.recv + strip.first * size_of(call.type));
    return;
  }
  for (int rank = 0; rank < ranks; ++rank)
    decode_output(call, &incoming_[rank * blocks], in_slice(rank));
}

void Fp8Collectives::encode_input(const Call& call, Strip strip, Fp8Block* blocks) {
  const std::span<float> values(values_.data(), strip.count);
  widen(call.type, call.send + strip.first * size_of(call.type), strip.count, values.data());
  if (call.error_feedback == nullptr) return encode_fp8(values, blocks);

  float* feedback = call.error_feedback + strip.first;
  add_weighted(Type::kFloat32, bytes_of(feedback), 1, strip.count, values.data());
  encode_fp8(values, blocks);
  std::fill_n(feedback, strip.count, 0.0F);
  remember_error(values, blocks, 1, feedback);
}

void Fp8Collectives::decode_output(const Call& call, const Fp8Block* blocks, Strip strip) {
  decode_fp8(blocks, {decoded_.data(), strip.count});
  narrow(call.type, decoded_.data(), strip.count, call.recv + strip.first * size_of(call.type));
}

void Fp8Collectives::trade(Operation operation, std::size_t blocks) {
  backend_.run({operation, reinterpret_cast<const std::byte*>(outgoing_.data()),
                reinterpret_cast<std::byte*>(incoming_.data()), blocks * sizeof(Fp8Block)});
}

std::span<float> Fp8Collectives::sum_incoming(const Call& call, std::size_t blocks) {
  const std::span<float> sums(values_.data(), blocks * kFp8BlockValues);
  decode_fp8(incoming_.data(), sums);
  for (int rank = 1; rank < backend_.size(); ++rank) {
    decode_fp8(&incoming_[rank * blocks], {decoded_.data(), sums.size()});
    add_weighted(Type::kFloat32, bytes_of(decoded_.data()), 1, sums.size(), sums.data());
  }
  if (call.reduction == Reduction::kAverage) {
    reduce(Type::kFloat32, call.reduction, std::array{bytes_of(sums.data())}, sums.size(),
           std::as_writable_bytes(sums).data(), backend_.size());
  }
  return sums;
}

void Fp8Collectives::remember_error(std::span<const float> values, const Fp8Block* blocks,
                                    float weight, float* feedback) {
  decode_fp8(blocks, {decoded_.data(), values.size()});
  for (std::size_t i = 0; i < values.size(); ++i) {
    // One overflow must not spoil every later call.
    const float error = weight * (values[i] - decoded_[i]);
    feedback[i] += std::isfinite(error) ? error : 0;
  }
}

}  // namespace sennit::comm
