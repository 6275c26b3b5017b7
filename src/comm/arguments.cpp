#include "comm/arguments.h"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "core/error.h"

namespace sennit::comm {
namespace {

template <class... Args>
[[noreturn, gnu::cold]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

bool has_fp8_form(const Call& call) {
  return !has_root(call.operation) && fits_float(call.type) &&
         (call.reduction == Reduction::kSum || call.reduction == Reduction::kAverage);
}

bool follows_fp8_from(const Call& call, const sennit_options& options) {
  return reduces(call.operation) && has_fp8_form(call) &&
         options.algorithm == SENNIT_ALGORITHM_AUTO;
}

bool goes_as_fp8(const Call& call, const sennit_options& options, std::size_t bytes,
                 std::size_t fp8_from) {
  switch (options.precision) {
    case SENNIT_PRECISION_DEFAULT:
      return bytes >= fp8_from && follows_fp8_from(call, options);
    case SENNIT_PRECISION_NATIVE:
      if (options.error_feedback != nullptr)
        refuse("error feedback is for FP8, not native precision");
      return false;
    case SENNIT_PRECISION_FP8:
      if (!has_fp8_form(call)) {
        refuse(
            "FP8 is for all-reduce and reduce-scatter (sum or avg), all-gather and all-to-all, of "
            "float, bfloat16 or half");
      }
      return true;
    default:
      refuse("{} is not a precision", options.precision);
  }
}

void check_feedback(const Call& call, const sennit_options& options, const Settings& settings) {
  // A call that is merely below fp8_from is exact, and has no error to keep.
  if (!call.fp8 && (settings.fp8_from == SIZE_MAX || !follows_fp8_from(call, options)))
    refuse("error feedback is for FP8: set the precision, or fp8_from if this call is a sum");
  const auto [send, recv] = extents_of(call, settings.rank, settings.size);
  const std::size_t bytes = send.size / size_of(call.type) * sizeof(float);
  const bool on_send = overlap(call.error_feedback, bytes, call.send, send.size);
  if (on_send || overlap(call.error_feedback, bytes, call.recv, recv.size))
    refuse("{} and error_feedback overlap: keep them apart", on_send ? "send" : "recv");
}

}  // namespace

void refuse_null(std::string_view name) { refuse("{} is null", name); }

std::size_t checked_struct_size(const void* given, std::string_view name) {
  constexpr std::size_t kMaxStructSize = 4096;
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  if (size < sizeof size || size > kMaxStructSize)
    refuse("set struct_size to sizeof({}), not {}", name, size);
  return size;
}

void read_sized(const void* given, void* known, std::size_t known_size, std::string_view name) {
  const std::size_t size = checked_struct_size(given, name);
  std::memcpy(known, given, std::min(size, known_size));
  for (std::size_t at = known_size; at < size; ++at) {
    if (static_cast<const char*>(given)[at] != 0)
      refuse("{} sets a member that this version of Sennit does not have", name);
  }
}

Type checked_type(sennit_dtype dtype) {
  if (dtype < 0 || dtype >= std::ssize(numeric::kTypeNames)) refuse("{} is not a data type", dtype);
  return static_cast<Type>(dtype);
}

void check_rank(std::string_view role, int rank, int size) {
  if (rank < 0 || rank >= size)
    refuse("the {} is {}, but ranks run from 0 to {}", role, rank, size - 1);
}

void check_count(std::size_t count, Type type) {
  if (count > kMaxBytes || count * size_of(type) > kMaxBytes)
    refuse("a count or offset of {} is too large", count);
}

void check_buffer(std::string_view name, const void* buffer, std::size_t size) {
  if (buffer == nullptr && size > 0) refuse("{} is null, but its count is not 0", name);
}

sennit_request** plain_request(std::string_view operation, const sennit_options* given) {
  const sennit_options options = read_sized(given, "sennit_options");
  if ((options.precision != SENNIT_PRECISION_DEFAULT &&
       options.precision != SENNIT_PRECISION_NATIVE) ||
      options.error_feedback != nullptr) {
    refuse("{} has native precision only", operation);
  }
  if (options.algorithm != SENNIT_ALGORITHM_AUTO && options.algorithm != SENNIT_ALGORITHM_DIRECT) {
    refuse("{} has the direct algorithm only", operation);
  }
  return options.request;
}

sennit_dynamic_config checked_dynamic(const sennit_dynamic_config* config) {
  const sennit_dynamic_config known =
      read_sized(&required(config, "config"), "sennit_dynamic_config");
  check_count(std::max(known.send_capacity, known.recv_capacity), checked_type(known.dtype));
  check_buffer("send", known.send, known.send_capacity);
  check_buffer("recv", known.recv, known.recv_capacity);
  if (known.send_counts == nullptr) refuse_null("send_counts");
  if (known.recv_counts == nullptr) refuse_null("recv_counts");
  return known;
}

Call checked_call(const Arguments& arguments, const sennit_options& options,
                  const Settings& settings, const AlgorithmTable& algorithms) {
  if (arguments.op < 0 || arguments.op >= std::ssize(numeric::kReductionNames))
    refuse("{} is not a reduction", arguments.op);
  Call call{arguments.operation,
            static_cast<const std::byte*>(arguments.send),
            static_cast<std::byte*>(arguments.recv),
            arguments.count,
            checked_type(arguments.dtype),
            static_cast<Reduction>(arguments.op),
            arguments.root};
  check_rank("root", call.root, settings.size);
  check_count(call.count, call.type);
  const auto [send, recv] = extents_of(call, settings.rank, settings.size);
  check_buffer("send", call.send, send.size);
  check_buffer("recv", call.recv, recv.size);

  call.fp8 = goes_as_fp8(call, options, send.size, settings.fp8_from);
  algorithms.choose(call, options.algorithm, std::max(send.size, recv.size));
  call.error_feedback = options.error_feedback;
  if (call.error_feedback != nullptr) check_feedback(call, options, settings);
  return call;
}

}  // namespace sennit::comm
