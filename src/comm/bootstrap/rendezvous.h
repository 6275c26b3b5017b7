#pragma once

#include <memory>
#include <string>
#include <vector>

#include "comm/backend.h"
#include "comm/settings.h"

namespace sennit::comm::bootstrap {

/// How ranks talk before they have a communicator. Whatever else joining needs is built on this.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;

  /// Every rank's `own`, in rank order. May be called again. No value is empty.
  virtual std::vector<std::string> all_gather(const std::string& own) = 0;
};

/// Rank 0 listens at the root, and the others prove that they know the token.
std::unique_ptr<Rendezvous> meet_at_root(const Settings& settings);

std::unique_ptr<Rendezvous> meet_in_store(const Settings& settings);

/// In the store if there is one, or else at the root.
inline std::unique_ptr<Rendezvous> meet(const Settings& settings) {
  return settings.store ? meet_in_store(settings) : meet_at_root(settings);
}

/// Signs what this rank says with the token, and refuses what others did not. Neither a store nor
/// the root's connections keep anyone from writing to them.
class SignedRendezvous final : public Rendezvous {
 public:
  SignedRendezvous(Rendezvous& carrier, const Settings& settings)
      : carrier_(carrier), settings_(settings) {}

  std::vector<std::string> all_gather(const std::string& own) override;

 private:
  Rendezvous& carrier_;
  const Settings& settings_;
  int round_ = 0;
};

/// A split uses this rendezvous. All parent ranks take part, and each gets only `members`' values.
class ParentRendezvous final : public Rendezvous {
 public:
  ParentRendezvous(Backend& parent, std::vector<int> members)
      : parent_(parent), members_(std::move(members)) {}

  std::vector<std::string> all_gather(const std::string& own) override;

  /// Takes part in the rounds that other parts may need, until there have been this many in all.
  void sit_out(int rounds);

 private:
  Backend& parent_;
  std::vector<int> members_;
  int rounds_ = 0;
};

}  // namespace sennit::comm::bootstrap
