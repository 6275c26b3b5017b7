#include "sim/flow/max_min_model.h"

#include <algorithm>
#include <cmath>

namespace sennit::sim::flow {
namespace {

/// Capacity that a flow frees on a crowded link is shared out within this fraction of its duration.
constexpr double kReleaseLag = 1e-3;

}  // namespace

MaxMinModel::MaxMinModel(const Simulation& simulation, Throughput* throughput)
    : simulation_(simulation),
      throughput_(throughput),
      links_(simulation),
      link_faults_(simulation, links_),
      paths_(simulation, links_, link_faults_),
      recovery_(simulation, links_, link_faults_) {}

void MaxMinModel::start(Instant now, LoadId id, const Load& load) {
  if (link_faults_.next_change() <= now) follow_faults(now);
  if (id >= loads_.size()) loads_.resize(id + 1);
  ActiveLoad& active = loads_[id];
  active = {.load = load,
            .message = load.flows.front(),
            .version = active.version,
            .slowest_rate = kUnlimited,
            .started = now};
  if (load.wave < 0) {
    active.size = paths_.busiest_connection(load.flows);
  } else {
    wave_sizes_.resize(std::max<std::size_t>(wave_sizes_.size(), load.wave + 1));
    double& size = wave_sizes_[load.wave];
    if (size == 0) size = paths_.busiest_connection(load.flows);
    active.size = size;
  }
  active.left = active.size;
  ++under_way_;
  launch(now, id);
}

Instant MaxMinModel::next_event(Instant now) {
  now_ = now;
  solved_.clear();
  links_.solve(solved_);
  for (const FlowId flow : solved_) {
    const LoadId id = load_of_flow_[flow];
    ActiveLoad& active = loads_[id];
    const double rate = achieved_rate(active);
    if (rate < active.slowest_rate) {
      active.slowest_rate = rate;
      active.bottleneck = links_.share().bottleneck(flow);
    }
    if (std::abs(rate - active.rate) <= rate * 1e-9) continue;
    if (throughput_ != nullptr) sample(now, active);
    active.left -= active.rate * to_seconds(now - std::exchange(active.updated, now));
    active.rate = rate;
    const double picoseconds = std::ceil(std::max(active.left, 0.0) / rate * 1e12);
    const bool ends = picoseconds < static_cast<double>(kEndOfTime.time_since_epoch().count());
    set_alarm(ends ? now + Duration(static_cast<std::int64_t>(picoseconds)) : kEndOfTime + 1s, id);
  }
  while (!alarms_.empty() && !is_current(alarms_.front())) {
    std::ranges::pop_heap(alarms_, std::greater<>());
    alarms_.pop_back();
  }
  if (under_way_ == 0) return kNever;
  return std::min(
      {alarms_.empty() ? kNever : alarms_.front().at, release_at_, link_faults_.next_change()});
}

void MaxMinModel::advance(Instant now, std::vector<Drained>& drained) {
  if (link_faults_.next_change() <= now) follow_faults(now);
  while (!alarms_.empty() && alarms_.front().at <= now) {
    std::ranges::pop_heap(alarms_, std::greater<>());
    const Alarm alarm = alarms_.back();
    alarms_.pop_back();
    if (!is_current(alarm)) continue;
    if (ActiveLoad& active = loads_[alarm.load]; active.state == State::kFlowing) {
      finish(now, alarm.load, drained);
    } else if (active.path->transport->rto(++active.retries)) {
      launch(now, alarm.load);
    } else {
      active.state = State::kFailed;
      last_failure_ = now;
      --under_way_;
    }
  }
  if (release_at_ <= now) {
    links_.share().release();
    release_at_ = kNever;
  }
}

std::optional<Flow> MaxMinModel::stuck_flow(LoadId id) {
  const ActiveLoad& active = loads_[id];
  if (active.load.wave < 0 || !active.path || !active.path->is_cut) return std::nullopt;
  for (const Flow& flow : active.load.flows) {
    if (paths_.find(now_, {{&flow, 1}, active.load.job})->is_cut) return flow;
  }
  return std::nullopt;
}

void MaxMinModel::report(RunStats& stats, Result& result) {
  const Instant end(result.time);
  for (ActiveLoad& active : loads_) {
    if (active.state == State::kFlowing) withdraw(std::max(end, active.updated), active);
  }
  recovery_.report(stats);
  if (result.status == Status::kStalled) {
    result.time = std::max({end, stats.last_loss, last_failure_}).time_since_epoch();
  }
  result.hottest_links = links_.hottest(result.time);
}

std::shared_ptr<Path> MaxMinModel::path_of(Instant now, const ActiveLoad& active) {
  Load load = active.load;
  if (load.wave < 0) load.flows = {&active.message, 1};
  return paths_.find(now, load);
}

/// The max-min rate, times the mean of the controller's saw-tooth if the queue would pass Kmax.
double MaxMinModel::achieved_rate(const ActiveLoad& active) {
  const FairShare& share = links_.share();
  const double rate = share.rate(active.flow_id);
  const LinkId bottleneck = share.bottleneck(active.flow_id);
  const double congested_share = active.path->transport->fluid().congested_share();
  if (congested_share == 1 || bottleneck == kNoLink || rate == 0) return rate;
  const BundleId bundle = links_.bundle_of(bottleneck);
  const bool is_paced_by_sender = active.load.wave < 0 && share.is_full(active.path->uses[0].link);
  if (links_.is_senders(bundle) || is_paced_by_sender) return rate;

  const double burst_seconds = active.size / active.load.bursts / rate;
  const double queue = links_[bundle].rate * burst_seconds * (1 - rate / active.path->line_rate);
  const int traffic_class = simulation_.jobs[active.load.job].traffic_class;
  const fabric::SwitchConfig& switches = simulation_.switches;
  Bytes marked_from = switches.classes[traffic_class].marking.max;
  if (const auto port = links_[bundle].port; port && simulation_.topology->is_border(port->node)) {
    const auto long_haul = switches.long_haul.find(simulation_.topology->link(*port)->kind);
    if (long_haul != switches.long_haul.end()) marked_from = long_haul->second.marking.max;
  }
  return queue > static_cast<double>(marked_from) ? rate * congested_share : rate;
}

void MaxMinModel::launch(Instant now, LoadId id) {
  ActiveLoad& active = loads_[id];
  active.path = path_of(now, active);
  active.updated = now;
  active.rate = 0;
  const Path& path = *active.path;
  if (path.is_cut) return wait_for_retry(now, id);
  if (!path.exposed.empty()) {
    recovery_.note_reuse(now, path);
    if (links_.sprays()) {
      active.not_before =
          std::max(active.not_before, recovery_.meet_outages(now, path, active.left));
    }
  }
  active.state = State::kFlowing;
  ++flowing_;
  active.retries = 0;
  active.left_when_joined = active.left;
  active.flow_id = links_.add(path.uses, path.limit);
  ++active.version;
  load_of_flow_.resize(std::max<std::size_t>(load_of_flow_.size(), active.flow_id + 1));
  load_of_flow_[active.flow_id] = id;
}

void MaxMinModel::wait_for_retry(Instant now, LoadId id) {
  ActiveLoad& active = loads_[id];
  active.state = State::kCut;
  const Duration timeout = *active.path->transport->rto(active.retries);
  const fabric::Topology& topology = *simulation_.topology;
  const bool is_long = active.path->transport != simulation_.transport.get();
  const Duration round_trip =
      is_long ? active.path->round_trip : 2 * topology.longest_route_in_site().delay;
  const Duration blind = active.path->transport->fluid().blind_time(round_trip, timeout);
  const auto sent = static_cast<double>(bytes_in(blind, topology.kind_of({0, 0}).rate));
  recovery_.lose(now, *active.path, std::min(active.left, sent));
  for (const BundleId bundle : active.path->exposed) {
    if (links_[bundle].rate > 0) continue;
    active.slowest_rate = 0;
    active.bottleneck = links_.link_of(bundle, 0);
  }
  set_alarm(now + timeout, id);
}

void MaxMinModel::sample(Instant now, const ActiveLoad& active) {
  const auto payload_of = [&](std::span<const Flow> flows) {
    double bytes = 0;
    for (const auto [from, to, size] : flows) {
      if (!simulation_.scale_up.joins(from, to)) bytes += static_cast<double>(size);
    }
    return bytes;
  };
  const Load& load = active.load;
  if (load.wave >= 0) {
    wave_payloads_.resize(wave_sizes_.size());
    if (!wave_payloads_[load.wave]) wave_payloads_[load.wave] = payload_of(load.flows);
  }
  const double payload =
      load.wave >= 0 ? *wave_payloads_[load.wave] : payload_of({&active.message, 1});
  const double moved = std::min(active.rate * to_seconds(now - active.updated), active.left);
  throughput_->add(simulation_.jobs[load.job].traffic_class, active.updated, now,
                   payload * moved / active.size);
}

void MaxMinModel::withdraw(Instant now, ActiveLoad& active) {
  if (throughput_ != nullptr) sample(now, active);
  active.left = std::max(active.left - active.rate * to_seconds(now - active.updated), 0.0);
  const double moved = active.left_when_joined - active.left;
  for (const auto [link, weight] : active.path->uses) {
    links_[links_.bundle_of(link)].carried += weight * moved;
  }
  links_.remove(active.flow_id);
  --flowing_;
  if (links_.share().withholds()) {
    release_at_ = std::min(release_at_, now + scale(now - active.started, kReleaseLag));
  }
}

void MaxMinModel::finish(Instant now, LoadId id, std::vector<Drained>& drained) {
  ActiveLoad& active = loads_[id];
  withdraw(now, active);
  Instant not_before = active.not_before;
  if (!active.path->exposed.empty()) {
    not_before = std::max(
        not_before, now + recovery_.settle_losses(active.started, now, *active.path, active.size));
  }
  const bool was_held = active.bottleneck != kNoLink;
  drained.push_back(
      {id, was_held ? links_[links_.bundle_of(active.bottleneck)].port : std::nullopt, not_before});
  active.state = State::kAbsent;
  active.path.reset();
  ++active.version;
  --under_way_;
}

void MaxMinModel::follow_faults(Instant now) {
  std::vector<BundleId> changed = link_faults_.update(now);
  std::ranges::sort(changed);
  const auto has_changed = [&](BundleId bundle) {
    return std::ranges::binary_search(changed, bundle);
  };
  for (LoadId id = 0; id < loads_.size(); ++id) {
    ActiveLoad& active = loads_[id];
    const bool is_live = active.state == State::kFlowing || active.state == State::kCut;
    if (!is_live || std::ranges::none_of(active.path->exposed, has_changed)) continue;
    if (active.state == State::kFlowing) {
      withdraw(now, active);
      launch(now, id);
      continue;
    }
    // A sender that still has packets going out, or probes, finds the repair before its timeout.
    const double port_rate = simulation_.topology->kind_of({0, 0}).rate.bytes_per_second();
    const bool has_unsent_data = to_seconds(now - active.updated) < active.left / port_rate;
    if (active.path->transport->fluid().notices_repair(has_unsent_data) &&
        !path_of(now, active)->is_cut) {
      launch(now, id);
    }
  }
}

void MaxMinModel::set_alarm(Instant at, LoadId id) {
  constexpr std::size_t kMaxForEachLoad = 8;
  if (alarms_.size() > kMaxForEachLoad * loads_.size()) {
    std::erase_if(alarms_, [&](const Alarm& alarm) { return !is_current(alarm); });
    std::ranges::make_heap(alarms_, std::greater<>());
  }
  alarms_.push_back({at, id, ++loads_[id].version});
  std::ranges::push_heap(alarms_, std::greater<>());
}

}  // namespace sennit::sim::flow
