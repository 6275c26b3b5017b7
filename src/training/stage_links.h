#pragma once

#include "training/pass_writer.h"

namespace sennit::training {

/// Writes the messages between one stage's chunks and their neighbours on other stages.
class StageLinks {
 public:
  /// `boundary_bytes` is a micro-batch's activations, over the whole tensor-parallel group.
  StageLinks(const TrainingSetup& setup, PassContext& context, double boundary_bytes)
      : setup_(setup), context_(context), boundary_bytes_(boundary_bytes) {}

  [[nodiscard]] bool receives(const Task& task) const;
  [[nodiscard]] bool sends(const Task& task) const;

  /// Each adds nothing if the task has no such message.
  void receive(PassWriter& writer, const Task& task) const;
  void send(PassWriter& writer, const Task& task);

 private:
  /// Returns the stage of the chunk that is `step` from this one, unless the model ends first or
  /// that chunk is on this stage.
  [[nodiscard]] std::optional<int> stage_beside(int chunk, int step) const;
  [[nodiscard]] Pass::P2p message_for(int receiving_chunk, bool is_forward, int peer) const;
  /// Whether the path to a stage leaves the node or the site, whichever `border` selects.
  [[nodiscard]] bool crosses(int peer, int Cluster::Place::*border) const;

  const TrainingSetup& setup_;
  PassContext& context_;
  double boundary_bytes_;
  std::map<std::pair<int, bool>, int> lanes_;  // By peer and direction.
};

}  // namespace sennit::training
