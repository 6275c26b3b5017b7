#include "sim/fold/call_parts.h"

#include <bit>

#include "core/random.h"
#include "workload/call_program.h"

namespace sennit::sim {
namespace {

/// Notes one member's operations. A team is noted by its first member alone.
class PartTaker {
 public:
  PartTaker(int member, std::vector<CallParts::Part>& parts) : member_(member), parts_(parts) {}

  [[nodiscard]] std::uint64_t kind() const { return kind_; }

  void operator()(const workload::Send& send) {
    kind_ = hash_of(kind_, send.tag, send.size);
    parts_.push_back({channel_of(member_, send.to), true, kind_});
  }
  void operator()(const workload::Receive& receive) {
    kind_ = hash_of(kind_, receive.tag);
    parts_.push_back({channel_of(receive.from, member_), true, kind_});
  }
  void operator()(const workload::Compute& compute) {
    kind_ = hash_of(kind_, compute.duration.count());
  }
  void operator()(const workload::LocalCollective& local) {
    meet(local.group, hash_of(local.tag, local.duration.count()), std::nullopt);
  }
  void operator()(const workload::Collective& collective) {
    const auto& [spec, group, tag, skew] = collective;
    meet(group,
         hash_of(tag, spec.operation, spec.elements, std::bit_cast<std::uintptr_t>(skew.loads)),
         collective);
  }
  /// A call has no other operations.
  void operator()(const auto& /*other*/) {}

 private:
  void meet(const workload::Group& team, std::uint64_t use,
            const std::optional<workload::Collective>& collective) {
    kind_ = hash_of(kind_, use, team.size);
    if (team.rank_of(0) == member_) parts_.push_back({team, false, use, collective});
  }

  int member_;
  std::vector<CallParts::Part>& parts_;
  std::uint64_t kind_ = 0;
};

}  // namespace

CallParts parts_of(const workload::LoweredCollective& lowered) {
  // Later chunks only repeat the first.
  workload::LoweredCollective once = lowered;
  once.chunks = 1;
  const int members = lowered.hierarchy().ranks();
  CallParts parts;
  parts.kinds.reserve(members);
  for (int member = 0; member < members; ++member) {
    workload::CallProgram program({&once, {0, 1, members}}, member);
    PartTaker taker(member, parts.parts);
    while (const std::optional<workload::Operation> operation = program.poll()) {
      std::visit(taker, operation->action);
      program.finish(operation->id);
    }
    parts.kinds.push_back(taker.kind());
  }
  return parts;
}

}  // namespace sennit::sim
