#include "sim/flow/fluid_carrier.h"

#include <algorithm>
#include <cmath>

namespace sennit::sim::flow {
namespace {

/// What a fluid frees on a crowded link is handed on within this share of the time that it took.
constexpr double kReleaseLag = 1e-3;

}  // namespace

FluidCarrier::FluidCarrier(const Simulation& simulation, Throughput* throughput)
    : simulation_(simulation),
      throughput_(throughput),
      links_(simulation),
      damage_(simulation, links_),
      paths_(simulation, links_, damage_),
      recovery_(simulation, links_, damage_) {}

void FluidCarrier::start(Instant now, LoadId id, const Load& load) {
  if (damage_.next_change() <= now) follow_faults(now);
  if (id >= transfers_.size()) transfers_.resize(id + 1);
  Transfer& transfer = transfers_[id];
  transfer = {.load = load,
              .message = load.streams.front(),
              .version = transfer.version,
              .slowest_rate = kUnlimited,
              .started = now};
  if (load.wave < 0) {
    transfer.size = paths_.busiest_connection(load.streams);
  } else {
    wave_sizes_.resize(std::max<std::size_t>(wave_sizes_.size(), load.wave + 1));
    double& size = wave_sizes_[load.wave];
    if (size == 0) size = paths_.busiest_connection(load.streams);
    transfer.size = size;
  }
  transfer.left = transfer.size;
  ++under_way_;
  launch(now, id);
}

Instant FluidCarrier::next_event(Instant now) {
  now_ = now;
  solved_.clear();
  links_.solve(solved_);
  for (const FluidId fluid : solved_) {
    const LoadId id = load_of_fluid_[fluid];
    Transfer& transfer = transfers_[id];
    const double rate = achieved_rate(transfer);
    if (rate < transfer.slowest_rate) {
      transfer.slowest_rate = rate;
      transfer.bottleneck = links_.share().bottleneck(fluid);
    }
    if (std::abs(rate - transfer.rate) <= rate * 1e-9) continue;
    if (throughput_ != nullptr) sample(now, transfer);
    transfer.left -= transfer.rate * to_seconds(now - std::exchange(transfer.updated, now));
    transfer.rate = rate;
    const double picoseconds = std::ceil(std::max(transfer.left, 0.0) / rate * 1e12);
    const bool ends = picoseconds < static_cast<double>(kEndOfTime.time_since_epoch().count());
    set_alarm(ends ? now + Duration(static_cast<std::int64_t>(picoseconds)) : kEndOfTime + 1s, id);
  }
  while (!alarms_.empty() && !is_current(alarms_.front())) {
    std::ranges::pop_heap(alarms_, std::greater<>());
    alarms_.pop_back();
  }
  if (under_way_ == 0) return kNever;
  return std::min(
      {alarms_.empty() ? kNever : alarms_.front().at, release_at_, damage_.next_change()});
}

void FluidCarrier::advance(Instant now, std::vector<Drained>& drained) {
  if (damage_.next_change() <= now) follow_faults(now);
  while (!alarms_.empty() && alarms_.front().at <= now) {
    std::ranges::pop_heap(alarms_, std::greater<>());
    const Alarm alarm = alarms_.back();
    alarms_.pop_back();
    if (!is_current(alarm)) continue;
    if (Transfer& transfer = transfers_[alarm.load]; transfer.state == State::kFlowing) {
      finish(now, alarm.load, drained);
    } else if (Recovery::timeout(*transfer.path, ++transfer.retries)) {
      launch(now, alarm.load);
    } else {
      transfer.state = State::kFailed;
      last_failure_ = now;
      --under_way_;
    }
  }
  if (release_at_ <= now) {
    links_.share().release();
    release_at_ = kNever;
  }
}

std::optional<Stream> FluidCarrier::stuck_stream(LoadId id) {
  const Transfer& transfer = transfers_[id];
  if (transfer.load.wave < 0 || !transfer.path || !transfer.path->is_cut) return std::nullopt;
  for (const Stream& stream : transfer.load.streams) {
    if (paths_.find(now_, {{&stream, 1}, transfer.load.job})->is_cut) return stream;
  }
  return std::nullopt;
}

void FluidCarrier::report(Tally& tally, Result& result) {
  const Instant end(result.time);
  for (Transfer& transfer : transfers_) {
    if (transfer.state == State::kFlowing) withdraw(std::max(end, transfer.updated), transfer);
  }
  recovery_.report(tally);
  if (result.status == Status::kStalled) {
    result.time = std::max({end, tally.last_loss, last_failure_}).time_since_epoch();
  }
  result.hottest_links = links_.hottest(result.time);
}

std::shared_ptr<Path> FluidCarrier::path_of(Instant now, const Transfer& transfer) {
  Load load = transfer.load;
  if (load.wave < 0) load.streams = {&transfer.message, 1};
  return paths_.find(now, load);
}

/// Its fair share, unless it fills a switch's queue far enough to set DCQCN going.
double FluidCarrier::achieved_rate(const Transfer& transfer) {
  const FairShare& share = links_.share();
  const double rate = share.rate(transfer.fluid);
  const LinkId bottleneck = share.bottleneck(transfer.fluid);
  const auto* roce = std::get_if<transport::roce::Config>(transfer.path->transport);
  if (roce == nullptr || !roce->dcqcn || bottleneck == kNoLink || rate == 0) return rate;
  const BundleId bundle = links_.bundle_of(bottleneck);
  const bool is_paced_by_sender =
      transfer.load.wave < 0 && share.is_full(transfer.path->uses[0].link);
  if (links_.is_senders(bundle) || is_paced_by_sender) return rate;

  const double burst_seconds = transfer.size / transfer.load.bursts / rate;
  const double queue = links_[bundle].rate * burst_seconds * (1 - rate / transfer.path->line_rate);
  const int traffic_class = simulation_.jobs[transfer.load.job].traffic_class;
  const fabric::SwitchConfig& switches = simulation_.switches;
  Bytes marked_from = switches.classes[traffic_class].marking.max;
  if (const auto port = links_[bundle].port; port && simulation_.topology->is_border(port->node)) {
    const auto long_haul = switches.long_haul.find(simulation_.topology->link(*port)->kind);
    if (long_haul != switches.long_haul.end()) marked_from = long_haul->second.marking.max;
  }
  // DCQCN cuts its rate and climbs back, over and over, and this is the saw-tooth's mean.
  const double mean = (1 + roce->dcqcn->least_kept) / 2;
  return queue > static_cast<double>(marked_from) ? rate * mean : rate;
}

void FluidCarrier::launch(Instant now, LoadId id) {
  Transfer& transfer = transfers_[id];
  transfer.path = path_of(now, transfer);
  transfer.updated = now;
  transfer.rate = 0;
  const Path& path = *transfer.path;
  if (path.is_cut) return wait_for_retry(now, id);
  if (!path.exposed.empty()) {
    recovery_.note_reuse(now, path);
    if (links_.sprays()) {
      transfer.not_before =
          std::max(transfer.not_before, recovery_.meet_outages(now, path, transfer.left));
    }
  }
  transfer.state = State::kFlowing;
  ++flowing_;
  transfer.retries = 0;
  transfer.left_when_joined = transfer.left;
  transfer.fluid = links_.add(path.uses, path.limit);
  ++transfer.version;
  load_of_fluid_.resize(std::max<std::size_t>(load_of_fluid_.size(), transfer.fluid + 1));
  load_of_fluid_[transfer.fluid] = id;
}

void FluidCarrier::wait_for_retry(Instant now, LoadId id) {
  Transfer& transfer = transfers_[id];
  transfer.state = State::kCut;
  const Duration timeout = *Recovery::timeout(*transfer.path, transfer.retries);
  // RoCE sends on at line rate until its timeout, and MRC only a window.
  const fabric::Topology& topology = *simulation_.topology;
  const bool is_long = transfer.path->transport != &simulation_.transport;
  const Duration round_trip =
      is_long ? transfer.path->round_trip : 2 * topology.longest_route_in_site().delay;
  const Duration blind = links_.sprays() ? round_trip : timeout;
  const auto sent = static_cast<double>(bytes_in(blind, topology.kind_of({0, 0}).rate));
  recovery_.lose(now, *transfer.path, std::min(transfer.left, sent));
  for (const BundleId bundle : transfer.path->exposed) {
    if (links_[bundle].rate > 0) continue;
    transfer.slowest_rate = 0;
    transfer.bottleneck = links_.link_of(bundle, 0);
  }
  set_alarm(now + timeout, id);
}

void FluidCarrier::sample(Instant now, const Transfer& transfer) {
  const auto payload_of = [&](std::span<const Stream> streams) {
    double bytes = 0;
    for (const auto [from, to, size] : streams) {
      if (!simulation_.scale_up.joins(from, to)) bytes += static_cast<double>(size);
    }
    return bytes;
  };
  const Load& load = transfer.load;
  if (load.wave >= 0) {
    wave_payloads_.resize(wave_sizes_.size());
    if (!wave_payloads_[load.wave]) wave_payloads_[load.wave] = payload_of(load.streams);
  }
  const double payload =
      load.wave >= 0 ? *wave_payloads_[load.wave] : payload_of({&transfer.message, 1});
  const double moved = std::min(transfer.rate * to_seconds(now - transfer.updated), transfer.left);
  throughput_->add(simulation_.jobs[load.job].traffic_class, transfer.updated, now,
                   payload * moved / transfer.size);
}

void FluidCarrier::withdraw(Instant now, Transfer& transfer) {
  if (throughput_ != nullptr) sample(now, transfer);
  transfer.left = std::max(transfer.left - transfer.rate * to_seconds(now - transfer.updated), 0.0);
  const double moved = transfer.left_when_joined - transfer.left;
  for (const auto [link, weight] : transfer.path->uses) {
    links_[links_.bundle_of(link)].carried += weight * moved;
  }
  links_.remove(transfer.fluid);
  --flowing_;
  if (links_.share().withholds()) {
    release_at_ = std::min(release_at_, now + scale(now - transfer.started, kReleaseLag));
  }
}

void FluidCarrier::finish(Instant now, LoadId id, std::vector<Drained>& drained) {
  Transfer& transfer = transfers_[id];
  withdraw(now, transfer);
  Instant not_before = transfer.not_before;
  if (!transfer.path->exposed.empty()) {
    not_before = std::max(not_before, now + recovery_.settle_losses(transfer.started, now,
                                                                    *transfer.path, transfer.size));
  }
  const bool was_held = transfer.bottleneck != kNoLink;
  drained.push_back({id,
                     was_held ? links_[links_.bundle_of(transfer.bottleneck)].port : std::nullopt,
                     not_before});
  transfer.state = State::kAbsent;
  transfer.path.reset();
  ++transfer.version;
  --under_way_;
}

void FluidCarrier::follow_faults(Instant now) {
  std::vector<BundleId> changed = damage_.update(now);
  std::ranges::sort(changed);
  const auto has_changed = [&](BundleId bundle) {
    return std::ranges::binary_search(changed, bundle);
  };
  for (LoadId id = 0; id < transfers_.size(); ++id) {
    Transfer& transfer = transfers_[id];
    const bool is_live = transfer.state == State::kFlowing || transfer.state == State::kCut;
    if (!is_live || std::ranges::none_of(transfer.path->exposed, has_changed)) continue;
    if (transfer.state == State::kFlowing) {
      withdraw(now, transfer);
      launch(now, id);
      continue;
    }
    // A sender that still has packets going out, or probes, finds the repair before its timeout.
    const double port_rate = simulation_.topology->kind_of({0, 0}).rate.bytes_per_second();
    // Between sites, MRC's probes are no more frequent than its timeouts.
    const auto* mrc = std::get_if<transport::mrc::Config>(transfer.path->transport);
    const bool still_sends = mrc != nullptr
                                 ? !mrc->long_haul
                                 : to_seconds(now - transfer.updated) < transfer.left / port_rate;
    if (still_sends && !path_of(now, transfer)->is_cut) launch(now, id);
  }
}

void FluidCarrier::set_alarm(Instant at, LoadId id) {
  constexpr std::size_t kMaxForEachLoad = 8;
  if (alarms_.size() > kMaxForEachLoad * transfers_.size()) {
    std::erase_if(alarms_, [&](const Alarm& alarm) { return !is_current(alarm); });
    std::ranges::make_heap(alarms_, std::greater<>());
  }
  alarms_.push_back({at, id, ++transfers_[id].version});
  std::ranges::push_heap(alarms_, std::greater<>());
}

}  // namespace sennit::sim::flow
