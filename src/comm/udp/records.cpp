#include "comm/udp/records.h"

#include <algorithm>
#include <cstring>

namespace sennit::comm::udp {
namespace {

constexpr int kStatusBits = 8;

}  // namespace

static_assert(sizeof(Record) == 40 && std::is_trivially_copyable_v<Record>);

void append_record(std::vector<std::byte>& bundle, const Record& record,
                   std::span<const std::byte> payload) {
  const auto head = std::as_bytes(std::span(&record, 1));
  bundle.insert(bundle.end(), head.begin(), head.end());
  bundle.insert(bundle.end(), payload.begin(), payload.end());
}

bool take_record(std::span<const std::byte>& bundle, Record& record,
                 std::span<const std::byte>& payload) {
  constexpr std::size_t kFlagAt =
      offsetof(Record, tag) + offsetof(net::Tag, signature) + offsetof(Signature, fp8);
  if (bundle.size() < sizeof record || bundle[kFlagAt] > std::byte{1}) return false;
  std::memcpy(&record, bundle.data(), sizeof record);
  const std::uint64_t size = record.kind == Record::Kind::kEager ? record.value : 0;
  if (record.kind > Record::Kind::kGoodbye || size > bundle.size() - sizeof record) return false;
  payload = bundle.subspan(sizeof record, size);
  bundle = bundle.subspan(sizeof record + size);
  return true;
}

std::uint32_t FailureNotice::immediate_of(const Failure& failure) {
  return static_cast<std::uint32_t>(failure.status() | (failure.lost_rank() + 1) << kStatusBits);
}

Failure FailureNotice::read(std::uint32_t immediate, std::span<const std::byte> text) {
  return {std::clamp<sennit_status>(static_cast<sennit_status>(immediate % (1U << kStatusBits)),
                                    SENNIT_MISMATCH, SENNIT_SYSTEM_ERROR),
          {reinterpret_cast<const char*>(text.data()), text.size()},
          static_cast<int>(immediate >> kStatusBits) - 1};
}

}  // namespace sennit::comm::udp
