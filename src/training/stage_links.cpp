#include "training/stage_links.h"

#include <cmath>

namespace sennit::training {
namespace {

bool travels_forward(const Task& task) {
  return task.kind == PassKind::kForward || task.kind == PassKind::kSendForward;
}

int step_of(const Task& task) { return travels_forward(task) ? 1 : -1; }

}  // namespace

bool StageLinks::receives(const Task& task) const {
  using enum PassKind;
  return (task.kind == kForward || task.kind == kBackward || task.kind == kInputGradient) &&
         stage_beside(task.chunk, -step_of(task));
}

bool StageLinks::sends(const Task& task) const {
  return task.kind != PassKind::kWeightGradient && !task.defers_send &&
         stage_beside(task.chunk, step_of(task));
}

void StageLinks::receive(PassWriter& writer, const Task& task) const {
  if (!receives(task)) return;
  const int peer = *stage_beside(task.chunk, -step_of(task));
  writer.add(Pass::P2pRecv{message_for(task.chunk, travels_forward(task), peer)});
  if (setup_.software.sequence_parallel) return;
  // Each tensor-parallel rank was sent only its part, as in Megatron's scatter-gather optimisation.
  const Traffic parts{"activations' parts", Purpose::kPipeline, ParallelAxis::kTensor,
                      collective::Operation::kAllGather, boundary_bytes_};
  writer.add(std::array{PassSegment{.traffic = parts}});
}

void StageLinks::send(PassWriter& writer, const Task& task) {
  if (!sends(task)) return;
  const int peer = *stage_beside(task.chunk, step_of(task));
  const Cluster& cluster = context_.planner.cluster();
  const double bytes = boundary_bytes_ / setup_.grid.tp;
  const bool is_on_fabric = crosses(peer, &Cluster::Place::node);
  const bool is_long = crosses(peer, &Cluster::Place::site);
  if (is_on_fabric) {
    const double seconds = bytes / cluster.fabric.rate.bytes_per_second();
    writer.expose(Purpose::kPipeline, setup_.software.fabric_overhead(seconds, 2), true);
    writer.count_on_fabric(bytes);
  }
  // Sends are windowed as on one connection: one message may be in flight, plus as many as fit in a
  // bandwidth-delay product (BDP).
  const MessageCost& path = is_long ? cluster.long_haul : cluster.fabric;
  const Bytes size = std::llround(std::ceil(bytes));
  const Bytes in_flight = bytes_in(2 * path.latency, cluster.fabric.rate);
  const bool is_forward = travels_forward(task);
  const auto lane = lanes_.try_emplace({peer, is_forward}, lanes_.size() % Pass::kLanes).first;
  writer.add(
      Pass::P2pSend{.message = message_for(task.chunk + step_of(task), is_forward, peer),
                    .size = size,
                    .lane = lane->second,
                    .window = static_cast<int>(1 + std::min(in_flight / size, 1_MiB)),
                    // Between sites, most of the wait for its acknowledgement is no use of the NIC.
                    .goes_first = is_on_fabric && !is_long});
}

std::optional<int> StageLinks::stage_beside(int chunk, int step) const {
  const int in_model = chunk % setup_.chunks() + step;
  if (in_model < 0 || in_model == setup_.chunks()) return std::nullopt;
  const int stage = setup_.stage_of(chunk + step);
  return stage == context_.stage ? std::nullopt : std::optional(stage);
}

Pass::P2p StageLinks::message_for(int receiving_chunk, bool is_forward, int peer) const {
  return {.label = context_.keep(
              Label::of(is_forward ? "activations" : "activation gradients", Purpose::kPipeline)),
          .is_forward = is_forward,
          .stage = peer,
          .channel = 2 * receiving_chunk + (is_forward ? 0 : 1),
          .channels = 2 * setup_.chunks() * setup_.schedule->copies()};
}

bool StageLinks::crosses(int peer, int Cluster::Place::*border) const {
  const int stage_size = setup_.grid.stage_size();
  const auto& place_of = context_.planner.cluster().place_of;
  return place_of(context_.stage * stage_size).*border != place_of(peer * stage_size).*border;
}

}  // namespace sennit::training
