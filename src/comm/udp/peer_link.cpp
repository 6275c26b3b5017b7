#include "comm/udp/peer_link.h"

#include <algorithm>

namespace sennit::comm::udp {
namespace {

constexpr std::size_t kMaxSpareBundles = 64;
/// Of writes that are in no hurry, one in this many asks for a SACK, so that the slots come free.
constexpr int kWritesForASack = 32;

}  // namespace

std::vector<std::byte> BundlePool::take() {
  if (spare_.empty()) return {};
  std::vector<std::byte> bundle = std::move(spare_.back());
  spare_.pop_back();
  return bundle;
}

void BundlePool::give_back(std::vector<std::byte> bundle) {
  if (bundle.capacity() > 0 && spare_.size() < kMaxSpareBundles)
    spare_.push_back(std::move(bundle));
}

void PeerLink::append(const Record& record, std::span<const std::byte> payload) {
  if (bundle_.size() + sizeof record + payload.size() > kLongestBundle) write_records();
  if (bundle_.empty()) {
    bundle_ = pools_.sent.take();
    bundle_.clear();
  }
  append_record(bundle_, record, payload);
}

void PeerLink::add_record(const Record& record, bool is_hurried) {
  append(record, {});
  is_bundle_hurried_ |= is_hurried;
}

void PeerLink::add_eager(const Record& record, SendStream& stream, SendStream::Send& send,
                         Until until) {
  append(record, send.bytes);
  is_bundle_hurried_ |= until == Until::kAcknowledged;
  (until == Until::kSent ? until_sent_ : until_acknowledged_)
      .push_back({next_write(), &stream, &send});
  if (until == Until::kSent) end_of_copies_ = next_write() + 1;
}

void PeerLink::write_records() {
  if (bundle_.empty()) return;
  const WriteAddress address{WriteAddress::Content::kRecords, 0, next_write() % kOpenWrites};
  const std::span<const std::byte> bytes = bundle_;
  write({address.bits(), bytes, std::exchange(bundle_, {}),
         std::exchange(is_bundle_hurried_, false)});
}

void PeerLink::write_payload(std::uint16_t connection, SendStream& stream, SendStream::Send& send) {
  const WriteAddress address{WriteAddress::Content::kPayload, connection,
                             static_cast<std::uint64_t>(send.number)};
  for (std::size_t at = 0; at < send.bytes.size(); at += kPayloadInAWrite) {
    until_acknowledged_.push_back({next_write(), &stream, &send});
    write({address.bits() + at,
           send.bytes.subspan(at, std::min(kPayloadInAWrite, send.bytes.size() - at)),
           {},
           true});
  }
}

void PeerLink::write(OpenWrite open) {
  driver_.post(
      {.peer = static_cast<transport::NicId>(peer_), .queue_pair = kMessageQp},
      {next_write(), open.address, static_cast<std::uint32_t>(open.bytes.size()), 0, true});
  unacked_bytes_ += std::ssize(open.bytes);
  writes_.push_back(std::move(open));
}

std::optional<Memory::Source> PeerLink::source_of(const transport::DataHeader& header) {
  const auto index = static_cast<std::uint16_t>(header.message_number - completed_);
  if (index >= kOpenWrites || index >= writes_.size()) return std::nullopt;
  const OpenWrite& open = writes_[index];
  if (header.last) sent_ = std::max(sent_, completed_ + index + 1);
  return Memory::Source{open.bytes.data() + (header.address - open.address),
                        open.is_hurried || !header.last || needs_sack(header)};
}

/// A SACK costs a small call as much as its own message does, so it is put off until the window or
/// the slots run short.
bool PeerLink::needs_sack(const transport::DataHeader& last) const {
  const Peer& peer = driver_.roster().peer(peer_);
  const Bytes window = peer.connection->sender().limits().cwnd;
  return last.message_number % kWritesForASack == 0 ||
         unacked_bytes_ + std::max(unacked_bytes_, peer.config.sizes.full_packet()) >= window;
}

void PeerLink::release(Ring<Waiter>& waiters, std::uint64_t end) {
  for (; !waiters.empty() && waiters.front().write < end; waiters.pop_front()) {
    if (--waiters.front().send->writes_left == 0) waiters.front().stream->complete();
  }
}

void PeerLink::complete_sent() { release(until_sent_, sent_); }

void PeerLink::handle_acknowledged() {
  if (writes_.empty()) return;
  unacked_bytes_ -= std::ssize(writes_.front().bytes);
  pools_.sent.give_back(std::move(writes_.front().records));
  writes_.pop_front();
  release(until_acknowledged_, ++completed_);
}

void PeerLink::drop_writes(bool completes) {
  for (Ring<Waiter>* waiters : {&until_sent_, &until_acknowledged_})
    completes ? release(*waiters, UINT64_MAX) : waiters->release();
  writes_.clear();
  bundle_.clear();
  end_of_copies_ = 0;
}

/// A late duplicate may name a slot that is in use again, so a slot only grows.
std::span<std::byte> PeerLink::room_for_records(std::uint64_t number, std::size_t size) {
  if (number >= kOpenWrites || size > kLongestBundle) return {};
  std::vector<std::byte>& slot = arriving_[number];
  if (slot.empty()) slot = pools_.received.take();
  if (slot.size() < size) slot.resize(size);
  return std::span(slot).first(size);
}

std::vector<std::byte> PeerLink::take_records(std::uint64_t number) {
  return std::exchange(arriving_[number % kOpenWrites], {});
}

}  // namespace sennit::comm::udp
