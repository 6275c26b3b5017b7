#include "comm/udp/streams.h"

#include <fmt/core.h>

namespace sennit::comm::udp {

void SendStream::post(Send send) {
  send.number = end();
  send.writes_left = send.is_eager ? 1 : ceil_div(send.bytes.size(), kPayloadInAWrite);
  sends_.push_back(send);
}

SendStream::Send* SendStream::poll_label() {
  if (labelled_ == end() || !balance_.may_label(labelled_)) return nullptr;
  return &sends_[labelled_++ - completed_];
}

SendStream::Send* SendStream::poll_payload() {
  for (; written_ < labelled_; ++written_) {
    Send& send = sends_[written_ - completed_];
    if (send.is_eager) continue;
    if (!balance_.may_write(written_)) break;
    ++written_;
    return &send;
  }
  return nullptr;
}

void SendStream::complete() {
  for (; !sends_.empty() && sends_.front().writes_left == 0; sends_.pop_front()) {
    written_ = std::max(written_, ++completed_);
    sends_.front().request->finish(sends_.front().bytes.size());
  }
}

void SendStream::abandon(const Failure& failure) {
  completed_ = labelled_ = written_ = end();
  for (const Send& send : std::exchange(sends_, {})) send.request->finish(0, &failure);
}

void ReceiveStream::post(const Receive& receive) {
  receives_.push_back(receive);
  issuer_.post(receive.needs_credit);
  if (early_.empty()) return;
  match(early_.front().label, early_.front().payload);
  early_.pop_front();
}

void ReceiveStream::handle_label(const Record& label, std::span<const std::byte> payload) {
  if (matched_ - issuer_.completed() < std::ssize(receives_)) return match(label, payload);
  early_.push_back({label, {payload.begin(), payload.end()}});
}

void ReceiveStream::match(const Record& label, std::span<const std::byte> payload) {
  Receive& receive = receives_[matched_ - issuer_.completed()];
  if (label.tag != receive.tag || label.value > receive.target.size)
    throw Failure(SENNIT_MISMATCH, describe_disagreement(receive, label));
  ++matched_;
  receive.target.size = label.value;
  receive.target.place(0, payload);
  receive.writes_left =
      label.kind == Record::Kind::kEager ? 0 : ceil_div(receive.target.size, kPayloadInAWrite);
}

std::string ReceiveStream::describe_disagreement(const Receive& own, const Record& label) const {
  const Signature& theirs = label.tag.signature;
  if (own.tag.signature == theirs) {
    return fmt::format("mismatch: rank {} sent {} bytes to rank {}, which expected {}", peer_,
                       std::max(label.value, label.tag.whole_size), rank_,
                       std::max<std::uint64_t>(own.target.size, own.tag.whole_size));
  }
  if (connection_ == net::kCollectives)
    return describe_mismatch(rank_, own.tag.signature, peer_, theirs);
  if (connection_ == net::kP2p)
    return describe_p2p_mismatch(rank_, own.tag.signature, peer_, theirs);
  return fmt::format("mismatch: rank {} sent a message with another tag than rank {} expected",
                     peer_, rank_);
}

ReceiveStream::Receive* ReceiveStream::open_receive(std::uint64_t number) {
  const auto index = static_cast<std::int64_t>((number - issuer_.completed()) % kNumbers);
  if (index >= std::ssize(receives_) || !issuer_.is_open(issuer_.completed() + index))
    return nullptr;
  Receive& receive = receives_[index];
  return receive.needs_credit && receive.writes_left > 0 ? &receive : nullptr;
}

int ReceiveStream::complete() {
  int credited = 0;
  for (; issuer_.completed() < matched_ && receives_.front().writes_left == 0;
       receives_.pop_front()) {
    issuer_.complete();
    credited += receives_.front().needs_credit ? 1 : 0;
    receives_.front().request->finish(receives_.front().target.size);
  }
  return credited;
}

void ReceiveStream::abandon(const Failure& failure) {
  matched_ = issuer_.completed();
  early_.clear();
  for (const Receive& receive : std::exchange(receives_, {})) receive.request->finish(0, &failure);
}

}  // namespace sennit::comm::udp
