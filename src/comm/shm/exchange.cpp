#include "comm/shm/exchange.h"

#include <algorithm>
#include <cstring>

namespace sennit::comm::shm {
namespace {

/// Below this a copy costs less than the extra round that ends a loan.
constexpr std::size_t kLendFrom = 32 << 10;

/// Two ranks reuse their slots at once, which pays while those stay in the nearest caches.
constexpr std::size_t kPairPiece = 16 << 10;

constexpr std::size_t kCacheLine = 64;

}  // namespace

void Exchange::run(const Messages& messages) {
  const Chunking chunking = chunking_of(messages);
  const Offer offer = post_first_pieces(messages, chunking);
  rounds_.await();
  lenders_ = 0;
  if (messages.longest < kLendFrom || !anyone_offers(Offer::kLent))
    return stream(messages, chunking, offer);

  borrow(messages, chunking);
  if (anyone_offers(Offer::kStaged)) {
    stream(messages, chunking, offer);
  } else {
    deliver(messages, chunking, 0, messages.longest);
  }
  rounds_.barrier();
  // A lender that gave up waiting has its buffer back, and may have changed it under us.
  group_.throw_if_failed();
}

/// A rank that stages keeps a piece ahead, which gives each piece time to arrive.
Offer Exchange::post_first_pieces(const Messages& messages, const Chunking& chunking) {
  if (messages.sends.empty() || try_to_lend(messages, chunking)) {
    const Offer offer = messages.sends.empty() ? Offer::kNothing : Offer::kLent;
    rounds_.post(offer);
    return offer;
  }
  stage(messages, chunking, 0);
  rounds_.post(Offer::kStaged);
  if (chunking.piece < messages.longest) {
    stage(messages, chunking, chunking.piece);
    rounds_.post();
  }
  return Offer::kStaged;
}

/// Takes a round for each piece. The first has been awaited.
void Exchange::stream(const Messages& messages, const Chunking& chunking, Offer offer) {
  const std::size_t lead = offer == Offer::kStaged ? 2 * chunking.piece : chunking.piece;
  for (std::size_t offset = 0; offset < messages.longest; offset += chunking.piece) {
    if (offset > 0) rounds_.await();
    const std::size_t next = offset + lead;
    const bool refills = offer == Offer::kStaged && next < messages.longest;
    if (refills && chunking.stride == 0 && messages.sums.size() == 1 &&
        messages.sums[0].terms.size() == messages.receives.size() &&
        next + chunking.piece <= std::min(messages.sends[0].size, messages.receives[0].size)) {
      deliver(messages, chunking, offset, chunking.piece,
              {messages.sends[0].data + next, rounds_.outbox(chunking.outbox)});
    } else {
      deliver(messages, chunking, offset, chunking.piece);
      if (refills) stage(messages, chunking, next);
    }
    if (next < messages.longest) rounds_.post();
  }
}

Exchange::Chunking Exchange::chunking_of(const Messages& messages) const {
  if (messages.partitions == 1) {
    const std::size_t piece =
        std::min(messages.longest, group_.size() == 2 ? kPairPiece : kSlotBytes);
    return {piece, 0, piece};
  }
  const std::size_t lines = std::min((messages.longest + kCacheLine - 1) / kCacheLine,
                                     kSlotBytes / kCacheLine / messages.partitions);
  return {lines * kCacheLine, lines * kCacheLine, kSlotBytes};
}

bool Exchange::try_to_lend(const Messages& messages, const Chunking& chunking) {
  if (messages.longest < kLendFrom || messages.overwrites || messages.sends.empty()) return false;
  for (const Outgoing& send : messages.sends) {
    const std::optional<Loan> loan = heap_.lend(send.data, send.size);
    if (!loan) return false;
    std::memcpy(rounds_.outbox(chunking.outbox) + send.partition * chunking.stride, &*loan,
                sizeof *loan);
  }
  return true;
}

void Exchange::stage(const Messages& messages, const Chunking& chunking, std::size_t offset) {
  std::byte* outbox = rounds_.outbox(chunking.outbox);
  for (const Outgoing& send : messages.sends) {
    if (offset >= send.size) continue;
    numeric::copy(send.data + offset, std::min(chunking.piece, send.size - offset),
                  outbox + send.partition * chunking.stride);
  }
}

void Exchange::borrow(const Messages& messages, const Chunking& chunking) {
  heap_.forget_old_loans();
  loans_.resize(std::max(loans_.size(), messages.receives.size()));
  for (std::size_t index = 0; index < messages.receives.size(); ++index) {
    const Incoming& receive = messages.receives[index];
    if (rounds_.offer(receive.peer) != Offer::kLent) continue;
    Loan loan{};
    std::memcpy(&loan,
                rounds_.inbox(receive.peer, chunking.outbox) + receive.partition * chunking.stride,
                sizeof loan);
    loans_[index] = heap_.borrow(loan);
    lenders_ |= only(receive.peer);
  }
}

void Exchange::deliver(const Messages& messages, const Chunking& chunking, std::size_t offset,
                       std::size_t max_size, numeric::SideCopy side) {
  const auto source = [&](std::size_t index) {
    const Incoming& receive = messages.receives[index];
    return (lenders_ & only(receive.peer)) != 0
               ? loans_[index] + offset
               : rounds_.inbox(receive.peer, chunking.outbox) + receive.partition * chunking.stride;
  };
  for (std::size_t index = 0; index < messages.receives.size(); ++index) {
    const Incoming& receive = messages.receives[index];
    if (receive.is_term || offset >= receive.size) continue;
    numeric::copy(source(index), std::min(max_size, receive.size - offset), receive.data + offset);
  }
  for (const Combination& sum : messages.sums) {
    if (offset >= sum.size) continue;
    std::array<const std::byte*, kMaxRanks> inputs;
    inputs[sum.operand_position] = sum.operand + offset;
    for (int term = 0; term < std::ssize(sum.terms); ++term) {
      inputs[term + (term < sum.operand_position ? 0 : 1)] = source(sum.terms[term]);
    }
    const std::size_t elements =
        std::min(max_size, sum.size - offset) >> std::countr_zero(size_of(messages.type));
    numeric::reduce(messages.type, messages.reduction, {inputs.data(), sum.terms.size() + 1},
                    elements, sum.data + offset, sum.divisor, side);
  }
}

bool Exchange::anyone_offers(Offer offer) const {
  for (int rank = 0; rank < group_.size(); ++rank) {
    if (rounds_.offer(rank) == offer) return true;
  }
  return false;
}

}  // namespace sennit::comm::shm
