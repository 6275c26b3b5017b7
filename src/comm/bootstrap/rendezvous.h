#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "comm/backend.h"
#include "comm/settings.h"

namespace sennit::comm::bootstrap {

/// How ranks talk before they have a communicator. Whatever else joining needs is built on this. In
/// each round rank 0 hears from all and answers each, so no more need cross than each has to know.
class Rendezvous {
 public:
  using Answers = std::function<std::string(int rank)>;
  /// Takes every rank's value, in rank order. It runs on rank 0 alone, or else on every rank.
  using Judge = std::function<Answers(std::vector<std::string> all)>;

  virtual ~Rendezvous() = default;

  /// One round, which returns the judge's answer to this rank. The judge must not throw, and no
  /// value or answer may be empty.
  virtual std::string exchange(const std::string& own, const Judge& judge) = 0;

  /// Whether all passes through rank 0, so that long answers to every rank would be slow.
  [[nodiscard]] virtual bool has_centre() const { return true; }

  /// A round in which `step` gives the value, and it and the judge may throw. All ranks then throw
  /// the same error: the first that names a setting, or else the first.
  std::string confer(int rank, const std::function<std::string()>& step, const Judge& judge);

  /// Every rank's `own`, in rank order. Its traffic grows with the square of the ranks.
  std::vector<std::string> all_gather(const std::string& own);
};

/// Rank 0 listens at the root, and the others prove that they know the token.
std::unique_ptr<Rendezvous> meet_at_root(const Settings& settings);

std::unique_ptr<Rendezvous> meet_in_store(const Settings& settings);

/// Signs what this rank says with the token, and refuses what others did not. Neither a store nor
/// the root's connections keep anyone from writing to them.
class SignedRendezvous final : public Rendezvous {
 public:
  SignedRendezvous(std::unique_ptr<Rendezvous> carrier, const Settings& settings)
      : carrier_(std::move(carrier)), token_(settings.token), rank_(settings.rank) {}

  std::string exchange(const std::string& own, const Judge& judge) override;

 private:
  std::unique_ptr<Rendezvous> carrier_;
  std::string token_;
  int rank_;
  int round_ = 0;
};

/// In the store if there is one, or else at the root.
inline SignedRendezvous meet(const Settings& settings) {
  return {settings.store ? meet_in_store(settings) : meet_at_root(settings), settings};
}

/// A split uses this rendezvous. All parent ranks take part, and each judges `members`' values.
class ParentRendezvous final : public Rendezvous {
 public:
  ParentRendezvous(Backend& parent, std::vector<int> members)
      : parent_(parent), members_(std::move(members)) {}

  std::string exchange(const std::string& own, const Judge& judge) override;
  [[nodiscard]] bool has_centre() const override { return false; }

  /// Takes part in the rounds that other parts may need, until there have been this many in all.
  void sit_out(int rounds);

 private:
  std::vector<std::string> gather(const std::string& own);

  Backend& parent_;
  std::vector<int> members_;
  int rounds_ = 0;
};

}  // namespace sennit::comm::bootstrap
