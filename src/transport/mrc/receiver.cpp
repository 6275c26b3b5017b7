#include "transport/mrc/receiver.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace sennit::transport::mrc {
namespace {

constexpr int kWordBits = 64;

/// This minimum gets a run of tiny packets acknowledged promptly (§7.5.2).
constexpr Bytes kMinSackWeight = 1_KiB;

}  // namespace

Receiver::Receiver(const Config& config)
    : config_(config), expected_(config.initial_psn), highest_(expected_ - 1) {}

bool Receiver::handle_data(Instant now, const DataHeader& header, Entropy entropy, bool marked) {
  const Sequence sequence = unwrap(header.psn, expected_);
  if (sequence >= expected_ + config_.psn_range) return false;  // §6.3.1

  const bool is_new = record(sequence);
  if (is_new) {
    received_bytes_ += header.payload + config_.sizes.overhead;
    if (header.has_immediate) immediates_.emplace(sequence, Immediate::of(header));
    if (header.last && sequence >= expected_) owed_.push_back(sequence);
  }
  trigger_ = {sequence, now, entropy, marked, header.resend};
  note_unreported(now, sequence);
  unreported_bytes_ += std::max<Bytes>(header.payload, kMinSackWeight);

  bool at_once = !is_new || marked || header.resend || header.ack_request ||
                 unreported_bytes_ >= config_.sack_bytes;
  for (; !owed_.empty() && owed_.front() < expected_; owed_.pop_front()) at_once = true;
  // Without the delayed SACK, a sender that is busy with other peers would time out on its tail.
  sack_due_ = std::min(sack_due_, at_once ? now : latest_.due);
  return is_new;
}

bool Receiver::holds(Psn psn) const {
  const Sequence sequence = unwrap(psn, expected_);
  return sequence < expected_ || (bits_from(sequence) & 1) != 0;
}

Sack Receiver::take_sack(Instant now) {
  // The bitmap starts at the lowest packet not yet reported, or lower if it has room (§7.5.2.2).
  const Sequence cumulative = expected_ - 1;
  const Sequence anchor =
      std::max(cumulative, std::min(forget_reported(expected_), highest_ + 1 - kSackBits));
  forget_reported(anchor + kSackBits);
  unreported_bytes_ = 0;

  return {
      .bitmap = bits_from(anchor),
      .cumulative = to_psn(cumulative),
      .received_units = to_psn(ceil_div(received_bytes_, kReceivedBytesUnit)),
      .bitmap_offset = static_cast<std::int16_t>(anchor - cumulative),
      .trigger_offset =
          static_cast<std::int16_t>(std::max<Sequence>(trigger_.sequence - cumulative, INT16_MIN)),
      .service_time = static_cast<std::uint16_t>(
          std::min<std::int64_t>((now - trigger_.at) / kServiceTimeUnit, UINT16_MAX)),
      .trigger_was_marked = std::exchange(trigger_.marked, false),
      .trigger_was_resend = trigger_.resend,
  };
}

std::optional<Immediate> Receiver::poll_immediate() {
  if (immediates_.empty() || immediates_.begin()->first >= expected_) return std::nullopt;
  if (highest_ < expected_) arrived_.release();
  return immediates_.extract(immediates_.begin()).mapped();
}

void Receiver::Unreported::forget_before(Sequence first) {
  lowest = std::max(lowest, first);
  if (lowest > highest) *this = {};
}

/// A resend lies far behind the newest packet. If each SACK went back to the lowest arrival and
/// worked forward, the newest would stay unreported until the sender took them for lost. So each
/// stretch of arrivals has its own time to be reported by.
void Receiver::note_unreported(Instant now, Sequence sequence) {
  if (std::max(latest_.highest, sequence) - std::min(latest_.lowest, sequence) >= kSackBits)
      [[unlikely]] {
    earlier_.push_back(std::exchange(latest_, {}));
  }
  latest_ = {std::min(latest_.lowest, sequence), std::max(latest_.highest, sequence),
             std::min(latest_.due, now + config_.sack_delay)};
}

/// All packets before `first` are reported. Returns the lowest that is not, or kNone.
Sequence Receiver::forget_reported(Sequence first) {
  latest_.forget_before(first);
  Sequence lowest = latest_.lowest;
  sack_due_ = latest_.due;
  if (earlier_.empty()) [[likely]] {
    return lowest;
  }
  for (Unreported& stretch : earlier_) {
    stretch.forget_before(first);
    lowest = std::min(lowest, stretch.lowest);
    sack_due_ = std::min(sack_due_, stretch.due);
  }
  std::erase_if(earlier_, [](const Unreported& stretch) { return stretch.lowest == kNone; });
  return lowest;
}

/// False for a duplicate.
bool Receiver::record(Sequence sequence) {
  if (sequence < expected_) return false;
  if (sequence == expected_ && arrived_.empty()) {
    highest_ = expected_++;
    return true;
  }
  const std::int64_t word = sequence / kWordBits - expected_ / kWordBits;
  const std::uint64_t bit = std::uint64_t{1} << (sequence % kWordBits);
  while (arrived_.size() <= word) arrived_.push_back(0);
  if ((arrived_[word] & bit) != 0) return false;
  arrived_[word] |= bit;
  highest_ = std::max(highest_, sequence);

  while (!arrived_.empty()) {
    const int run = std::countr_one(arrived_.front() >> (expected_ % kWordBits));
    expected_ += run;
    if (run == 0 || (expected_ % kWordBits != 0 && expected_ <= highest_)) break;
    arrived_.pop_front();
  }
  return true;
}

std::uint64_t Receiver::bits_from(Sequence first) const {
  // The one packet below `expected_` that a bitmap can start at is the cumulative one.
  if (first < expected_) return bits_from(expected_) << 1 | 1;
  const std::int64_t index = first / kWordBits - expected_ / kWordBits;
  const auto word = [&](std::int64_t at) { return at < arrived_.size() ? arrived_[at] : 0; };
  const auto shift = static_cast<int>(first % kWordBits);
  return shift == 0 ? word(index) : word(index) >> shift | word(index + 1) << (kWordBits - shift);
}

}  // namespace sennit::transport::mrc
