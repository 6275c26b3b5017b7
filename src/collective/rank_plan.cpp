// Assigns a plan's transfers to buffers, as MSCCLang's compiler does: it follows where the current
// value of each element lies, reads it there, and writes it to the output if it belongs there.

#include "collective/rank_plan.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

namespace sennit::collective {
namespace {

/// A value for each offset from 0 up, kept as runs.
template <class T>
class RunMap {
 public:
  /// Calls visit(run, value) for each run of the range, after cutting runs at its ends.
  template <class Visit>
  void for_each(Range range, Visit visit) {
    if (range.count == 0) return;
    const auto last = cut(range.end());
    for (auto run = cut(range.offset); run != last; ++run) {
      visit(Range{run->first, std::next(run)->first - run->first}, run->second);
    }
  }

 private:
  auto cut(std::int64_t offset) {
    const auto after = runs_.upper_bound(offset);
    return runs_.try_emplace(after, offset, std::prev(after)->second);
  }

  std::map<std::int64_t, T> runs_{{0, T{}}};
};

constexpr unsigned bit_of(Buffer buffer) { return 1U << static_cast<unsigned>(buffer); }
constexpr Buffer first_of(unsigned buffers) {
  return static_cast<Buffer>(std::countr_zero(buffers));
}

/// It numbers the elements of the three spaces one after another. Scratch has room for all of
/// them, and after that for the messages that are packed.
class BufferAssigner {
 public:
  BufferAssigner(const Plan& plan, int rank, bool in_place)
      : plan_(plan),
        rank_(rank),
        in_place_(in_place),
        is_all_to_all_(plan.spec().operation == Operation::kAllToAll),
        extents_(extents_of(plan.spec(), rank)),
        result_start_(plan.size_of(Space::kArray, rank)),
        relay_start_(result_start_ + plan.size_of(Space::kResult, rank)),
        packing_start_(relay_start_ + plan.size_of(Space::kRelay, rank)),
        output_(is_all_to_all_ ? Range{result_start_, extents_.output.count} : extents_.output) {
    elements_.for_each(extents_.input,
                       [](Range, Element& element) { element.buffers = bit_of(Buffer::kInput); });
  }

  RankPlan assign() && {
    const auto [begin, end] = plan_.steps(rank_);
    result_.first_step = begin;
    if (uses_relay()) load_relay();
    Step step;
    for (int number = begin; number < end; ++number) {
      plan_.fill_step(rank_, number, step);
      assign_step(step);
    }
    if (is_all_to_all_) finish_all_to_all();
    collect(output_, Buffer::kOutput);
    result_.closing = std::move(copies_);
    return std::move(result_);
  }

 private:
  static constexpr int kNone = -1;

  struct Element {
    /// A bit for each buffer that holds its current value.
    unsigned buffers = bit_of(Buffer::kScratch);
    /// The sum that made that value, and the step that sent it on to be summed.
    int summed_in = kNone;
    int sum = kNone;
    int contributed_in = kNone;
  };

  /// What has happened at an address, which the input and the output share when in place.
  struct Use {
    bool read = false;
    bool written = false;
    int sent_in = kNone;
  };

  [[nodiscard]] bool uses_relay() const { return packing_start_ > relay_start_; }
  [[nodiscard]] int step_index() const { return static_cast<int>(result_.steps.size()) - 1; }

  /// Calls visit(elements, their offset in the message) for each contiguous part of a transfer.
  template <class Visit>
  void for_each_part(const Transfer& transfer, Visit visit) const {
    const std::array starts = {std::int64_t{0}, result_start_, relay_start_};
    const std::int64_t first = starts[static_cast<std::size_t>(transfer.space)] + transfer.offset;
    const std::int64_t tooth = transfer.comb == 0 ? transfer.count : transfer.comb;
    for (std::int64_t done = 0; done < transfer.count; done += tooth) {
      visit(Range{first + 2 * done, std::min(tooth, transfer.count - done)}, done);
    }
  }

  static bool is_packed(const Transfer& transfer) {
    return transfer.comb != 0 && transfer.count > transfer.comb;
  }

  Location location_of(Range elements, Buffer buffer) {
    if (buffer == Buffer::kInput) return {buffer, elements.offset - extents_.input.offset};
    if (buffer == Buffer::kOutput) return {buffer, elements.offset - output_.offset};
    result_.scratch = std::max(result_.scratch, elements.end());
    return {buffer, elements.offset};
  }

  [[nodiscard]] Range addresses_of(Location location, std::int64_t count) const {
    const std::array starts = {extents_.input.offset,
                               (in_place_ ? 0 : relay_start_) + extents_.output.offset,
                               2 * relay_start_};
    return {starts[static_cast<std::size_t>(location.buffer)] + location.offset, count};
  }

  template <class Predicate>
  bool any_use(Location location, std::int64_t count, Predicate predicate) {
    bool found = false;
    uses_.for_each(addresses_of(location, count),
                   [&](Range, Use& use) { found |= predicate(use); });
    return found;
  }

  void mark(Location location, std::int64_t count, bool Use::*how) {
    uses_.for_each(addresses_of(location, count), [&](Range, Use& use) { use.*how = true; });
  }

  void copy(Location from, Location to, std::int64_t count) {
    if (count == 0 || addresses_of(from, count) == addresses_of(to, count)) return;
    mark(from, count, &Use::read);
    mark(to, count, &Use::written);
    if (!copies_.empty()) {
      RankPlan::Copy& last = copies_.back();
      if (last.from + last.count == from && last.to + last.count == to) {
        last.count += count;
        return;
      }
    }
    copies_.push_back({from, to, count});
  }

  /// Copies into a buffer those of the elements that it lacks.
  void collect(Range elements, Buffer buffer) {
    elements_.for_each(elements, [&](Range run, Element& element) {
      if ((element.buffers & bit_of(buffer)) != 0) return;
      copy(location_of(run, first_of(element.buffers)), location_of(run, buffer), run.count);
      element.buffers |= bit_of(buffer);
    });
  }

  /// Where elements are written. In place, an all-to-all's result has to wait in scratch if it
  /// would land on input that has not been sent yet.
  Buffer home_of(Range elements) {
    if (!output_.contains(elements)) return Buffer::kScratch;
    const bool is_blocked = in_place_ && is_all_to_all_ &&
                            any_use(location_of(elements, Buffer::kOutput), elements.count,
                                    [](const Use& use) { return !use.read; });
    return is_blocked ? Buffer::kScratch : Buffer::kOutput;
  }

  /// Where the elements can be read in one piece.
  Location read(Range elements) {
    unsigned common = ~0U;
    elements_.for_each(elements, [&](Range, Element& element) { common &= element.buffers; });
    const Buffer buffer = common != 0 ? first_of(common) : home_of(elements);
    collect(elements, buffer);
    return location_of(elements, buffer);
  }

  /// Where the elements' next value goes.
  Location write(Range elements, Buffer buffer) {
    elements_.for_each(elements, [&](Range, Element& element) { element = {bit_of(buffer)}; });
    return location_of(elements, buffer);
  }

  Location room_for_packing(std::int64_t count) {
    packed_ += count;
    return location_of({packing_start_ + packed_ - count, count}, Buffer::kScratch);
  }

  /// Where what a transfer covers can be read in one piece.
  Location read(const Transfer& transfer) {
    Location location = is_packed(transfer) ? room_for_packing(transfer.count) : Location{};
    for_each_part(transfer, [&](Range part, std::int64_t at) {
      if (is_packed(transfer)) return copy(read(part), location + at, part.count);
      location = read(part);
    });
    return location;
  }

  Location write(const Transfer& transfer) {
    if (is_packed(transfer)) return room_for_packing(transfer.count);
    Location location;
    for_each_part(transfer,
                  [&](Range part, std::int64_t) { location = write(part, home_of(part)); });
    return location;
  }

  template <class Visit>
  void for_each_element(const Transfer& transfer, Visit visit) {
    for_each_part(transfer, [&](Range part, std::int64_t) {
      elements_.for_each(part, [&](Range, Element& element) { visit(element); });
    });
  }

  /// A sum that goes into another was only a partial one.
  void feed_sum(const Element& element) {
    if (element.sum != kNone) result_.steps[element.summed_in].sums[element.sum].divides = false;
  }

  void assign_send(const Transfer& transfer, RankPlan::Step& step) {
    const Location from = read(transfer);
    step.sends.push_back({transfer.peer, from, transfer.count});
    uses_.for_each(addresses_of(from, transfer.count), [&](Range, Use& use) {
      use.read = true;
      use.sent_in = step_index();
    });
    if (transfer.action != Action::kReduce) return;
    for_each_element(transfer, [&](Element& element) {
      feed_sum(element);
      element.contributed_in = step_index();
    });
  }

  /// The finished sum of what this rank contributed cannot arrive before the contribution has
  /// left, so it may overwrite it whenever it comes.
  bool follows_contribution(const Transfer& transfer) {
    bool follows = transfer.action == Action::kCopy;
    for_each_element(transfer, [&](const Element& element) {
      follows &= element.contributed_in != kNone && element.contributed_in < step_index();
    });
    return follows;
  }

  /// Chooses where a receive lands, and notes its hazards.
  Location land(const Transfer& transfer, RankPlan::Step& step) {
    const bool is_safe = follows_contribution(transfer);
    const Location to = write(transfer);
    step.overwrites_sends |=
        any_use(to, transfer.count, [&](const Use& use) { return use.sent_in == step_index(); });
    step.holds_receives |= !is_safe && any_use(to, transfer.count, [](const Use& use) {
      return use.read || use.written;
    });
    mark(to, transfer.count, &Use::written);
    return to;
  }

  /// Begins the sum of which a receive is the first term.
  void begin_sum(const Transfer& transfer, RankPlan::Step& step) {
    const Location operand = read(transfer);
    step.holds_receives |=
        any_use(operand, transfer.count, [](const Use& use) { return use.written; });
    for_each_element(transfer, [&](const Element& element) { feed_sum(element); });
    step.sums.push_back({operand, land(transfer, step), transfer.count});
    mark(operand, transfer.count, &Use::read);
    for_each_element(transfer, [&](Element& element) {
      element.summed_in = step_index();
      element.sum = static_cast<int>(step.sums.size()) - 1;
    });
  }

  void assign_receive(const Transfer& transfer, RankPlan::Step& step) {
    if (transfer.action == Action::kCopy) {
      step.receives.push_back({transfer.peer, land(transfer, step), transfer.count});
      return;
    }
    int number = kNone;
    for_each_element(transfer, [&](const Element& element) {
      if (element.summed_in == step_index()) number = element.sum;
    });
    if (number == kNone) {
      number = static_cast<int>(step.sums.size());
      begin_sum(transfer, step);
    }
    RankPlan::Sum& sum = step.sums[number];
    sum.terms.push_back(static_cast<int>(step.receives.size()));
    if (transfer.peer < rank_) ++sum.operand_position;
    step.receives.push_back({transfer.peer, sum.to, transfer.count, number});
  }

  void assign_step(const Step& transfers) {
    RankPlan::Step& step = result_.steps.emplace_back();
    packed_ = 0;
    for (const Transfer& send : transfers.sends) assign_send(send, step);
    for (const Transfer& receive : transfers.receives) assign_receive(receive, step);
    for (RankPlan::Sum& sum : step.sums) {
      std::ranges::sort(sum.terms, {},
                        [&](int term) { return std::pair(step.receives[term].peer, term); });
    }
    step.copies = std::exchange(copies_, {});

    for (std::size_t index = 0; index < step.receives.size(); ++index) {
      if (!is_packed(transfers.receives[index])) continue;
      for_each_part(transfers.receives[index], [&](Range part, std::int64_t at) {
        copy(step.receives[index].to + at, write(part, home_of(part)), part.count);
      });
    }
  }

  [[nodiscard]] Range slice_of(int rank) const {
    return {plan_.slices().offset(rank), plan_.slices().count(rank)};
  }

  [[nodiscard]] Range relay_block(int distance, std::int64_t count) const {
    return {relay_start_ + distance * plan_.slices().count(0), count};
  }

  void load_relay() {
    for (int distance = 1; distance < plan_.spec().ranks; ++distance) {
      const Range slice = slice_of((rank_ + distance) % plan_.spec().ranks);
      copy(read(slice), write(relay_block(distance, slice.count), Buffer::kScratch), slice.count);
    }
  }

  /// Fills the blocks of the result that no message went to: the rank's own, and relayed ones.
  void finish_all_to_all() {
    const int ranks = plan_.spec().ranks;
    const Range own = slice_of(rank_);
    for (int distance = 0; distance < (uses_relay() ? ranks : 1); ++distance) {
      const int source = (rank_ - distance + ranks) % ranks;
      const Location from = read(distance == 0 ? own : relay_block(distance, own.count));
      copy(from, write({result_start_ + source * own.count, own.count}, Buffer::kOutput),
           own.count);
    }
  }

  const Plan& plan_;
  int rank_;
  bool in_place_;
  bool is_all_to_all_;
  Extents extents_;
  std::int64_t result_start_;
  std::int64_t relay_start_;
  std::int64_t packing_start_;
  Range output_;
  std::int64_t packed_ = 0;
  RunMap<Element> elements_;
  RunMap<Use> uses_;
  /// These copies must run before the next step.
  std::vector<RankPlan::Copy> copies_;
  RankPlan result_;
};

}  // namespace

RankPlan RankPlan::of(const Plan& plan, int rank, bool in_place) {
  return BufferAssigner(plan, rank, in_place).assign();
}

}  // namespace sennit::collective
