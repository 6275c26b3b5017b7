#include "comm/tag_matcher.h"

#include <algorithm>

#include <fmt/core.h>

#include "comm/arguments.h"

namespace sennit::comm {
namespace {

/// A receive from any rank polls, since a receive that is posted to each could not be withdrawn.
constexpr std::chrono::microseconds kLongestPause(1000);

bool accepts(const TagMatcher::TaggedMessage& wanted, int peer, std::int64_t tag) {
  return wanted.tag == tag && (wanted.peer == peer || wanted.peer == TagMatcher::kAnyPeer);
}

void check_contents(std::string_view name, const TagMatcher::TaggedMessage& message) {
  check_count(message.count, message.type);
  check_buffer(name, message.data, message.count);
}

}  // namespace

void TagMatcher::finish() {
  std::unique_lock lock(mutex_);
  const std::list<Sent> sent = std::exchange(sent_, {});
  lock.unlock();
  for (const Sent& each : sent) each.outcome.wait();
  lock.lock();
  if (!posted_.empty()) comm_.abort();
}

std::future<void> TagMatcher::start(const shm::P2pOp& op) {
  sennit_request* request = nullptr;
  comm_.deliver(op, &request);
  return std::move(std::unique_ptr<sennit_request>(request)->outcome);
}

std::shared_future<void> TagMatcher::send(const TaggedMessage& message) {
  check_rank("peer", message.peer, comm_.size());
  check_contents("send", message);
  const std::lock_guard lock(mutex_);
  while (!sent_.empty() &&
         sent_.front().outcome.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    sent_.pop_front();
  }
  Sent& sent = sent_.emplace_back(
      Sent{{message.tag, message.count, static_cast<std::uint64_t>(message.type)}});
  // Messages to one peer finish in order, so the second's outcome stands for both.
  auto* envelope = reinterpret_cast<std::byte*>(&sent.envelope);
  sent.outcome = start({message.peer, true, envelope, sizeof(Envelope), Type::kUint8});
  sent.outcome = start({message.peer, true, message.data, message.count, message.type});
  return sent.outcome;
}

/// A task's failure fails the whole communicator, and so every posted receive.
template <class Task>
void TagMatcher::hand_to(Worker& worker, Task task) {
  worker.submit([this, task] {
    try {
      try {
        task();
      } catch (const std::bad_alloc&) {
        comm_.fail(SENNIT_SYSTEM_ERROR,
                   fmt::format("rank {} has no memory to set a message aside", comm_.rank()));
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      for (PostedRecv& recv : posted_) recv.outcome.set_exception(std::current_exception());
      posted_.clear();
    }
  });
}

std::shared_future<void> TagMatcher::receive(const TaggedMessage& message, int& source) {
  if (message.peer != kAnyPeer) check_rank("peer", message.peer, comm_.size());
  check_contents("recv", message);
  PostedRecv recv{message, &source, Clock::now()};
  std::shared_future<void> outcome = recv.outcome.get_future();

  const std::lock_guard lock(mutex_);
  const auto early = std::ranges::find_if(early_, [&](const UnexpectedMessage& each) {
    return accepts(message, each.peer, each.envelope.tag);
  });
  if (early != early_.end()) {
    complete(recv, *early);
    early_.erase(early);
    return outcome;
  }
  posted_.push_back(std::move(recv));
  if (message.peer == kAnyPeer) {
    hand_to(scanner_, [this] { scan(); });
  } else {
    hand_to(readers_[message.peer], [this, peer = message.peer] { read_while_wanted(peer); });
  }
  return outcome;
}

void TagMatcher::read(int peer, std::byte* data, std::uint64_t count, Type type) {
  const shm::P2pOp op{peer, false, data, count, type};
  // A blocking receive from oneself is refused unless the send has been made.
  peer == comm_.rank() ? start(op).get() : comm_.deliver(op, nullptr);
}

void TagMatcher::read_while_wanted(int peer) {
  const auto is_wanted = [&] {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(posted_,
                               [&](const PostedRecv& recv) { return recv.message.peer == peer; });
  };
  while (is_wanted()) read_message(peer);
}

void TagMatcher::read_message(int peer) {
  Envelope envelope{};
  read(peer, reinterpret_cast<std::byte*>(&envelope), sizeof envelope, Type::kUint8);
  const auto type = static_cast<Type>(envelope.type);
  std::unique_lock lock(mutex_);
  std::optional<PostedRecv> recv = take_posted(peer, envelope.tag);
  lock.unlock();
  if (recv) {
    return complete(*recv, peer, envelope,
                    [&](std::byte* data) { read(peer, data, envelope.count, type); });
  }

  UnexpectedMessage early{peer, envelope, std::vector<std::byte>(envelope.count * size_of(type))};
  read(peer, early.bytes.data(), envelope.count, type);
  lock.lock();
  // It may have been asked for while it was being read.
  if (std::optional<PostedRecv> late = take_posted(peer, envelope.tag))
    return complete(*late, early);
  early_.push_back(std::move(early));
}

std::optional<TagMatcher::PostedRecv> TagMatcher::take_posted(int peer, std::int64_t tag) {
  const auto found = std::ranges::find_if(
      posted_, [&](const PostedRecv& recv) { return accepts(recv.message, peer, tag); });
  if (found == posted_.end()) return std::nullopt;
  PostedRecv recv = std::move(*found);
  posted_.erase(found);
  return recv;
}

template <class Fill>
void TagMatcher::complete(PostedRecv& recv, int peer, const Envelope& envelope, Fill fill) {
  try {
    const Signature wanted{.count = recv.message.count, .type = recv.message.type};
    const Signature sent{.count = envelope.count, .type = static_cast<Type>(envelope.type)};
    if (wanted != sent) {
      comm_.fail(SENNIT_MISMATCH, describe_p2p_mismatch(comm_.rank(), wanted, peer, sent));
    }
    fill(recv.message.data);
    *recv.source = peer;
    recv.outcome.set_value();
  } catch (...) {
    recv.outcome.set_exception(std::current_exception());
  }
}

void TagMatcher::complete(PostedRecv& recv, const UnexpectedMessage& early) {
  complete(recv, early.peer, early.envelope,
           [&](std::byte* data) { std::ranges::copy(early.bytes, data); });
}

/// False if no receive from any rank is left.
bool TagMatcher::probe_peers() {
  const std::lock_guard lock(mutex_);
  const auto oldest = std::ranges::find_if(
      posted_, [](const PostedRecv& recv) { return recv.message.peer == kAnyPeer; });
  if (oldest == posted_.end()) return false;
  // A rank may send and then leave, so look at who is gone before looking for mail.
  const bool deserted = comm_.is_deserted();
  bool busy = false;
  bool reading = false;
  for (int peer = 0; peer < comm_.size(); ++peer) {
    // An idle reader stays idle, since tasks are handed out under the lock.
    const auto reader = readers_.find(peer);
    if (reader != readers_.end() && !reader->second.idle()) {
      busy = true;
    } else if (comm_.has_unexpected(peer)) {
      hand_to(readers_[peer], [this, peer] { read_message(peer); });
      reading = true;
    }
  }
  if (reading) return true;
  if (deserted && !busy) {
    comm_.fail(SENNIT_PEER_LOST, fmt::format("every other rank died or left while rank {} was "
                                             "waiting for a message with tag {} from any rank",
                                             comm_.rank(), oldest->message.tag));
  }
  if (const auto limit = comm_.timeout(); Clock::now() - oldest->since > limit) {
    comm_.fail(
        SENNIT_TIMED_OUT,
        fmt::format("timed out: rank {} waited {} ms for a message with tag {} from any rank",
                    comm_.rank(), limit.count(), oldest->message.tag));
  }
  return true;
}

void TagMatcher::scan() {
  for (std::chrono::microseconds pause(1); probe_peers();
       pause = std::min(2 * pause, kLongestPause)) {
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace sennit::comm
