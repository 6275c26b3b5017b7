#include "sim/flow/driver.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "collective/names.h"
#include "sim/analysis/unloaded.h"
#include "sim/exec/stall_deadline.h"

namespace sennit::sim::flow {
namespace {

/// How many events or members a fetch from memory takes.
constexpr std::size_t kLead = 3;

}  // namespace

int Driver::add_job(int job, const RunOptions* options) {
  const Job& described = simulation_.jobs[job];
  first_ranks_.resize(simulation_.jobs.size());
  first_ranks_[job] = static_cast<RankId>(ranks_.size());
  int busy = 0;
  for (workload::Rank rank = 0; rank < described.placement.size(); ++rank) {
    RankState& state = ranks_.emplace_back();
    state.job = job;
    state.gpu = described.placement.gpu_of(rank);
    std::unique_ptr<workload::Program> program = described.workload->program(rank);
    if (!program) continue;
    RankRunner::Manner manner;
    if (options != nullptr) manner = manner_for(simulation_, *options, job, rank);
    manner.expands_collectives = false;
    state.runner.emplace(rank, std::move(program), manner);
    events_.push(Instant(described.start), {Event::Kind::kStart, first_ranks_[job] + rank});
    ++busy;
  }
  busy_ranks_ += busy;
  return busy;
}

Status Driver::run(Instant limit, const std::function<void(Instant, double)>& tell) {
  const StallDeadline patience(simulation_);
  std::vector<Event> batch;
  std::vector<Drained> drained;
  while (stats_.ranks_done < busy_ranks_) {
    const Instant of_carrier = carrier_.next_event(now_);
    const Instant next = std::min(of_carrier, events_.next());
    const bool is_silent = events_.next() == kNever && !carrier_.is_moving();
    if (next == kNever ||
        (is_silent && std::min(next, limit) > patience.deadline(stats_.last_progress))) {
      return Status::kStalled;
    }
    if (next > limit) return Status::kTimeLimit;
    now_ = next;
    if (!is_silent) stats_.last_progress = now_;
    tell(now_, delivered_bytes_);
    if (of_carrier == now_) {
      drained.clear();
      carrier_.advance(now_, drained);
      for (const Drained& load : drained) land(load);
    }
    while (events_.next() == now_) {
      events_.pop(batch);
      for (std::span<Event> left = batch; !left.empty(); left = left.subspan(1)) {
        fetch_ahead(left);
        handle(left.front());
      }
    }
  }
  return Status::kComplete;
}

template <class Visit>
void Driver::visit_ranks(const Event& event, Visit visit) const {
  constexpr std::size_t kFewMembers = 16;
  if (event.kind == Event::Kind::kAcknowledge) {
    const Passage& passage = passages_[event.subject];
    if (passage.wave == nullptr) visit(ranks_[passage.sender.rank]);
  } else if (event.kind != Event::Kind::kGoOn) {
    visit(ranks_[event.subject]);
  } else if (const Meeting& meeting = meetings_[event.subject];
             meeting.members.size() <= kFewMembers) {
    for (const Member& member : meeting.members) visit(ranks_[member.rank]);
  }
}

/// A large job's ranks do not fit in the cache, and each is behind a chain of pointers. So the
/// chain is followed a link at a time, some events before it is needed.
void Driver::fetch_ahead(std::span<const Event> coming) const {
  if (coming.size() <= 3 * kLead) return;
  const Event& farthest = coming[3 * kLead];
  if (farthest.kind == Event::Kind::kAcknowledge) prefetch(&passages_[farthest.subject]);
  if (farthest.kind == Event::Kind::kGoOn) prefetch(&meetings_[farthest.subject]);
  visit_ranks(coming[2 * kLead], [](const RankState& rank) { prefetch(&rank); });
  visit_ranks(coming[kLead], [](const RankState& rank) { rank.runner->fetch(); });
}

void Driver::handle(Event& event) {
  switch (event.kind) {
    case Event::Kind::kAcknowledge:
      return acknowledge(event.subject);
    case Event::Kind::kGoOn:
      return go_on(event.subject);
    case Event::Kind::kDeliver:
      if (ranks_[event.subject].is_done) return;
      ranks_[event.subject].runner->deliver(now_, event.from, event.detail,
                                            std::move(event.critical_path));
      break;
    case Event::Kind::kFinish:
      ranks_[event.subject].runner->finish(now_, {event.detail});
      break;
    case Event::Kind::kStart:
      break;
  }
  serve(event.subject);
}

void Driver::serve(RankId id) {
  RankState& rank = ranks_[id];
  RankRunner& runner = *rank.runner;
  while (std::optional<RankRunner::Request> request = runner.poll(now_)) {
    const auto finish_at = [&](Instant at) {
      events_.push(at, {Event::Kind::kFinish, id, static_cast<std::uint32_t>(request->ticket.id)});
    };
    const auto& action = request->action;
    if (const auto* message = std::get_if<workload::Send>(&action)) {
      send(id, *message, *request);
    } else if (const auto* compute = std::get_if<workload::Compute>(&action)) {
      finish_at(now_ + compute->duration);
    } else if (const auto* meet = std::get_if<workload::Meet>(&action)) {
      if (const auto meeting = join(id, {rank.job, meet->tag, meet->group}, *request)) {
        events_.push(now_ + meet->duration, {Event::Kind::kGoOn, *meeting});
      }
    } else if (const auto* collective = std::get_if<workload::Collective>(&action)) {
      if (const auto meeting = join(id, {rank.job, collective->tag, collective->group}, *request)) {
        meetings_[*meeting].waves = flow_cache_.waves_of(rank.job, *collective);
        events_.push(now_, {Event::Kind::kGoOn, *meeting});
      }
    } else if (const auto* signal = std::get_if<workload::Signal>(&action)) {
      deliver(now_ + simulation_.trigger_delay, rank, signal->to, signal->tag,
              std::move(request->critical_path));
    } else {
      const Instant start(simulation_.jobs[rank.job].start);
      finish_at(std::max(now_, start + std::get<workload::Timer>(action).after_start));
    }
  }
  if (runner.done() && !std::exchange(rank.is_done, true))
    stats_.record_done(now_, rank.job, runner);
}

void Driver::send(RankId id, const workload::Send& send, RankRunner::Request& request) {
  const RankState& rank = ranks_[id];
  const LoadId load = passages_.take();
  Passage& passage = passages_[load];
  passage = {.job = rank.job,
             .start = now_,
             .flow = {rank.gpu, simulation_.jobs[rank.job].placement.gpu_of(send.to), send.size},
             .sender = {id, static_cast<std::uint32_t>(request.ticket.id)},
             .send = send,
             .critical_path = std::move(request.critical_path)};
  ++stats_.jobs[rank.job].started_flows;
  carrier_.start(now_, load, {{&passage.flow, 1}, rank.job});
}

std::optional<std::uint32_t> Driver::join(RankId id, const Invitation& invitation,
                                          RankRunner::Request& request) {
  const auto [gathering, is_first] = gatherings_.try_emplace(invitation);
  if (is_first) gathering->second = meetings_.take();
  const std::uint32_t number = gathering->second;
  Meeting& meeting = meetings_[number];
  if (is_first) {
    const auto* collective = std::get_if<workload::Collective>(&request.action);
    meeting.spec = collective != nullptr ? std::optional(collective->spec) : std::nullopt;
  }
  meeting.members.push_back({id, static_cast<std::uint32_t>(request.ticket.id)});
  if (std::ssize(meeting.members) < invitation.group.size) return std::nullopt;
  gatherings_.erase(gathering);
  meeting.critical_path = std::move(request.critical_path);
  return number;
}

void Driver::go_on(std::uint32_t meeting) {
  if (std::span<const PlacedWave>& waves = meetings_[meeting].waves; !waves.empty()) {
    const PlacedWave& wave = waves.front();
    waves = waves.subspan(1);
    const int job = ranks_[meetings_[meeting].members.front().rank].job;
    const LoadId load = passages_.take();
    passages_[load] = {.job = job,
                       .start = now_,
                       .flow = wave.flows.front(),
                       .wave = &wave,
                       .meeting = meeting,
                       .critical_path = meetings_[meeting].critical_path};
    stats_.jobs[job].started_flows += wave.volume.flows;
    return carrier_.start(now_, load, {wave.flows, job, wave.number, wave.bursts});
  }
  // Serving a member may start other meetings, which moves this one.
  const CriticalPath critical_path = std::move(meetings_[meeting].critical_path);
  std::vector<Member> members = std::move(meetings_[meeting].members);
  for (std::span<const Member> left = members; !left.empty(); left = left.subspan(1)) {
    if (left.size() > 2 * kLead) {
      prefetch(&ranks_[left[2 * kLead].rank]);
      ranks_[left[kLead].rank].runner->fetch();
    }
    const auto [rank, ticket] = left.front();
    ranks_[rank].runner->finish(now_, {ticket}, critical_path);
    serve(rank);
  }
  members.clear();
  meetings_[meeting].members = std::move(members);
  meetings_.give_back(meeting);
}

void Driver::land(const Drained& drained) {
  Passage& passage = passages_[drained.load];
  if (passage.critical_path && drained.bottleneck)
    passage.critical_path->span.bottleneck = drained.bottleneck;
  const Instant left = std::max(now_, drained.not_before);
  const Event acknowledgement{Event::Kind::kAcknowledge, drained.load};
  if (const PlacedWave* wave = passage.wave) {
    const Instant arrival = std::max(left + wave->flight, passage.start + wave->chain);
    const Instant acknowledged = arrival + wave->acknowledgement;
    const bool is_last = meetings_[passage.meeting].waves.empty();
    events_.push(acknowledged, acknowledgement);
    return events_.push(is_last ? acknowledged : arrival, {Event::Kind::kGoOn, passage.meeting});
  }
  const auto [from, to, size] = passage.flow;
  const Unloaded alone = unloaded(simulation_, from, to, size);
  const Instant arrival = std::max(left, passage.start + alone.streaming) + alone.flight;
  if (passage.send.tag != workload::kNoTag) {
    deliver(arrival, ranks_[passage.sender.rank], passage.send.to, passage.send.tag,
            std::move(passage.critical_path));
  }
  events_.push(arrival + alone.acknowledgement, acknowledgement);
}

void Driver::acknowledge(LoadId id) {
  Passage& passage = passages_[id];
  const int job = std::exchange(passage.job, -1);
  passage.critical_path.reset();
  passages_.give_back(id);
  const auto record_of = [&](const Flow& flow) {
    return FlowRecord{job, passage.start, flow.from, flow.to, flow.size, now_};
  };
  if (const PlacedWave* wave = passage.wave) {
    count(wave->volume);
    stats_.record_alike(record_of(passage.flow), wave->volume.flows, wave->volume.bytes);
    if (!stats_.keep_flows) return;
    for (const Flow& flow : wave->flows) stats_.flows.push_back(record_of(flow));
    return;
  }
  Volume volume;
  volume.add(simulation_, passage.flow);
  count(volume);
  stats_.record(record_of(passage.flow));
  const auto [rank, ticket] = passage.sender;
  ranks_[rank].runner->finish(now_, {ticket});
  serve(rank);
}

void Driver::count(const Volume& volume) {
  delivered_bytes_ += static_cast<double>(volume.bytes);
  stats_.counters.data_packets += volume.packets;
  stats_.counters.inter_site_bytes += volume.between_sites;
}

void Driver::deliver(Instant at, const RankState& sender, workload::Rank to, workload::Tag tag,
                     CriticalPath critical_path) {
  const RankId receiver = first_ranks_[sender.job] + to;
  if (!ranks_[receiver].runner) return;
  events_.push(
      at, {Event::Kind::kDeliver, receiver, tag, sender.runner->rank(), std::move(critical_path)});
}

void Driver::report_unfinished(const std::function<void(StallCause)>& report) {
  for (LoadId id = 0; id < passages_.size(); ++id) {
    const Passage& passage = passages_[id];
    if (passage.job < 0) continue;
    const Flow flow = carrier_.stuck_flow(id).value_or(passage.flow);
    stats_.record({passage.job, passage.start, flow.from, flow.to, flow.size});
    report({carrier_.has_failed(id) ? StallCause::Kind::kFailedFlow : StallCause::Kind::kFlow,
            passage.job, flow.from, flow.to, flow.size, passage.start});
  }
  // In the order of their numbers, since the map has none that lasts.
  std::map<std::uint32_t, const Invitation*> open;
  for (const auto& [invitation, meeting] : gatherings_) open[meeting] = &invitation;
  for (const auto& [number, invitation] : open) {
    const Meeting& meeting = meetings_[number];
    std::set<RankId> present;
    for (const Member& member : meeting.members) present.insert(member.rank);
    int absent = 0;
    const RankId first = first_ranks_[invitation->job];
    while (present.contains(first + invitation->group.rank_of(absent))) ++absent;
    report({.kind = StallCause::Kind::kReceive,
            .job = invitation->job,
            .gpu = ranks_[*present.begin()].gpu,
            .peer = ranks_[first + invitation->group.rank_of(absent)].gpu,
            .reason = meeting.spec
                          ? fmt::format("the start of the {} {}", name(meeting.spec->algorithm),
                                        name(meeting.spec->operation))
                          : "word that it is ready"});
  }
  for (const RankState& rank : ranks_) {
    if (!rank.runner) continue;
    stats_.record_if_unfinished(rank.job, *rank.runner);
    report_waits(simulation_, rank.job, *rank.runner, report);
  }
}

}  // namespace sennit::sim::flow
