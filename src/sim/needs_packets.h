#pragma once

#include <string>
#include <utility>

#include "core/error.h"

namespace sennit::sim {

/// The flow engine has found, in the course of a run, that it cannot answer.
class NeedsPackets : public InputError {
 public:
  /// `question` ends the sentence "only packets can answer ...".
  explicit NeedsPackets(std::string question)
      : InputError("the flow engine cannot run this, since only packets can answer " + question +
                   "; write engine = \"packet\""),
        question_(std::move(question)) {}

  [[nodiscard]] const std::string& question() const { return question_; }

 private:
  std::string question_;
};

}  // namespace sennit::sim
