#include "comm/failure.h"

#include <cerrno>
#include <system_error>

namespace sennit::comm {

void fail_system_call(std::string_view action) {
  const std::string_view advice = errno == EMFILE ? "; raise the limit with ulimit -n" : "";
  const std::string cause = std::generic_category().message(errno).append(advice);
  throw Failure(SENNIT_SYSTEM_ERROR, "cannot " + std::string(action) + ": " + cause);
}

std::string list_ranks(std::span<const int> ranks) {
  constexpr std::size_t kMaxNamed = 8;
  std::string text;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (i == kMaxNamed) return text + " and " + std::to_string(ranks.size() - i) + " more";
    text += (i == 0 ? "rank " : ", rank ") + std::to_string(ranks[i]);
  }
  return text;
}

}  // namespace sennit::comm
