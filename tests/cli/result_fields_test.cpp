// The JSON, a sweep's columns and the digest are three views of one result.

#include <map>
#include <regex>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/random.h"
#include "report/json.h"
#include "report/summary.h"
#include "sim/analysis/digest.h"
#include "sim/run.h"
#include "study/figures.h"
#include "support/scenarios.h"

namespace sennit::cli {
namespace {

using Numbers = std::map<std::string, std::optional<double>>;

/// It has every optional part, and no two counters are equal.
sim::Result full_result() {
  sim::TrainingResult training{
      .model = {.parameters = 7e9, .memory = 2, .total_memory = 2, .capacity = 3},
      .chunk_layers = {2, 1},
      .step_times = std::vector<Duration>(20, 4ms),
      .step = 4ms,
      .step_range = {3ms, 5ms},
      .breakdown = {{1ms, 2ms}, 1ms},
      .slowest_link = "leaf0/spine1",
      .link_time = 1ms};
  return {.status = sim::Status::kStalled,
          .time = 80ms,
          .jobs = {{.name = "train", .time = 80ms, .training = training},
                   {.name = "serve", .time = 9ms, .inference = {{.token = {3ms}}}},
                   {.name = "sum",
                    .time = 1ms,
                    .flow_times = {{1us, 2us, 3us, 4us}},
                    .is_collective = true,
                    .bus_bytes_per_second = 1e9,
                    .sla = {{sim::SlaCheck::Kind::kBandwidth, 5, 6, true}}}},
          .network = {11, 12, 13, 14, 15, 16, 17, 18, 19},
          .hottest_links = {{"a", "b", 21, 0.5, 22}, {"c", "d", 23, 0.25, 24}},
          .faults = {{"down", "spine1", 1us, 5, 2us, true, 3us}},
          .circuits = {{31, 32, 33}}};
}

/// The numbers, flags and nulls of the JSON, by dotted path.
Numbers in_json(const sim::Result& result) {
  Numbers numbers;
  const auto flat = nlohmann::json::parse(report::to_json(result, {})).flatten();
  for (const auto& [pointer, value] : flat.items()) {
    std::string path = pointer.substr(1);
    std::ranges::replace(path, '/', '.');
    if (value.is_null()) numbers[path] = std::nullopt;
    if (value.is_boolean()) numbers[path] = value.get<bool>() ? 1 : 0;
    if (value.is_number()) numbers[path] = value.get<double>();
  }
  return numbers;
}

Numbers in_table(const sim::Result& result) {
  const scenario::Scenario scenario = test::scenario_with({});
  Numbers numbers;
  for (const auto& [path, value, is_estimate] :
       figures_of(result, study::make_bill(scenario.simulation, {}))) {
    if (!path.starts_with("bill.")) {
      EXPECT_TRUE(numbers.emplace(path, value).second) << path << " is there twice";
    }
  }
  return numbers;
}

TEST(ResultFields, TheTableHasEveryNumberOfTheJsonButTheTailsOfLongLists) {
  const Numbers json = in_json(full_result());
  const Numbers table = in_table(full_result());
  EXPECT_THAT(json, testing::IsSupersetOf(table));
  const std::regex left_out(
      R"(format|.*\.(stage_layers\.\d|step_times_s\.1[6-9]|hottest_links\.1\.\w+))");
  for (const auto& [path, value] : json) {
    if (!value) continue;
    EXPECT_NE(table.contains(path), std::regex_match(path, left_out)) << path;
  }
  EXPECT_EQ(table.at("network.watchdog_trips"), 17);
  EXPECT_EQ(json.at("network.headroom_overflows"), 18);
  EXPECT_EQ(json.at("jobs.0.training.step_s"), 0.004);
  EXPECT_EQ(json.at("jobs.0.training.exposed_s"), 0.002);
}

TEST(ResultFields, AnUnfinishedJobHasNoOutcomeAndNoZeroInItsPlace) {
  sim::Result result = full_result();
  for (sim::JobResult& job : result.jobs) job.time.reset();
  for (const Numbers& numbers : {in_json(result), in_table(result)}) {
    EXPECT_EQ(numbers.at("jobs.0.training.step_s"), std::nullopt);
    EXPECT_EQ(numbers.at("jobs.1.inference.tokens_per_s"), std::nullopt);
    EXPECT_FALSE(numbers.contains("jobs.0.training.breakdown_s.compute"));
    EXPECT_EQ(numbers.at("jobs.0.training.fits_in_memory"), 1);
  }
  EXPECT_FALSE(in_table(result).contains("jobs.0.training.breakdown_s"));
}

TEST(ResultFields, EachCounterReachesTheJsonTheTableTheSummaryAndItsPartOfTheDigest) {
  const sim::Result before = full_result();
  for (const sim::CounterField& field : sim::kCounterFields) {
    SCOPED_TRACE(field.key);
    sim::Counters added;
    added.*field.member = 100;
    sim::Result after = before;
    after.network += added;
    after.circuits.reset();  // The summary shows circuits in place of packets.

    Numbers expected = in_table(before);
    std::erase_if(expected, [](const auto& cell) { return cell.first.starts_with("circuits."); });
    *expected.at(fmt::format("network.{}", field.key)) += 100;
    EXPECT_EQ(in_table(after), expected);
    EXPECT_THAT(in_json(after), testing::IsSupersetOf(expected));
    EXPECT_THAT(report::summarize(after),
                testing::HasSubstr(std::to_string(after.network.*field.member)));
    EXPECT_EQ(digest_of(after, 1) != digest_of(before, 1), field.is_hashed);
  }
}

TEST(ResultFields, WhatFlowsDoNotModelIsNullAndWhatTheyEstimateIsListed) {
  const auto run_with = [](const std::vector<std::string>& settings) {
    return sim::run(test::scenario_with(settings).simulation);
  };
  const sim::Result packets = run_with({"engine=packet", "job.0.flows.0.size=100kB"});
  EXPECT_EQ(in_json(packets).at("network.trims"), 0);
  EXPECT_THAT(packets.estimates, testing::IsEmpty());

  const sim::Result healthy = run_with({"engine=flow"});
  for (const Numbers& numbers : {in_json(healthy), in_table(healthy)}) {
    for (const std::string key : {"drops", "retransmits", "trims", "ecn_marks", "pfc_pauses",
                                  "hottest_links.0.peak_queue_bytes"}) {
      EXPECT_EQ(numbers.at("network." + key), std::nullopt) << key;
    }
    EXPECT_GT(numbers.at("network.data_packets"), 0);
  }
  EXPECT_THAT(report::summarize(healthy), testing::Not(testing::HasSubstr("dropped")));

  const sim::Result lossy =
      run_with({"engine=flow", "fault=[{kind='loss',target='gpu0',probability=0.01}]"});
  EXPECT_GT(in_json(lossy).at("network.drops"), 0);
  EXPECT_THAT(lossy.estimates, testing::IsSupersetOf({"network.drops", "faults.0.packets_lost",
                                                      "jobs.0.flows.p99_s"}));
  EXPECT_THAT(lossy.estimates,
              testing::Each(testing::Not(testing::AnyOf("time_s", "network.trims"))));
  EXPECT_THAT(report::summarize(lossy), testing::ContainsRegex("~[0-9,]+ dropped"));
}

TEST(ResultFields, TheDigestIsThatOfFormatOne) {
  const std::uint64_t run = hash_of(7, 1, 80'000'000'000, 11, 12, 13, 14, 15, 16);
  EXPECT_EQ(digest_of(full_result(), 7), hash_of(hash_of(run, 21, 22), 23, 24));
}

}  // namespace
}  // namespace sennit::cli
