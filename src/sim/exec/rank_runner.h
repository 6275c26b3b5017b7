#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/pool.h"
#include "core/ring.h"
#include "sim/exec/critical_path.h"
#include "workload/program.h"

namespace sennit::sim {

/// Runs one rank's program for any engine: it expands library calls and collectives, matches
/// messages to receives and follows the critical path, and leaves to the engine only what takes
/// time.
class RankRunner {
 public:
  struct Manner {
    bool expands_collectives = true;  // Or else the engine gets Collectives and Meets whole.
    Duration signal_delay{};
    bool keeps_critical_path = false;
    bool keeps_spans = false;
  };

  /// Names a request until the engine finishes it.
  struct Ticket {
    std::uint64_t id = 0;
    bool of_collective = false;  // Then `id` is the collective's tag.
  };

  /// A Signal needs no finish(). No Send or Signal is to the rank itself.
  struct Request {
    Ticket ticket;
    std::variant<workload::Send, workload::Signal, workload::Compute, workload::Timer,
                 workload::Collective, workload::Meet>
        action;
    CriticalPath critical_path;  // To hand to whoever it lets go on.
  };

  /// A receive that has not been met.
  struct Wait {
    workload::Rank from;
    std::string reason;
  };

  RankRunner(workload::Rank rank, std::unique_ptr<workload::Program> program, Manner manner)
      : rank_(rank), manner_(manner), program_(std::move(program)) {}

  /// After any other call, poll until nothing is left.
  std::optional<Request> poll(Instant now);

  /// `cause` is the trail of the member that a whole Collective or Meet waited for.
  void finish(Instant now, Ticket ticket, CriticalPath cause = {});
  void deliver(Instant now, workload::Rank from, workload::Tag tag, CriticalPath cause = {});

  /// Starts to fetch what the next call will read.
  void fetch() const;

  /// Meaningful once poll() has nothing left.
  [[nodiscard]] bool done() const { return slots_.all_free(); }

  [[nodiscard]] std::vector<Wait> waits() const;

  [[nodiscard]] workload::Rank rank() const { return rank_; }
  [[nodiscard]] const Manner& manner() const { return manner_; }
  /// Of what finished last.
  [[nodiscard]] const CriticalPath& critical_path() const { return critical_path_; }
  [[nodiscard]] const std::vector<Span>& spans() const { return spans_; }

 private:
  using Envelope = std::pair<workload::Tag, workload::Rank>;
  using SlotId = std::uint32_t;
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  /// An operation under way.
  struct Slot {
    std::uint64_t id = 0;
    SlotId parent = kNone;  // The Call that it is part of.
    std::uint32_t span = kNone;
    CriticalPath critical_path;
    // Of a Call.
    std::unique_ptr<workload::Program> parts;
    int open_parts = 0;
  };

  struct Expansion {
    SlotId slot;
    collective::Plan plan;
    workload::Group group;
    workload::Skew skew;
    std::optional<Duration> meets_for;  // Of a Meet, whose messages are signals.
    collective::StepRange steps;        // Those not yet begun.
    std::int64_t open_sends = 0;
    int open_receives = 0;
  };

  void start(const workload::Operation& operation, SlotId parent);
  SlotId open_slot(const workload::Operation& operation, SlotId parent);
  void finish_slot(SlotId slot, CriticalPath cause = {});
  void continue_call(SlotId slot);
  void expand(SlotId slot, const workload::Collective& collective,
              std::optional<Duration> meets_for);
  /// True if a message that came early meets the receive at once.
  bool receive(workload::Rank from, workload::Tag tag, Ticket ticket);
  void advance(workload::Tag tag);

  workload::Rank rank_;
  Manner manner_;
  Instant now_{};
  std::unique_ptr<workload::Program> program_;
  Pool<Slot> slots_;
  Ring<Request> requests_;
  std::multimap<Envelope, Ticket> receives_;
  std::map<Envelope, std::int64_t> early_messages_;
  std::map<workload::Tag, Expansion> collectives_;
  CriticalPath critical_path_;
  std::vector<Span> spans_;
};

}  // namespace sennit::sim
