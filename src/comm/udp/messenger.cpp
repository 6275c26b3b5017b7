#include "comm/udp/messenger.h"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

namespace sennit::comm::udp {
namespace {

using transport::Completion;
using transport::ConnectionKey;
using transport::DataHeader;

struct Label {
  Signature signature;
  std::uint64_t size;
};

/// The longest message that travels inside its label.
constexpr std::size_t kShortMessage = 1024;
constexpr std::size_t kLabelSlot = sizeof(Label) + kShortMessage;
constexpr std::size_t kLabelRing = kLabelSlot * Messenger::kOpenWrites;
constexpr std::size_t kLongestFailure = 1000;
constexpr auto kPayloadInAWrite = static_cast<std::size_t>(1_GiB);
/// A failure's immediate holds its status, and above that one more than the rank that was lost.
constexpr int kStatusBits = 8;
/// Of writes that are in no hurry, one in this many asks for a SACK, so that the ring keeps moving.
constexpr int kWritesForASack = 16;
constexpr std::array kChannels = {Channel::kCollectives, Channel::kP2p};

bool is_short(const Message& message) { return message.size <= kShortMessage; }

std::vector<std::byte> label_for(const Message& message) {
  const Label label{message.signature, message.size};
  const std::size_t inside = is_short(message) ? message.size : 0;
  std::vector<std::byte> bytes(sizeof label + inside);
  std::memcpy(bytes.data(), &label, sizeof label);
  std::copy_n(message.data, inside, bytes.begin() + sizeof label);
  return bytes;
}

std::string describe_disagreement(int rank, const Message& own, const Label& theirs) {
  if (own.channel == Channel::kP2p)
    return describe_p2p_mismatch(rank, own.signature, own.peer, theirs.signature);
  if (own.signature != theirs.signature)
    return describe_mismatch(rank, own.signature, own.peer, theirs.signature);
  return fmt::format("mismatch: rank {} sent {} bytes to rank {}, which expected {}", own.peer,
                     theirs.size, rank, own.size);
}

bool lies_within(std::uint64_t offset, std::size_t size, std::size_t room) {
  return offset <= room && size <= room - offset;
}

}  // namespace

/// From the top: 3 bits of content, 1 of channel, 12 of message number and 48 of offset.
struct Messenger::Address {
  static constexpr std::uint64_t kNumbers = 1 << 12;
  static_assert(transport::kOpenReceives * 2 <= kNumbers);

  Content content;
  Channel channel = Channel::kCollectives;
  std::uint64_t number = 0;
  std::uint64_t offset = 0;

  static Address of(std::uint64_t bits) {
    return {static_cast<Content>(bits >> 61), static_cast<Channel>(bits >> 60 & 1),
            (bits >> 48) % kNumbers, bits % kMaxBytes};
  }
  [[nodiscard]] std::uint64_t bits() const {
    return static_cast<std::uint64_t>(content) << 61 | static_cast<std::uint64_t>(channel) << 60 |
           number % kNumbers << 48 | offset;
  }
};

Messenger::Messenger(Driver& driver) : driver_(driver), peer_states_(driver.roster().size()) {}

Messenger::PeerState& Messenger::peer_state(int peer) {
  if (!peer_states_[peer]) peer_states_[peer] = std::make_unique<PeerState>();
  return *peer_states_[peer];
}

void Messenger::post(Message message) {
  if (failure_) return message.done(&*failure_);
  const int peer = message.peer;
  const Channel channel = message.channel;
  driver_.roster().contact(peer);
  Stream& stream = peer_state(peer).streams[static_cast<int>(channel)];
  if (!message.sending) stream.issuer.post(!is_short(message));
  const std::size_t writes = 1 + (is_short(message) ? 0 : ceil_div(message.size, kPayloadInAWrite));
  (message.sending ? stream.sends : stream.receives).push_back({std::move(message), writes});
  advance(peer, channel);
}

bool Messenger::awaits(int peer) const {
  const auto is_busy = [](const Stream& stream) {
    return !stream.sends.empty() || !stream.receives.empty();
  };
  return peer_states_[peer] && std::ranges::any_of(peer_states_[peer]->streams, is_busy);
}

bool Messenger::has_unexpected(int peer) const {
  return peer_states_[peer] &&
         !peer_states_[peer]->streams[static_cast<int>(Channel::kP2p)].early_labels.empty();
}

/// Does all that has become possible in one stream.
void Messenger::advance(int peer, Channel channel) {
  PeerState& other = peer_state(peer);
  Stream& stream = other.streams[static_cast<int>(channel)];
  match_labels(peer, stream);
  for (; !stream.receives.empty() && stream.receives.front().writes_left == 0;
       stream.receives.pop_front()) {
    stream.issuer.complete();
    stream.receives.front().done(nullptr);
  }
  for (; !stream.sends.empty() && stream.sends.front().writes_left == 0; stream.sends.pop_front()) {
    ++stream.sends_completed;
    stream.sends.front().done(nullptr);
  }
  if (failure_) return;

  if (!other.left) {
    if (const std::optional<std::uint32_t> credit = stream.issuer.poll_credit())
      write(peer, {Content::kCredit, channel}, {}, 0, *credit);
    start_sends(peer, channel, stream);
  } else if (!stream.sends.empty() || !stream.receives.empty()) {
    fail({SENNIT_PEER_LOST,
          fmt::format("rank {} destroyed its communicator while rank {} was waiting for it", peer,
                      driver_.roster().rank()),
          peer});
  }
}

void Messenger::start_sends(int peer, Channel channel, Stream& stream) {
  const std::int64_t end = stream.sends_completed + std::ssize(stream.sends);
  const auto numbered = [&](std::int64_t number) -> Pending& {
    return stream.sends[number - stream.sends_completed];
  };
  for (; stream.sends_labelled < end && stream.balance.may_label(stream.sends_labelled);
       ++stream.sends_labelled) {
    Pending& message = numbered(stream.sends_labelled);
    std::vector<std::byte> label = label_for(message);
    const std::size_t size = label.size();
    write(peer, {Content::kLabel, channel},
          {.label = std::move(label),
           .message = &message,
           .completes_when_sent = channel == Channel::kCollectives},
          size, 0);
  }
  for (; stream.sends_written < stream.sends_labelled; ++stream.sends_written) {
    Pending& message = numbered(stream.sends_written);
    if (is_short(message)) continue;
    if (!stream.balance.may_write(stream.sends_written)) break;
    for (std::size_t at = 0; at < message.size; at += kPayloadInAWrite) {
      write(peer,
            {Content::kPayload, channel, static_cast<std::uint64_t>(stream.sends_written), at},
            {.data = message.data + at, .message = &message},
            std::min(kPayloadInAWrite, message.size - at), 0);
    }
  }
}

void Messenger::write(int peer, Address address, OpenWrite open, std::size_t size,
                      std::uint32_t immediate) {
  PeerState& other = peer_state(peer);
  const std::uint64_t number = other.writes_completed + other.writes.size();
  if (address.content == Content::kLabel) {
    // The slot's last write is complete before this one starts, so its label has been read.
    address.offset = number % kOpenWrites * kLabelSlot;
    open.data = open.label.data();
  }
  if (address.content != Content::kCredit && !open.completes_when_sent)
    other.first_unhurried = number + 1;
  open.address = address.bits();
  other.writes.push_back(std::move(open));
  driver_.post({.peer = static_cast<transport::NicId>(peer), .queue_pair = kMessageQp},
               {number, address.bits(), static_cast<std::uint32_t>(size), immediate, true});
}

void Messenger::match_labels(int peer, Stream& stream) {
  while (!stream.early_labels.empty() &&
         stream.receives_matched - stream.issuer.completed() < std::ssize(stream.receives)) {
    Pending& message = stream.receives[stream.receives_matched - stream.issuer.completed()];
    const std::vector<std::byte>& bytes = stream.early_labels.front();
    Label label{};
    std::memcpy(&label, bytes.data(), sizeof label);
    if (label.signature != message.signature || label.size != message.size)
      return fail(
          {SENNIT_MISMATCH, describe_disagreement(driver_.roster().rank(), message, label)});
    if (bytes.size() != sizeof label + (is_short(message) ? message.size : 0))
      return fail({SENNIT_SYSTEM_ERROR, fmt::format("rank {} sent a malformed label", peer)});
    Target{message.data, message.sum}.place(std::span(bytes).subspan(sizeof label));
    --message.writes_left;
    ++stream.receives_matched;
    stream.early_labels.pop_front();
  }
}

Messenger::Pending* Messenger::open_receive(Stream& stream, const Address& address) {
  const auto index =
      static_cast<std::int64_t>((address.number - stream.issuer.completed()) % Address::kNumbers);
  if (index >= std::ssize(stream.receives) ||
      !stream.issuer.is_open(stream.issuer.completed() + index)) {
    return nullptr;
  }
  return is_short(stream.receives[index]) ? nullptr : &stream.receives[index];
}

std::optional<Memory::Source> Messenger::source_of(ConnectionKey key, const DataHeader& header) {
  if (key.queue_pair == kFailureQp)
    return Source{
        std::as_bytes(std::span(failure_text_)).data() + Address::of(header.address).offset, true};
  PeerState& other = peer_state(static_cast<int>(key.peer));
  const auto index = static_cast<std::uint16_t>(header.message_number - other.writes_completed);
  if (index >= std::min<std::size_t>(other.writes.size(), kOpenWrites)) return std::nullopt;
  OpenWrite& open = other.writes[index];
  if (open.completes_when_sent && header.last && open.message != nullptr)
    just_sent_.push_back(std::exchange(open.message, nullptr));
  return Source{open.data + (header.address - open.address),
                other.writes_completed < other.first_unhurried ||
                    header.message_number % kWritesForASack == 0};
}

void Messenger::complete_sent() {
  while (!just_sent_.empty()) {
    Pending& message = *just_sent_.back();
    just_sent_.pop_back();
    if (--message.writes_left == 0) advance(message.peer, message.channel);
  }
}

bool Messenger::has_unacked_label(int peer) const {
  return peer_states_[peer] &&
         std::ranges::any_of(peer_states_[peer]->writes, &OpenWrite::completes_when_sent);
}

std::optional<Target> Messenger::target_of(ConnectionKey key, const DataHeader& header) {
  PeerState& other = peer_state(static_cast<int>(key.peer));
  const Address address = Address::of(header.address);
  if ((key.queue_pair == kFailureQp) != (address.content == Content::kFailure)) return std::nullopt;
  std::span<std::byte> room;
  std::optional<Sum> sum;
  if (address.content == Content::kLabel) {
    if (!other.label_ring) other.label_ring = std::make_unique<std::byte[]>(kLabelRing);
    room = {other.label_ring.get(), kLabelRing};
  } else if (address.content == Content::kFailure) {
    other.failure_text.resize(kLongestFailure);
    room = other.failure_text;
  } else if (address.content == Content::kPayload) {
    const Pending* message =
        open_receive(other.streams[static_cast<int>(address.channel)], address);
    if (message == nullptr) return std::nullopt;
    room = {message->data, message->size};
    sum = message->sum;
  } else if (address.content != Content::kCredit && address.content != Content::kGoodbye) {
    return std::nullopt;
  }
  // The last packet says where the whole write lay, and that is what will be read.
  const std::uint64_t end = address.offset + header.payload;
  if (!lies_within(address.offset, header.payload, room.size()) ||
      (header.last && header.write_size > end)) {
    return std::nullopt;
  }
  return Target{room.data(), sum}.from(address.offset);
}

void Messenger::handle_completion(const Completion& completion) {
  const auto peer = static_cast<int>(completion.key.peer);
  if (completion.kind == Completion::Kind::kAcknowledged) {
    handle_acknowledged(completion.key);
  } else if (completion.kind == Completion::Kind::kDelivered) {
    handle_delivered(peer, completion.immediate);
  } else if (awaits(peer)) {
    fail({SENNIT_PEER_LOST, fmt::format("rank {} acknowledges nothing that rank {} sends", peer,
                                        driver_.roster().rank())});
  }
}

void Messenger::handle_acknowledged(ConnectionKey key) {
  PeerState& other = peer_state(static_cast<int>(key.peer));
  if (key.queue_pair == kFailureQp) other.told_of_failure = true;
  if (key.queue_pair == kFailureQp || other.writes.empty()) return;
  Pending* message = other.writes.front().message;
  other.writes.pop_front();
  ++other.writes_completed;
  if (message != nullptr && --message->writes_left == 0) advance(message->peer, message->channel);
}

void Messenger::handle_delivered(int peer, const transport::Immediate& immediate) {
  PeerState& other = peer_state(peer);
  const Address address = Address::of(immediate.address);
  Stream& stream = other.streams[static_cast<int>(address.channel)];
  switch (address.content) {
    case Content::kLabel:
      if (immediate.size < sizeof(Label))
        return fail({SENNIT_SYSTEM_ERROR, fmt::format("rank {} sent a malformed label", peer)});
      stream.early_labels.emplace_back(other.label_ring.get() + address.offset,
                                       other.label_ring.get() + address.offset + immediate.size);
      break;
    case Content::kPayload:
      if (Pending* message = open_receive(stream, address)) --message->writes_left;
      break;
    case Content::kCredit:
      stream.balance.handle_credit(immediate.value);
      break;
    case Content::kGoodbye:
      return handle_goodbye(peer);
    case Content::kFailure:
      other.left = true;
      return fail({std::clamp<sennit_status>(
                       static_cast<sennit_status>(immediate.value % (1U << kStatusBits)),
                       SENNIT_MISMATCH, SENNIT_SYSTEM_ERROR),
                   {reinterpret_cast<const char*>(other.failure_text.data()), immediate.size},
                   static_cast<int>(immediate.value >> kStatusBits) - 1});
  }
  advance(peer, address.channel);
}

/// The peer has all that it asked for, so only acknowledgements can be missing.
void Messenger::handle_goodbye(int peer) {
  PeerState& other = peer_state(peer);
  other.left = true;
  for (const OpenWrite& open : std::exchange(other.writes, {})) {
    if (open.message != nullptr) --open.message->writes_left;
  }
  for (const Channel channel : kChannels) advance(peer, channel);
}

void Messenger::fail(const Failure& failure) {
  if (failure_) return;
  failure_text_ = std::string_view(failure.what()).substr(0, kLongestFailure);
  failure_ = failure;
  just_sent_.clear();
  told_ = 0;
  for (const std::unique_ptr<PeerState>& other : peer_states_) {
    if (!other) continue;
    other->writes.clear();
    for (Stream& stream : other->streams) {
      for (const Pending& message : std::exchange(stream.sends, {})) message.done(&*failure_);
      for (const Pending& message : std::exchange(stream.receives, {})) message.done(&*failure_);
    }
  }
  tell_newcomers();
}

void Messenger::say_goodbye() {
  is_leaving_ = true;
  tell_newcomers();
}

void Messenger::tell_newcomers() {
  const std::vector<int>& peers = driver_.roster().contacted();
  for (; (failure_ || is_leaving_) && told_ < peers.size(); ++told_) {
    const int peer = peers[told_];
    if (peer_state(peer).left) continue;
    if (!failure_) {
      write(peer, {Content::kGoodbye}, {}, 0, 0);
      continue;
    }
    driver_.post(
        {.peer = static_cast<transport::NicId>(peer), .queue_pair = kFailureQp},
        {0, Address{Content::kFailure}.bits(), static_cast<std::uint32_t>(failure_text_.size()),
         static_cast<std::uint32_t>(failure_->status() | (failure_->lost_rank() + 1)
                                                             << kStatusBits),
         true});
  }
}

bool Messenger::has_unacked_close(int peer) const {
  const PeerState* other = peer_states_[peer].get();
  if (other == nullptr || other->left) return false;
  return failure_ ? !other->told_of_failure : !other->writes.empty();
}

}  // namespace sennit::comm::udp
