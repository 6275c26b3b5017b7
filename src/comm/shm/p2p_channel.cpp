#include "comm/shm/p2p_channel.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/thread.h"
#include "core/error.h"
#include "numeric/reduce.h"

namespace sennit::comm::shm {
namespace {

/// A message's count and type go ahead of it. Everything in a ring is padded to this size, so a
/// label never wraps round the end.
using Label = std::array<std::uint64_t, 2>;

constexpr std::size_t padded(std::size_t size) {
  return (size + sizeof(Label) - 1) / sizeof(Label) * sizeof(Label);
}

}  // namespace

P2pChannel::~P2pChannel() {
  if (!server_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  server_.join();
}

void P2pChannel::run(const P2pOp& op) {
  if (unfinished_ != 0) return start(op).get();
  group_.throw_if_failed();
  Delivery delivery{op};
  if (op.peer == group_.rank()) refuse_to_wait_for_self(delivery);
  while (!delivery.done()) {
    group_.wait(group_.segment().member(group_.rank()).bell, 0,
                [&] { return advance(delivery) ? 0 : only(op.peer); });
  }
}

void P2pChannel::refuse_to_wait_for_self(const Delivery& delivery) const {
  const int self = group_.rank();
  const Channel& channel = group_.segment().channel(self, self);
  const std::size_t held = channel.written - channel.read;
  const std::size_t room = group_.segment().channel_bytes(self, self).size() - held;
  const bool sending = delivery.op.sending;
  if (sending ? sizeof(Label) + delivery.size() <= room : held > 0) return;
  throw InputError(fmt::format("rank {} would wait for itself: start this {} as a request",
                               group_.name_of(self), sending ? "send" : "recv"));
}

std::future<void> P2pChannel::start(const P2pOp& op) {
  const std::lock_guard lock(mutex_);
  if (!server_.joinable()) server_ = start_thread([this] { serve(); });
  std::future<void> outcome = arrivals_.emplace_back(Delivery{op}).outcome.emplace().get_future();
  ++unfinished_;
  has_arrivals_ = true;
  changed_.notify_one();
  Group::ring(group_.segment().member(group_.rank()).bell);
  return outcome;
}

bool P2pChannel::has_unexpected(int peer) const {
  const Channel& channel = group_.segment().channel(peer, group_.rank());
  return channel.written != channel.read;
}

bool P2pChannel::advance(Delivery& delivery) {
  const P2pOp& op = delivery.op;
  const int from = op.sending ? group_.rank() : op.peer;
  const int to = op.sending ? op.peer : group_.rank();
  Channel& channel = group_.segment().channel(from, to);
  const std::span<std::byte> ring = group_.segment().channel_bytes(from, to);
  auto& own_counter = op.sending ? channel.written : channel.read;
  std::uint64_t position = own_counter.load(std::memory_order_relaxed);
  const std::uint64_t limit = op.sending
                                  ? channel.read.load(std::memory_order_acquire) + ring.size()
                                  : channel.written.load(std::memory_order_acquire);
  if (position == limit) return false;

  const auto move = [&](std::byte* own, std::size_t size) {
    std::byte* shared = &ring[position % ring.size()];
    op.sending ? numeric::copy(own, size, shared) : numeric::copy(shared, size, own);
    position += padded(size);
  };
  if (!delivery.labelled) {
    Label label = {op.count, static_cast<std::uint64_t>(op.type)};
    move(reinterpret_cast<std::byte*>(label.data()), sizeof label);
    check_label(op, label);
    delivery.labelled = true;
  }
  // A quarter of the ring at a time lets both ends copy at once.
  const std::size_t size = std::min({delivery.size() - delivery.moved, limit - position,
                                     ring.size() - position % ring.size(), ring.size() / 4});
  if (size > 0) move(op.data + delivery.moved, size);
  delivery.moved += size;
  own_counter.store(position, std::memory_order_release);
  Group::ring(group_.segment().member(op.peer).bell);
  return true;
}

void P2pChannel::check_label(const P2pOp& op, std::span<const std::uint64_t, 2> label) {
  const auto type = static_cast<Type>(label[1]);
  if (label[0] == op.count && type == op.type) return;
  group_.fail(
      SENNIT_MISMATCH,
      describe_p2p_mismatch(group_.name_of(group_.rank()), {.count = op.count, .type = op.type},
                            group_.name_of(op.peer), {.count = label[0], .type = type}));
}

/// Advances the first delivery on each channel. Returns whom they wait for, if none moved.
RankSet P2pChannel::advance_all(std::list<Delivery>& deliveries) {
  std::array<RankSet, 2> busy{};
  bool moved = false;
  for (auto delivery = deliveries.begin(); delivery != deliveries.end();) {
    RankSet& peers = busy[delivery->op.sending ? 1 : 0];
    if ((peers & only(delivery->op.peer)) == 0) moved |= advance(*delivery);
    if (delivery->done()) {
      --unfinished_;
      delivery->outcome->set_value();
      delivery = deliveries.erase(delivery);
    } else {
      peers |= only(delivery++->op.peer);
    }
  }
  return moved || has_arrivals_ ? 0 : busy[0] | busy[1];
}

void P2pChannel::serve() {
  std::list<Delivery> deliveries;
  while (true) {
    if (deliveries.empty() || has_arrivals_) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return closing_ || !arrivals_.empty(); });
      if (arrivals_.empty()) return;
      deliveries.splice(deliveries.end(), arrivals_);
      has_arrivals_ = false;
    }
    try {
      group_.throw_if_failed();
      group_.wait(group_.segment().member(group_.rank()).bell, 0,
                  [&] { return advance_all(deliveries); });
    } catch (...) {
      for (; !deliveries.empty(); deliveries.pop_front()) {
        --unfinished_;
        deliveries.front().outcome->set_exception(std::current_exception());
      }
    }
  }
}

}  // namespace sennit::comm::shm
