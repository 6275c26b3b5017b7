#include "scenario/assumptions.h"

#include "scenario/readers.h"

// docs/studies.md says where each default comes from.
namespace sennit::scenario {
namespace {

constexpr auto kPricesKeys = words(
    {"switch", "circuit_port", "optic", "coherent_optic", "nic", "gpu", "years", "usd_per_kwh"});
constexpr auto kPriceKeys = words({"usd", "watts"});
constexpr decltype(Prices::items) kUsualPrices{
    {{50'000, 1000}, {400, 1}, {1000, 15}, {10'000, 28}, {2000, 50}, {35'000, 1200}}};

constexpr auto kFailuresKeys =
    words({"gpu", "link", "flap", "optic", "switch", "days", "checkpoint_time",
           "checkpoint_interval", "restart_time", "spare_gpus", "samples"});
constexpr auto kFailureRateKeys = words({"per_year", "repair"});
constexpr decltype(Failures::rates) kUsualFailureRates{
    {{0.16, 24h}, {0.0068, 4h}, {0.05, 5s}, {0.004, 4h}, {0.0061, 4h}}};

}  // namespace

Prices read_prices(Section& root) {
  Section section = root.section("prices", kPricesKeys);
  Prices prices;
  for (std::size_t item = 0; item < prices.items.size(); ++item) {
    Section price = section.section(Prices::kItemNames[item], kPriceKeys);
    prices.items[item] = {price.number("usd", {0, 1e9}, kUsualPrices[item].usd),
                          price.number("watts", {0, 1e6}, kUsualPrices[item].watts)};
  }
  prices.years = section.number("years", {0.01, 100}, 5);
  prices.usd_per_kwh = section.number("usd_per_kwh", {0, 100}, 0.1);
  return prices;
}

Failures read_failures(Section& root) {
  Section section = root.section("failures", kFailuresKeys);
  Failures failures;
  for (std::size_t kind = 0; kind < failures.rates.size(); ++kind) {
    Section rate = section.section(Failures::kKindNames[kind], kFailureRateKeys);
    failures.rates[kind] = {rate.number("per_year", {0, 1e6}, kUsualFailureRates[kind].per_year),
                            rate.duration("repair", 1us, kUsualFailureRates[kind].repair)};
  }
  failures.days = section.number("days", {0.01, 3650}, 30);
  failures.checkpoint_time = section.duration("checkpoint_time", 1ms, 30s);
  if (!section.is_auto("checkpoint_interval")) {
    failures.checkpoint_interval = section.duration("checkpoint_interval", 1ms);
  }
  failures.restart_time = section.duration("restart_time", 0s, 10min);
  if (!section.is_auto("spare_gpus")) {
    failures.spare_gpus = section.integer("spare_gpus", {0, fabric::kMaxGpus});
  }
  failures.samples = section.integer("samples", {1, 100}, 1);
  return failures;
}

}  // namespace sennit::scenario
