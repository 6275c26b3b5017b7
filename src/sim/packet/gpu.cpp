#include "sim/packet/gpu.h"

#include <algorithm>

#include "sim/packet/message_header.h"

namespace sennit::sim::packet {

void Gpu::add_rank(const Environment& env, int job, RankRunner runner) {
  ranks_.push_back({job, std::move(runner)});
  timers_.push({Instant(env.simulation.jobs[job].start),
                {.kind = GpuEvent::Kind::kJobStart, .job = job, .serial = serial_++}});
}

void Gpu::handle_timeout(Instant now, Context& context) {
  while (next_timeout() <= now) {
    const GpuEvent event = timers_.top().event;
    timers_.pop();
    handle_event(now, event, context);
  }
}

void Gpu::handle_event(Instant now, const GpuEvent& event, Context& context) {
  const ScaleUp& scale_up = context.env.simulation.scale_up;
  GpuEvent next = event;
  switch (event.kind) {
    case GpuEvent::Kind::kTimeUp:
      find_rank(event.job)->runner.finish(now, event.ticket);
      [[fallthrough]];
    case GpuEvent::Kind::kJobStart:
      return serve(now, *find_rank(event.job), context);
    case GpuEvent::Kind::kSignal:
      return deliver(now, event.job, event.source, event.tag, context);
    case GpuEvent::Kind::kCopyBegins:
      copying_in_until_ =
          std::max(now, copying_in_until_) + serialization_time(event.size, scale_up.rate);
      next.kind = GpuEvent::Kind::kCopyEnds;
      return set_timer(copying_in_until_, next, context.stats);
    case GpuEvent::Kind::kCopyEnds:
      next.kind = GpuEvent::Kind::kCopyAcknowledged;
      send_event(now + scale_up.delay, event.source, next, context);
      return deliver(now, event.job, event.source, event.tag, context);
    case GpuEvent::Kind::kCopyAcknowledged:
      return finish_write(now, static_cast<std::uint32_t>(event.ticket.id), context);
  }
}

void Gpu::handle_completion(Instant now, const transport::Completion& completion,
                            Context& context) {
  using Kind = transport::Completion::Kind;
  const NodeId peer = completion.key.peer;
  if (completion.kind == Kind::kAcknowledged) {
    return finish_write(now, static_cast<std::uint32_t>(completion.write_id), context);
  }
  if (completion.kind == Kind::kFailed) {
    context.stats.last_failure = std::max(context.stats.last_failure, now);
    return failed_peers_.push_back(peer);
  }
  const MessageHeader header = MessageHeader::at(completion.immediate.address);
  if (header.pieces > 1) {
    const auto arrived = pieces_arrived_.try_emplace({peer, completion.immediate.address}).first;
    if (++arrived->second < header.pieces) return;
    pieces_arrived_.erase(arrived);
  }
  deliver(now, header.job, peer, completion.immediate.value, context);
}

void Gpu::report_unfinished(const Environment& env, RunStats& stats,
                            const StallCauseSink& report) const {
  for (std::uint32_t number = 0; number < messages_.size(); ++number) {
    const Message& message = messages_[number];
    if (message.open_writes == 0) continue;
    stats.record({message.job, message.start, id_, message.to, message.size});
    const bool failed = std::ranges::find(failed_peers_, message.to) != failed_peers_.end();
    report({failed ? StallCause::Kind::kFailedFlow : StallCause::Kind::kFlow, message.job, id_,
            message.to, message.size, message.start});
  }
  for (const JobRank& rank : ranks_) {
    stats.record_if_unfinished(rank.job, rank.runner);
    report_waits(env.simulation, rank.job, rank.runner, report);
  }
}

Gpu::JobRank* Gpu::find_rank(int job) {
  const auto found = std::ranges::lower_bound(ranks_, job, {}, &JobRank::job);
  return found != ranks_.end() && found->job == job ? &*found : nullptr;
}

void Gpu::serve(Instant now, JobRank& rank, Context& context) {
  const Simulation& simulation = context.env.simulation;
  const Job& job = simulation.jobs[rank.job];
  RunStats& stats = context.stats;
  stats.last_progress = std::max(stats.last_progress, now);
  while (const std::optional<RankRunner::Request> request = rank.runner.poll(now)) {
    const GpuEvent time_up{
        .kind = GpuEvent::Kind::kTimeUp, .job = rank.job, .ticket = request->ticket};
    const auto post_critical_path = [&](workload::Rank to, workload::Tag tag) {
      if (!request->critical_path || tag == workload::kNoTag) return;
      context.critical_paths.post({rank.job, rank.runner.rank(), to, tag}, request->critical_path);
    };
    if (const auto* send = std::get_if<workload::Send>(&request->action)) {
      post_critical_path(send->to, send->tag);
      start_message(now, rank.job, request->ticket, *send, context);
    } else if (const auto* signal = std::get_if<workload::Signal>(&request->action)) {
      post_critical_path(signal->to, signal->tag);
      send_event(now + simulation.trigger_delay, job.placement.gpu_of(signal->to),
                 {.kind = GpuEvent::Kind::kSignal, .job = rank.job, .tag = signal->tag}, context);
    } else if (const auto* compute = std::get_if<workload::Compute>(&request->action)) {
      set_timer(now + compute->duration, time_up, stats);
    } else {
      set_timer(std::max(now, Instant(job.start) +
                                  std::get<workload::Timer>(request->action).after_start),
                time_up, stats);
    }
  }
  if (!rank.runner.done() || std::exchange(rank.done, true)) return;
  stats.record_done(now, rank.job, rank.runner);
}

void Gpu::start_message(Instant now, int job, RankRunner::Ticket ticket, const workload::Send& send,
                        Context& context) {
  const Simulation& simulation = context.env.simulation;
  const std::uint32_t number = messages_.take();
  Message& message = messages_[number];
  message = {ticket, now, send.size, simulation.jobs[job].placement.gpu_of(send.to), job, 1};
  ++context.stats.jobs[job].started_flows;

  const ScaleUp& scale_up = simulation.scale_up;
  if (!scale_up.joins(id_, message.to)) {
    message.open_writes = post_writes(now, number, send.tag, simulation);
    return;
  }
  const Instant begins = std::max(now, copying_out_until_);
  copying_out_until_ = begins + serialization_time(send.size, scale_up.rate);
  send_event(begins + scale_up.delay, message.to,
             {.kind = GpuEvent::Kind::kCopyBegins,
              .job = job,
              .tag = send.tag,
              .size = send.size,
              .ticket = {number}},
             context);
}

/// Splits a message evenly over the queue pairs, in whole packets, and returns how many writes it
/// took.
int Gpu::post_writes(Instant now, std::uint32_t number, workload::Tag tag,
                     const Simulation& simulation) {
  const Message& message = messages_[number];
  const Bytes payload = simulation.sizes().payload;
  const std::int64_t packets = simulation.sizes().packets_for(message.size);
  const auto pieces = static_cast<int>(
      std::min<std::int64_t>(simulation.queue_pairs_between(id_, message.to), packets));
  const MessageHeader header{message.job, pieces, pieces > 1 ? split_messages_++ : 0};
  const collective::Slices slices(packets, pieces);

  const auto traffic_class = static_cast<std::uint8_t>(simulation.jobs[message.job].traffic_class);
  int writes = 0;
  for (int piece = 0; piece < pieces; ++piece) {
    const auto queue_pair =
        static_cast<std::uint8_t>(queue_pair_for(id_, message.to, piece, simulation));
    Bytes left =
        std::min(slices.offset(piece + 1) * payload, message.size) - slices.offset(piece) * payload;
    do {
      const Bytes size = std::min(left, transport::kLargestWrite / payload * payload);
      left -= size;
      nic_.post(now, {message.to, traffic_class, queue_pair},
                {.id = number,
                 .address = header.address(),
                 .size = static_cast<std::uint32_t>(size),
                 .immediate = tag,
                 .has_immediate = left == 0 && tag != workload::kNoTag});
      ++writes;
    } while (left > 0);
  }
  return writes;
}

void Gpu::finish_write(Instant now, std::uint32_t number, Context& context) {
  Message& message = messages_[number];
  if (--message.open_writes > 0) return;
  context.stats.record({message.job, message.start, id_, message.to, message.size, now});
  messages_.give_back(number);
  JobRank& rank = *find_rank(message.job);
  rank.runner.finish(now, message.ticket);
  serve(now, rank, context);
}

void Gpu::deliver(Instant now, int job, NodeId from, workload::Tag tag, Context& context) {
  JobRank* rank = find_rank(job);
  if (rank == nullptr || rank->done || tag == workload::kNoTag) return;
  RankRunner& runner = rank->runner;
  const workload::Rank sender = *context.env.simulation.jobs[job].placement.rank_of(from);
  runner.deliver(now, sender, tag,
                 runner.manner().keeps_critical_path
                     ? context.critical_paths.collect({job, sender, runner.rank(), tag})
                     : nullptr);
  serve(now, *rank, context);
}

void Gpu::set_timer(Instant at, GpuEvent event, RunStats& stats) {
  event.serial = serial_++;
  timers_.push({at, event});
  stats.last_progress = std::max(stats.last_progress, at);
}

void Gpu::send_event(Instant at, NodeId to, GpuEvent event, Context& context) {
  event.source = id_;
  event.serial = serial_++;
  Arrival& arrival = context.outbox.post(context.env.region_of(to), at);
  arrival.node = to;
  arrival.port = Arrival::kGpuEventPort;
  arrival.event = event;
  context.stats.last_progress = std::max(context.stats.last_progress, at);
}

}  // namespace sennit::sim::packet
