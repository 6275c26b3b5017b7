#include "training/schedules/listed.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include <fmt/core.h>

#include "core/strings.h"

namespace sennit::training {

ListedOrder::ListedOrder(std::vector<Slot> slots, Cycle cycle)
    : slots_(std::move(slots)), cycle_(cycle) {
  std::set<int> begun;
  std::map<int, Task*> last_to_add;
  for (Slot& slot : slots_) {
    if (slot.task.kind == PassKind::kForward) {
      slot.task.is_edge = begun.insert(slot.task.chunk).second;
    }
    Task& last = slot.beside ? *slot.beside : slot.task;
    if (last.kind == PassKind::kBackward || last.kind == PassKind::kWeightGradient) {
      last_to_add[last.chunk] = &last;
    }
  }
  for (const auto& [chunk, task] : last_to_add) task->is_edge = true;
}

std::int64_t ListedOrder::length() const {
  return std::ssize(slots_) + cycle_.more_repeats * cycle_.size;
}

Slot ListedOrder::at(std::int64_t index) const {
  const auto [begin, end] = repetition();
  if (index < begin) return slots_[index];
  if (index >= end) return slots_[index - (end - begin)];
  Slot slot = slots_[cycle_.begin + (index - begin) % cycle_.size];
  const auto later = static_cast<int>(1 + (index - begin) / cycle_.size);
  slot.task.micro_batch += later;
  if (slot.beside) slot.beside->micro_batch += later;
  return slot;
}

std::vector<StageOrder::Count> ListedOrder::tally() const {
  std::vector<Count> counts;
  std::unordered_map<std::uint64_t, std::size_t> places;
  for (std::int64_t index = 0; index < std::ssize(slots_); ++index) {
    const auto [place, is_new] = places.try_emplace(slots_[index].form(), counts.size());
    if (is_new) counts.push_back({slots_[index]});
    const bool repeats = index >= cycle_.begin && index < cycle_.begin + cycle_.size;
    counts[place->second].times += 1 + (repeats ? cycle_.more_repeats : 0);
  }
  return counts;
}

std::pair<std::int64_t, std::int64_t> ListedOrder::repetition() const {
  const std::int64_t begin = cycle_.begin + cycle_.size;
  return {begin, begin + cycle_.more_repeats * cycle_.size};
}

void OrderWriter::add(PassKind kind, int chunk) {
  const Task task = next(kind, chunk);
  if (task.micro_batch < micro_batches_) slots_.push_back({task});
}

void OrderWriter::add_pair(int forward_chunk, int backward_chunk) {
  slots_.push_back(
      {next(PassKind::kForward, forward_chunk), next(PassKind::kBackward, backward_chunk)});
}

void OrderWriter::drain(int chunk) {
  const Progress& progress = chunks_[chunk];
  while (progress.weight < progress.input) add(PassKind::kWeightGradient, chunk);
}

void OrderWriter::repeat(int times, const std::function<void()>& cycle) {
  const auto has_enough = [&](const auto& chunk) {
    return chunk.second.forward + times <= micro_batches_;
  };
  // The first and the last repeat are written out, since they may hold edges.
  if (times > 3 && std::ranges::all_of(chunks_, has_enough)) {
    cycle();
    const auto begin = std::ssize(slots_);
    cycle();
    const int more = times - 3;
    cycle_ = {begin, std::ssize(slots_) - begin, more};
    for (auto& [chunk, done] : chunks_) {
      done = {done.forward + more, done.input + more, done.weight + more};
    }
    times = 1;
  }
  for (; times > 0; --times) cycle();
}

std::shared_ptr<const StageOrder> OrderWriter::finish() {
  return std::make_shared<ListedOrder>(std::move(slots_), cycle_);
}

Task OrderWriter::next(PassKind kind, int chunk) {
  Progress& progress = chunks_[chunk];
  if (kind == PassKind::kForward) return {kind, chunk, progress.forward++};
  if (kind == PassKind::kWeightGradient) {
    waiting_.erase(std::ranges::find(waiting_, chunk));
    return {kind, chunk, progress.weight++};
  }
  if (kind == PassKind::kInputGradient) {
    waiting_.push_back(chunk);
  } else {
    ++progress.weight;
  }
  return {kind, chunk, progress.input++};
}

ListedSchedule::ListedSchedule(int micro_batches, std::vector<int> stages,
                               std::vector<std::shared_ptr<const StageOrder>> orders)
    : shape_{static_cast<int>(orders.size()), static_cast<int>(stages.size() / orders.size()),
             micro_batches},
      stages_(std::move(stages)),
      orders_(std::move(orders)) {}

std::string ListedSchedule::objection(const PipelineShape& shape) const {
  if (shape.stages != shape_.stages) {
    return fmt::format("has a row for each of {}, and the job has pp = {}; write pp = {}",
                       format_count(shape_.stages, "pipeline rank"), shape.stages, shape_.stages);
  }
  if (shape.micro_batches == shape_.micro_batches) return {};
  return fmt::format("orders {}, and the job has {}; make global_batch {} times micro_batch x dp",
                     format_count(shape_.micro_batches, "micro-batch"), shape.micro_batches,
                     shape_.micro_batches);
}

}  // namespace sennit::training
