#include "sim/packet/sampler.h"

#include <algorithm>

#include "sim/sampling/fabric_load.h"

namespace sennit::sim::packet {
namespace {

constexpr int kReadingsInBin = 8;
constexpr std::size_t kMaxPortsWatched = 128;
constexpr std::size_t kMaxPortsAdopted = 32;  // In one search.
constexpr std::size_t kMaxPortsShown = 6;

/// A fabric with more is searched only as the time grows by an eighth, and not in every bin.
constexpr std::int64_t kPortsQuicklySearched = 16'384;

/// The `count` entries with the greatest `score`, greatest first. Ties go to the earlier.
template <class Entry, class Score>
void keep_greatest(std::vector<Entry>& entries, std::size_t count, Score score) {
  std::ranges::stable_sort(entries, std::greater<>(), score);
  entries.resize(std::min(entries.size(), count));
}

}  // namespace

Sampler::Sampler(const Regions& regions)
    : regions_(regions),
      window_(regions.env().lookahead),
      throughput_(regions.env().simulation.switches.classes.size(), window_),
      drops_(window_),
      trims_(window_) {}

void Sampler::look(Instant now) {
  count_window();
  last_window_ = now;
  if (now - last_read_ < Series::bin_for(window_, now) / kReadingsInBin) return;
  if (now >= next_search_) find_busy_ports(now);
  read_ports(now);
}

void Sampler::count_window() {
  const Instant end = last_window_ + window_;
  std::array<Bytes, transport::kMaxClasses> bytes{};
  Counters counters;
  for (const std::unique_ptr<Context>& context : regions_.contexts()) {
    std::ranges::transform(bytes, context->stats.delivered_bytes, bytes.begin(), std::plus<>());
    counters += context->stats.counters;
  }
  for (int index = 0; index < regions_.env().classes.count; ++index) {
    throughput_.add(index, last_window_, end,
                    static_cast<double>(bytes[index] - counted_bytes_[index]));
  }
  drops_.add(last_window_, end, static_cast<double>(counters.drops - counted_.drops));
  trims_.add(last_window_, end, static_cast<double>(counters.trims - counted_.trims));
  counted_bytes_ = bytes;
  counted_ = counters;
}

/// Each reading is taken to hold for the whole time since the one before.
void Sampler::read_ports(Instant now) {
  const auto add = [&](Gauge& gauge, double reading) {
    const double amount = reading * to_seconds(now - last_read_);
    gauge.series.add(last_read_, now, amount);
    gauge.total += amount;
  };
  for (auto& [port, gauge] : queues_) add(gauge, static_cast<double>(regions_.load_at(port).queue));
  for (auto& [port, gauge] : pauses_) add(gauge, regions_.load_at(port).is_paused ? 1 : 0);
  last_read_ = now;
}

/// The hottest ports are not known in advance, so each search adds gauges to a few busy ports and
/// drops those that have read lowest.
void Sampler::find_busy_ports(Instant now) {
  std::vector<PortLoad> queued;
  std::vector<PortLoad> paused;
  std::int64_t ports = 0;
  const auto consider = [](std::vector<PortLoad>& found, const PortLoad& load) {
    found.push_back(load);
    if (found.size() < 64 * kMaxPortsAdopted) return;
    keep_greatest(found, kMaxPortsAdopted, &PortLoad::queue);
  };
  regions_.visit_ports([&](const PortLoad& load) {
    ++ports;
    if (load.queue > 0 && !queues_.contains(load.port)) consider(queued, load);
    if (load.is_paused && !pauses_.contains(load.port)) consider(paused, load);
  });
  const auto adopt = [&](std::vector<PortLoad>& found, Gauges& gauges) {
    keep_greatest(found, kMaxPortsAdopted, &PortLoad::queue);
    thin_out(gauges, kMaxPortsWatched - found.size());
    for (const PortLoad& load : found)
      gauges.emplace(load.port, Gauge{last_read_, Series(window_)});
  };
  adopt(queued, queues_);
  adopt(paused, pauses_);
  next_search_ = now + (ports <= kPortsQuicklySearched ? Series::bin_for(window_, now)
                                                       : now.time_since_epoch() / 8);
}

/// Half of the gauges are kept for their totals. The rest are kept for their means, since otherwise
/// a port that turns hot late would never catch up.
void Sampler::thin_out(Gauges& gauges, std::size_t count) const {
  if (gauges.size() <= count) return;
  std::vector<Gauges::iterator> order;
  for (auto entry = gauges.begin(); entry != gauges.end(); ++entry) order.push_back(entry);
  std::ranges::stable_sort(order, std::greater<>(), [](auto entry) { return entry->second.total; });
  std::ranges::stable_sort(std::span(order).subspan(count / 2), std::greater<>(), [&](auto entry) {
    return entry->second.total / to_seconds(last_read_ - entry->second.since);
  });
  for (const auto entry : std::span(order).subspan(count)) gauges.erase(entry);
}

std::vector<PortHistory> Sampler::histories(const Gauges& gauges, Instant end, Duration bin) const {
  std::vector<const Gauges::value_type*> hottest;
  for (const auto& entry : gauges) {
    if (entry.second.total > 0 && entry.second.since < end) hottest.push_back(&entry);
  }
  keep_greatest(hottest, kMaxPortsShown, [](const auto* entry) { return entry->second.total; });

  const fabric::Topology& topology = regions_.env().topology;
  std::vector<PortHistory> shown;
  for (const auto* entry : hottest) {
    const auto& [port, gauge] = *entry;
    PortHistory history{topology.port_name(port), topology.node_name(topology.link(port)->far.node),
                        static_cast<int>(gauge.since.time_since_epoch() / bin)};
    const std::vector<double> sums = gauge.series.until(end, bin);
    for (int index = history.first_bin; index < std::ssize(sums); ++index) {
      const Instant start(bin * index);
      const Duration read = std::min(start + bin, last_read_) - std::max(start, gauge.since);
      history.values.push_back(sums[index] / to_seconds(read));
    }
    shown.push_back(std::move(history));
  }
  return shown;
}

Samples Sampler::finish(Duration time) {
  count_window();
  // A run that stalls ends at its last progress, but what the ports did after that says why.
  const Instant end = std::max(Instant(time), last_window_ + kTick);
  if (last_read_ < end) read_ports(end);
  Samples samples = throughput_.samples_until(end);
  samples.drops = drops_.until(end, samples.bin);
  samples.trims = trims_.until(end, samples.bin);
  samples.queues = histories(queues_, end, samples.bin);
  samples.pauses = histories(pauses_, end, samples.bin);
  samples.fabric = fold_fabric(regions_.env().simulation, time, [&](fabric::PortId port) {
    return static_cast<double>(regions_.load_at(port).bytes);
  });
  return samples;
}

}  // namespace sennit::sim::packet
