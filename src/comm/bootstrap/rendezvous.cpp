#include "comm/bootstrap/rendezvous.h"

#include <algorithm>
#include <thread>

#include <fmt/core.h>

#include "comm/bootstrap/signed.h"
#include "comm/bootstrap/socket.h"
#include "comm/failure.h"
#include "core/error.h"

namespace sennit::comm::bootstrap {
namespace {

class StoreRendezvous final : public Rendezvous {
 public:
  explicit StoreRendezvous(Settings settings) : settings_(std::move(settings)) {}

  std::vector<std::string> all_gather(const std::string& own) override {
    ++round_;
    const sennit_store& store = *settings_.store;
    if (store.set(store.context, key_of(settings_.rank).c_str(), own.data(), own.size()) != 0) {
      throw Failure(SENNIT_SYSTEM_ERROR, "the store failed to set " + key_of(settings_.rank));
    }
    const Deadline deadline = Clock::now() + settings_.timeout;
    std::vector<std::string> all(settings_.size);
    for (int rank = 0; rank < settings_.size; ++rank) all[rank] = await_value(rank, deadline);
    return all;
  }

 private:
  [[nodiscard]] std::string key_of(int rank) const {
    return fmt::format("sennit/{}/{}", round_, rank);
  }

  [[nodiscard]] std::string await_value(int rank, Deadline deadline) const {
    const sennit_store& store = *settings_.store;
    std::string value(1024, '\0');
    while (true) {
      const std::int64_t size =
          store.get(store.context, key_of(rank).c_str(), value.data(), value.size());
      if (size < 0) {
        throw Failure(SENNIT_SYSTEM_ERROR,
                      fmt::format("the store failed to get {}, which rank {} should set",
                                  key_of(rank), rank));
      }
      if (size > 0) {
        const bool fitted = size <= std::ssize(value);
        value.resize(size);
        if (fitted) return value;
      } else if (Clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      } else {
        throw Failure(SENNIT_TIMED_OUT,
                      fmt::format("timed out: rank {} did not join through the store within {} ms",
                                  rank, settings_.timeout.count()));
      }
    }
  }

  Settings settings_;
  int round_ = 0;
};

}  // namespace

std::unique_ptr<Rendezvous> meet_in_store(const Settings& settings) {
  return std::make_unique<StoreRendezvous>(settings);
}

std::vector<std::string> SignedRendezvous::all_gather(const std::string& own) {
  ++round_;
  std::vector<std::string> all =
      carrier_.all_gather(signed_value(settings_.token, {round_, settings_.rank}, own));
  for (int rank = 0; rank < settings_.size; ++rank) {
    std::optional<std::string> value = verified_value(settings_.token, {round_, rank}, all[rank]);
    if (!value) {
      throw InputError(fmt::format(
          "rank {} refused rank {}: their SENNIT_TOKEN differs, or one has none or runs another "
          "release of Sennit, or what it said was altered on the way",
          settings_.rank, rank));
    }
    all[rank] = std::move(*value);
  }
  return all;
}

std::vector<std::string> ParentRendezvous::all_gather(const std::string& own) {
  ++rounds_;
  const std::vector<std::size_t> sizes =
      parent_.all_gather<std::size_t>(std::array{own.size()}, parent_.sparse_algorithm());
  std::string padded = own;
  padded.resize(std::ranges::max(sizes));
  const std::vector<char> all = parent_.all_gather<char>(padded, parent_.sparse_algorithm());
  std::vector<std::string> heard;
  heard.reserve(members_.size());
  for (const int member : members_) heard.emplace_back(&all[member * padded.size()], sizes[member]);
  return heard;
}

void ParentRendezvous::sit_out(int rounds) {
  while (rounds_ < rounds) all_gather("-");
}

}  // namespace sennit::comm::bootstrap
