#include "comm/call.h"

#include <fmt/core.h>

#include "collective/names.h"

namespace sennit::comm {
namespace {

std::string describe_regular(const Signature& call) {
  const auto operation = static_cast<Operation>(call.operation);
  std::string text = fmt::format("{}(count {}, {}", name(operation), call.count, name(call.type));
  if (reduces(operation)) text += fmt::format(", {}", name(call.reduction));
  if (has_root(operation)) text += fmt::format(", root {}", call.detail);
  const std::string_view algorithm =
      call.algorithm < kAlgorithmNames.size() ? kAlgorithmNames[call.algorithm] : "unknown";
  return text + fmt::format(", {}{})", algorithm, call.fp8 ? ", fp8" : "");
}

std::string describe(const Signature& call) {
  switch (call.kind) {
    case Kind::kRegular:
      return describe_regular(call);
    case Kind::kAllToAllV:
      return fmt::format("all-to-all-v({})", name(call.type));
    case Kind::kDynamic:
      return fmt::format("dynamic all-to-all({})", name(call.type));
    case Kind::kDispatch:
    case Kind::kCombine:
      return fmt::format("{}(hidden {}, {}, {} experts a rank)",
                         call.kind == Kind::kDispatch ? "dispatch" : "combine", call.count,
                         name(call.type), call.detail);
    case Kind::kBarrier:
      return "barrier";
    case Kind::kSplit:
      return "split";
  }
  return "something unknown";
}

std::string_view first_difference(const Signature& one, const Signature& other) {
  if (one.kind != other.kind || one.operation != other.operation) return "operation";
  if (one.type != other.type) return "type";
  if (one.count != other.count) return "count";
  if (one.detail != other.detail) return one.kind == Kind::kRegular ? "root" : "number of experts";
  if (one.reduction != other.reduction) return "reduction";
  return one.fp8 != other.fp8 ? "precision" : "algorithm";
}

}  // namespace

std::string describe_mismatch(int rank, const Signature& own, int peer, const Signature& theirs) {
  return fmt::format("mismatch: ranks disagree on the {}: rank {} called {}, but rank {} called {}",
                     first_difference(own, theirs), rank, describe(own), peer, describe(theirs));
}

std::string describe_p2p_mismatch(int receiver, const Signature& received, int sender,
                                  const Signature& sent) {
  return fmt::format(
      "mismatch: ranks disagree on the {}: rank {} called send(count {}, {}), "
      "but rank {} called recv(count {}, {})",
      first_difference(received, sent), sender, sent.count, name(sent.type), receiver,
      received.count, name(received.type));
}

}  // namespace sennit::comm
