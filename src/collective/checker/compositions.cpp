// Proves what the composer builds. Each rank's part is recorded as a script of tasks, and the ranks
// then run their scripts, waiting for each other at each collective.

#include <deque>
#include <memory>
#include <utility>

#include "collective/checker.h"
#include "collective/checker/symbolic_run.h"

namespace sennit::collective::checker {
namespace {

/// Work on a rank's own memory, or else its part in a collective.
struct Task {
  std::function<void()> local;
  Spec spec{};
  std::vector<int> members{};
  bool fp8 = false;
  /// Called only when it runs, since scratch may move until the script is complete.
  std::function<Operands()> operands{};
  Proof proof = Proof::kForLibrary;
};

using Script = std::deque<Task>;

void run_scripts(std::vector<Script>& scripts);

void record_fp8(const Fp8Composition& composition, const Algorithm& exchange, int rank,
                Operands operands, Script& script);

/// Strips this short make even a small array take several.
constexpr std::int64_t kCheckedStripBlocks = 1;

void run_fp8(const Fp8Composition& composition, const Algorithm& exchange,
             const std::vector<Operands>& operands) {
  std::vector<Script> scripts(composition.ranks);
  for (int rank = 0; rank < composition.ranks; ++rank) {
    record_fp8(composition, exchange, rank, operands[rank], scripts[rank]);
  }
  run_scripts(scripts);
}

/// Runs the collective that a rank has reached, unless one of its members has not.
bool try_collective(std::vector<Script>& scripts, int rank) {
  const Task task = scripts[rank].front();
  const auto is_there = [&](int member) {
    if (scripts[member].empty()) return false;
    const Task& theirs = scripts[member].front();
    return theirs.members == task.members && theirs.spec == task.spec && theirs.fp8 == task.fp8;
  };
  if (!std::ranges::all_of(task.members, is_there)) return false;

  std::vector<Operands> operands;
  for (const int member : task.members) {
    const auto [input, output] = extents_of(task.spec, static_cast<int>(operands.size()));
    const Operands& own = operands.emplace_back(scripts[member].front().operands());
    require(!overlap(own.input, own.output) ||
                own.input.data() - own.output.data() == input.offset - output.offset,
            "rank {} has buffers that are neither apart nor in place", member);
  }
  const Spec& spec = task.spec;
  if (task.fp8) {
    const std::int64_t count = spec.elements / (counts_a_slice(spec.operation) ? spec.ranks : 1);
    run_fp8({spec.operation, count, spec.ranks, kCheckedStripBlocks}, *spec.algorithm, operands);
  } else {
    const Plan plan(spec);
    if (const auto flaw = find_unmatched(plan, INT64_MAX)) throw CheckFailure(*flaw);
    run_on_symbols(plan, operands, task.proof);
  }
  for (const int member : task.members) scripts[member].pop_front();
  return true;
}

void run_scripts(std::vector<Script>& scripts) {
  for (bool advanced = true; std::exchange(advanced, false);) {
    for (int rank = 0; rank < std::ssize(scripts); ++rank) {
      Script& script = scripts[rank];
      for (; !script.empty() && script.front().local; script.pop_front()) {
        script.front().local();
        advanced = true;
      }
      if (!script.empty()) advanced |= try_collective(scripts, rank);
    }
  }
  for (int rank = 0; rank < std::ssize(scripts); ++rank) {
    require(scripts[rank].empty(), "rank {} waits in a collective that its team does not call",
            rank);
  }
}

/// A block is as many cells as it has values.
struct Fp8Memory {
  Operands operands;
  std::vector<Cell> outgoing{};
  std::vector<Cell> incoming{};
  std::vector<Cell> sums{};
};

void round_values(Cells from, Cells to) {
  copy_values(from, to);
  for (Cell& cell : to) ++cell.value.roundings;
}

class Fp8Recorder final : public Fp8Listener {
 public:
  Fp8Recorder(int ranks, const Algorithm& exchange, Operands operands, Script& script)
      : ranks_(ranks),
        exchange_(exchange),
        memory_(std::make_shared<Fp8Memory>(Fp8Memory{operands})),
        script_(script) {}

  void need_blocks(std::int64_t blocks) override {
    memory_->sums.resize(blocks * kFp8BlockValues);
    memory_->outgoing.resize(ranks_ * memory_->sums.size());
    memory_->incoming.resize(ranks_ * memory_->sums.size());
  }

  void encode(Range input, std::int64_t block) override {
    add_local([=](Fp8Memory& memory) {
      round_values(part_of(memory.operands.input, input.offset, input.count),
                   part_of(memory.outgoing, block * kFp8BlockValues, input.count));
    });
  }

  void exchange(Operation operation, std::int64_t blocks) override {
    const std::int64_t elements = ranks_ * blocks * kFp8BlockValues;
    const std::int64_t sent = operation == Operation::kAllGather ? elements / ranks_ : elements;
    script_.push_back({.spec = {operation, &exchange_, ranks_, elements},
                       .members = Hierarchy(Layout{ranks_}).members(Reach::kAll, 0, 0),
                       .operands = [=, memory = memory_] {
                         return Operands{part_of(memory->outgoing, 0, sent),
                                         part_of(memory->incoming, 0, elements)};
                       }});
  }

  void sum(std::int64_t blocks) override {
    add_local([count = blocks * kFp8BlockValues, ranks = ranks_](Fp8Memory& memory) {
      const Cells terms = part_of(memory.incoming, 0, ranks * count);
      const Cells sums = part_of(memory.sums, 0, count);
      for (std::int64_t i = 0; i < count; ++i) {
        Symbol& total = sums[i].value = terms[i].value;
        for (int rank = 1; rank < ranks; ++rank) total = total + terms[rank * count + i].value;
        total = total / ranks;
      }
    });
  }

  void encode_sums(Range input) override {
    add_local([=](Fp8Memory& memory) {
      round_values(part_of(memory.sums, 0, input.count), part_of(memory.outgoing, 0, input.count));
    });
  }

  void store_sums(Range output) override {
    add_local([=](Fp8Memory& memory) {
      copy_values(part_of(memory.sums, 0, output.count),
                  part_of(memory.operands.output, output.offset, output.count));
    });
  }

  void decode(std::int64_t block, Range output) override {
    add_local([=](Fp8Memory& memory) {
      copy_values(part_of(memory.incoming, block * kFp8BlockValues, output.count),
                  part_of(memory.operands.output, output.offset, output.count));
    });
  }

 private:
  template <class Work>
  void add_local(Work work) {
    script_.push_back({[work, memory = memory_] { work(*memory); }});
  }

  int ranks_;
  const Algorithm& exchange_;
  std::shared_ptr<Fp8Memory> memory_;
  Script& script_;
};

void record_fp8(const Fp8Composition& composition, const Algorithm& exchange, int rank,
                Operands operands, Script& script) {
  Fp8Recorder recorder(composition.ranks, exchange, operands, script);
  compose(composition, rank, recorder);
}

class HierarchyRecorder final : public CompositionListener {
 public:
  HierarchyRecorder(const Hierarchy& hierarchy, int rank, const Composition& whole,
                    Operands operands, Script& script)
      : hierarchy_(hierarchy),
        rank_(rank),
        root_(whole.root),
        proof_(whole.pads ? Proof::kForSimulator : Proof::kForLibrary),
        memory_{operands},
        script_(script) {}

  void need_scratch(std::int64_t count) override { memory_.scratch.resize(count); }

  void run(const Subcollective& repeated) override {
    const Hierarchy::TeamRank team_rank = hierarchy_.team_rank(repeated.reach, rank_);
    for (int index = 0; index < repeated.repeats; ++index) {
      const Subcollective one = repeated.repetition(index, team_rank.size);
      const Spec spec{one.operation, one.algorithm, team_rank.size,
                      elements_of(one.operation, one.count, team_rank.size), one.root};
      const auto operands = [this, one, extents = extents_of(spec, team_rank.rank)] {
        return Operands{memory_.to_read(one.input, extents.input.count),
                        memory_.to_write(one.output, extents.output.count)};
      };
      std::vector<int> members(one.members.begin(), one.members.end());
      if (members.empty()) members = hierarchy_.members(one.reach, rank_, root_);
      script_.push_back({{}, spec, std::move(members), one.fp8, operands, proof_});
    }
  }

  void copy(Location from, Location to, std::int64_t count) override {
    script_.push_back(
        {[=, this] { copy_values(memory_.to_read(from, count), memory_.to_write(to, count)); }});
  }

 private:
  const Hierarchy& hierarchy_;
  int rank_;
  int root_;
  Proof proof_;
  RankMemory memory_;
  Script& script_;
};

constexpr int kMaxFp8Roundings = 2;

}  // namespace
}  // namespace sennit::collective::checker

namespace sennit::collective {

std::optional<std::string> find_flaw(const Composition& composition, const Hierarchy& hierarchy,
                                     const Composer& composer) {
  using namespace checker;
  const Operation operation = composition.operation;
  const int ranks = hierarchy.ranks();
  return flaw_of([&] {
    for (const bool in_place : {false, true}) {
      const Problem problem(operation, ranks, elements_of(operation, composition.count, ranks),
                            composition.root, in_place);
      std::vector<Script> scripts(ranks);
      std::deque<HierarchyRecorder> recorders;
      for (int rank = 0; rank < ranks; ++rank) {
        composer(rank, recorders.emplace_back(hierarchy, rank, composition,
                                              problem.operands()[rank], scripts[rank]));
      }
      run_scripts(scripts);
      problem.check_outputs(
          !composition.pads && obstacle_to_composing(operation, hierarchy, true).empty(),
          composition.fp8 ? kMaxFp8Roundings : 0);
    }
  });
}

std::optional<std::string> find_flaw(const Composition& composition, const Hierarchy& hierarchy) {
  return find_flaw(composition, hierarchy, [&](int rank, CompositionListener& listener) {
    compose(composition, hierarchy, rank, listener);
  });
}

std::optional<std::string> find_flaw(const Fp8Composition& composition, const Algorithm& exchange) {
  using namespace checker;
  const std::int64_t elements =
      elements_of(composition.operation, composition.count, composition.ranks);
  return flaw_of([&] {
    for (const bool in_place : {false, true}) {
      const Problem problem(composition.operation, composition.ranks, elements, 0, in_place);
      run_fp8(composition, exchange, problem.operands());
      problem.check_outputs(true, kMaxFp8Roundings);
    }
  });
}

}  // namespace sennit::collective
