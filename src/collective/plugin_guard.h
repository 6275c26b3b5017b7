#pragma once

#include <vector>

#include "collective/plan.h"

namespace sennit::collective {

/// Keeps a plug-in's algorithm from being simulated until the checker has proved it. The tests
/// prove the algorithms that are built in, so those pass at no cost.
class PluginGuard {
 public:
  PluginGuard();

  /// Proves the algorithm on symbols, for a few small arrays and at most 64 ranks, and matches the
  /// first million messages of this very collective. An InputError continues a sentence that begins
  /// with the algorithm's name.
  void admit(const Spec& spec);

  [[nodiscard]] bool is_built_in(const Algorithm& algorithm) const;

 private:
  void prove(const Spec& spec, int ranks);

  std::vector<const Algorithm*> built_in_;
  std::vector<Spec> proved_;
  std::vector<Spec> admitted_;
};

}  // namespace sennit::collective
