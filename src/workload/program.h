#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "collective/plan.h"
#include "sennit/units.hpp"
#include "workload/label.h"

namespace sennit::workload {

/// A job's ranks count from 0. Its placement says which GPU each is.
using Rank = std::int32_t;
inline constexpr Rank kAnyRank = -1;

/// Pairs a Receive with a Send or a Signal. Messages with the same tag are matched in order.
using Tag = std::uint32_t;

inline constexpr Bytes kLargestFlow = 1024 * 1024_GiB;

/// A Send has this tag if no Receive waits for it.
inline constexpr Tag kNoTag = ~Tag{0};

/// The shares of an operation's duration for which it needs its GPU's compute, and the GPU's links
/// to the rest of its node. Other jobs on that GPU compete for both.
struct GpuUse {
  float compute = 0;
  float links = 0;
};

/// Keeps the rank busy. Whether two may overlap is the program's business.
struct Compute {
  Duration duration{};
  GpuUse use{.compute = 1};
};

/// Finishes at a time counted from the job's start.
struct Timer {
  Duration after_start{};
};

/// Finishes when the sender holds the last acknowledgement.
struct Send {
  Rank to = 0;
  Bytes size = 0;
  Tag tag = kNoTag;
};

/// A dependency between ranks that no packet carries. Finishes at once, and arrives a fixed delay
/// later.
struct Signal {
  Rank to = 0;
  Tag tag = 0;
};

/// Finishes when a matching message has been delivered.
struct Receive {
  Rank from = kAnyRank;
  Tag tag = 0;
};

/// Members that are not evenly spaced, in any order.
struct Selection {
  std::vector<int> strides;    // How far each lies from the first, which may be negative.
  std::vector<int> ascending;  // The members, sorted by that.

  [[nodiscard]] int member_at(int stride) const {
    return *std::ranges::lower_bound(ascending, stride, {},
                                     [&](int member) { return strides[member]; });
  }
};

/// Some of a job's ranks: first, first + stride, and so on, or else a list.
struct Group {
  Rank first = 0;
  Rank stride = 1;
  int size = 0;
  /// If set, `first` and `stride` pick from it. It ascends, and the workload owns it.
  const std::vector<Rank>* list = nullptr;
  const Selection* selection = nullptr;  // The workload owns it.

  [[nodiscard]] Rank rank_of(int member) const {
    const Rank place =
        first + (selection == nullptr ? member : selection->strides[member]) * stride;
    return list == nullptr ? place : (*list)[place];
  }
  [[nodiscard]] int member_of(Rank rank) const {
    const auto place =
        list == nullptr ? rank : std::ranges::lower_bound(*list, rank) - list->begin();
    const auto strides = static_cast<int>((place - first) / stride);
    return selection == nullptr ? strides : selection->member_at(strides);
  }
  /// `count` members, from `member` on and `step` apart, of a group with no selection.
  [[nodiscard]] Group part(int member, int step, int count) const {
    return {first + member * stride, stride * step, count, list};
  }
  bool operator==(const Group&) const = default;
};

/// Makes an all-to-all uneven: each message is scaled by its receiver's load, or by its sender's.
struct Skew {
  const std::vector<double>* loads = nullptr;  // By member. The workload owns them.
  bool of_senders = false;

  [[nodiscard]] Bytes scale(Bytes size, int from, int to) const {
    if (loads == nullptr) return size;
    const double scaled = static_cast<double>(size) * (*loads)[of_senders ? from : to];
    return std::max<Bytes>(1, static_cast<Bytes>(scaled));
  }
  bool operator==(const Skew&) const = default;
};

/// One rank's part in a collective. The engine expands it. It finishes when the rank has received
/// everything and its own sends are acknowledged.
struct Collective {
  collective::Spec spec;  // Its ranks are the group's members, and its elements are bytes.
  Group group;
  Tag tag = 0;  // The same at every member, and unlike that of any other operation under way.
  Skew skew;
};

/// A collective that sends nothing over the fabric. It is a barrier followed by a fixed duration.
struct LocalCollective {
  Group group;
  Tag tag = 0;  // It follows the same rule as a Collective's tag.
  Duration duration{};
  GpuUse use{.links = 1};
};

struct LoweredCollective;

/// A program that makes Calls keeps all its tags below this.
inline constexpr Tag kCallTags = 1 << 24;

/// One rank's part in a collective as a library runs it.
struct Call {
  const LoweredCollective* lowered = nullptr;
  Group group;
  Tag tag = 0;  // It follows the same rule as a Collective's tag.
};

struct Operation {
  std::uint64_t id = 0;  // The program's own; comes back in finish().
  std::variant<Compute, Timer, Send, Signal, Receive, Collective, LocalCollective, Call> action;
  const Label* label = nullptr;
  int number = -1;  // Tells operations with one label apart, as a micro-batch's does.
};

/// What one rank does, produced as it is needed. The rank is done when nothing is under way and
/// poll() has nothing more.
class Program {
 public:
  virtual ~Program() = default;

  /// The next operation whose dependencies are met.
  virtual std::optional<Operation> poll() = 0;
  virtual void finish(std::uint64_t id) = 0;

  /// Leaves out the steps that follow the one that it is ending. See Workload::alike_steps().
  virtual void skip_steps(int /*count*/) {}

  /// What a Receive stands for in the user's terms, if there is more to say than its rank and tag.
  [[nodiscard]] virtual std::string explain_wait(std::uint64_t /*id*/) const { return {}; }
};

/// A job's programs. Immutable, so any thread may ask for one, and a job can be run twice.
class Workload {
 public:
  virtual ~Workload() = default;

  /// Null for a rank with nothing to do. The workload outlives the program.
  [[nodiscard]] virtual std::unique_ptr<Program> program(Rank rank) const = 0;

  /// The program that the ideal time follows. Where work is served as it comes, a later message can
  /// give a luckier order. Such a workload gives a program here that no order beats.
  [[nodiscard]] virtual std::unique_ptr<Program> ideal_program(Rank rank) const {
    return program(rank);
  }

  /// How many flows there are in all, if that is known without running them.
  [[nodiscard]] virtual std::optional<std::int64_t> flow_count() const { return std::nullopt; }

  /// If the job is one collective, returns nccl-tests' bus bandwidth times its duration.
  [[nodiscard]] virtual std::optional<double> bus_bytes() const { return std::nullopt; }

  /// Whether its result rests on the critical path, so that every run must follow it.
  [[nodiscard]] virtual bool needs_critical_path() const { return false; }

  /// How many steps it has, if all are alike and all ranks meet, with nothing else under way, just
  /// before the operation that ends each.
  [[nodiscard]] virtual int alike_steps() const { return 0; }

  /// However little a message holds, it costs an engine about what a full packet does.
  static constexpr double kLeastMessage = 4096;

  /// About how many bytes it sends in all, for a choice of engine, with no message counted as less
  /// than kLeastMessage.
  [[nodiscard]] virtual std::optional<double> rough_bytes() const { return std::nullopt; }

  /// About how many pairs of its ranks talk, where that is far more than its description holds.
  [[nodiscard]] virtual double rough_pairs() const { return 0; }
};

}  // namespace sennit::workload
