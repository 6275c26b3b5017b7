#include "report/json.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/version.h"
#include "report/json_tree.h"

namespace sennit::report {
namespace {

Json seconds(std::optional<Duration> duration) {
  return duration ? Json(to_seconds(*duration)) : Json();
}

Json json_of(const sim::SlaCheck& check) {
  const bool is_rate = check.kind == sim::SlaCheck::Kind::kBandwidth;
  Json json{{"kind", name(check.kind)}, {"met", check.met}};
  json[is_rate ? "target_bytes_per_s" : "target_s"] = check.target;
  json[is_rate ? "achieved_bytes_per_s" : "achieved_s"] =
      check.achieved ? Json(*check.achieved) : Json();
  if (check.kind == sim::SlaCheck::Kind::kLatency) json["share"] = check.share;
  return json;
}

Json json_of(const sim::Breakdown& breakdown) {
  Json json;
  for (const auto& [name, time] : breakdown.named()) json[std::string(name)] = to_seconds(time);
  return json;
}

/// What only a finished job has is null for any other.
Json with_model(Json outcome, bool is_finished, const sim::ModelSummary& model) {
  if (!is_finished) std::fill(outcome.begin(), outcome.end(), Json());
  outcome.update({{"extrapolated", !model.is_like_measured},
                  {"evidence", model.evidence},
                  {"parameters", std::llround(model.parameters)},
                  {"active_parameters", std::llround(model.active_parameters)},
                  {"memory_bytes", model.memory},
                  {"fits_in_memory", model.memory <= model.capacity},
                  {"dp", model.grid.dp}});
  return outcome;
}

Json json_of(const sim::TrainingResult& training, bool is_finished) {
  const Json link{{"port", training.slowest_link}, {"time_s", seconds(training.link_time)}};
  Json json{{"step_times_s", Json::array()}};
  for (const Duration time : training.step_times) json["step_times_s"].push_back(seconds(time));
  json.update(with_model({{"tokens_per_s", training.tokens_per_second},
                          {"mfu", training.mfu},
                          {"breakdown_s", json_of(training.breakdown)},
                          {"limited_by", training.is_network_bound ? "network" : "compute"},
                          {"busiest_rank", training.busiest_rank},
                          {"slowest_link", training.slowest_link.empty() ? Json() : link}},
                         is_finished, training.model));
  json.update({{"micro_batches", training.micro_batches},
               {"stage_layers", training.chunk_layers},
               {"recompute", training.recompute},
               {"merge_layers", training.merges_layers}});
  return json;
}

Json json_of(const sim::InferenceResult& inference, bool is_finished) {
  const auto phase = [](const sim::InferenceResult::Phase& of) {
    const Duration compute = of.breakdown.named().front().second;
    return Json{
        {"time_s", seconds(of.time)},
        {"breakdown_s", {{"compute", seconds(compute)}, {"tensor", seconds(of.time - compute)}}},
        {"algorithm", of.algorithm.empty() ? Json() : Json(of.algorithm)}};
  };
  return with_model({{"prefill", phase(inference.prefill)},
                     {"token", phase(inference.token)},
                     {"tokens_per_s", inference.tokens_per_second}},
                    is_finished, inference.model);
}

Json json_of(const sim::JobResult& job) {
  const auto percentile = [&](Duration sim::Percentiles::*which) {
    return job.flow_times ? seconds(*job.flow_times.*which) : Json();
  };
  Json json{{"name", job.name},
            {"time_s", seconds(job.time)},
            {"ideal_time_s", seconds(job.ideal_time)},
            {"flows",
             {{"count", job.flows},
              {"completed", job.completed_flows},
              {"min_s", percentile(&sim::Percentiles::min)},
              {"median_s", percentile(&sim::Percentiles::median)},
              {"p99_s", percentile(&sim::Percentiles::p99)},
              {"max_s", percentile(&sim::Percentiles::max)}}}};
  if (job.is_collective) {
    json["collective"]["bus_bytes_per_s"] =
        job.bus_bytes_per_second ? Json(*job.bus_bytes_per_second) : Json();
  }
  if (job.training) json["training"] = json_of(*job.training, job.time.has_value());
  if (job.inference) json["inference"] = json_of(*job.inference, job.time.has_value());
  if (!job.sla.empty()) json["sla"]["met"] = std::ranges::all_of(job.sla, &sim::SlaCheck::met);
  for (const sim::SlaCheck& check : job.sla) json["sla"]["checks"].push_back(json_of(check));
  return json;
}

Json json_of(const sim::LinkLoad& link) {
  return {{"port", link.port},
          {"to", link.to},
          {"bytes", link.bytes},
          {"utilization", link.utilization},
          {"peak_queue_bytes", link.peak_queue}};
}

Json json_of(const sim::FaultResult& fault) {
  return {{"kind", fault.kind},
          {"target", fault.target},
          {"at_s", seconds(fault.at)},
          {"packets_lost", fault.packets_lost},
          {"avoided_after_s", seconds(fault.avoided_after)},
          {"reused_after_s", seconds(fault.reused_after)}};
}

Json json_of(const sim::CircuitUse& use) {
  return {{"rounds", use.rounds},
          {"schedules", use.schedules},
          {"reconfigurations", use.reconfigurations}};
}

Json json_of(const fabric::Inventory::TierCount& tier) {
  return {{"name", tier.name},
          {"switches", tier.switches},
          {"downlinks", tier.downlinks},
          {"uplinks", tier.uplinks}};
}

Json json_of(const fabric::Inventory::Interconnect& joined) {
  Json pairs = Json::array();
  for (const auto& [one, other, route] : joined.pairs) {
    pairs.push_back({{"between", {one, other}},
                     {"distance_m", route.metres},
                     {"fibre", name(route.fibre)},
                     {"round_trip_s", seconds(2 * route.delay())}});
  }
  return {{"count", joined.sites},
          {"routers", joined.routers},
          {"ports", joined.ports},
          {"fibre_pairs", joined.fibre_pairs},
          {"port_bytes_per_s", joined.port_rate.bytes_per_second()},
          {"trunk_bytes_per_s", joined.trunk_rate.bytes_per_second()},
          {"coherent_optics", joined.coherent_optics},
          {"pairs", pairs}};
}

template <class Item>
Json json_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(json_of(item));
  return array;
}

}  // namespace

Json tree_of(const Value& value) {
  if (const auto* table = value.as<Value::Table>()) {
    Json object = Json::object();
    for (const auto& [key, member] : *table) object[key] = tree_of(member);
    return object;
  }
  if (const auto* items = value.as<Value::Array>()) {
    Json array = Json::array();
    for (const Value& item : *items) array.push_back(tree_of(item));
    return array;
  }
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* whole = value.as<std::int64_t>()) return *whole;
  if (const auto* number = value.as<double>()) return *number;
  return *value.as<std::string>();
}

std::string stamped(const Json& body) {
  Json json{{"format", kFormat}, {"version", version()}};
  json.update(body);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string to_json(const sim::Result& result, const Value& scenario) {
  const sim::Counters& network = result.network;
  return stamped({{"status", name(result.status)},
                  {"engine", result.engine},
                  {"engine_reason", result.engine_reason},
                  {"engine_leaves_out", result.engine_leaves_out},
                  {"time_s", seconds(result.time)},
                  {"digest", fmt::format("{:016x}", result.digest)},
                  {"warnings", result.warnings},
                  {"waiting", result.waiting},
                  {"deadlock", result.deadlock},
                  {"jobs", json_of(result.jobs)},
                  {"network",
                   {{"data_packets", network.data_packets},
                    {"retransmits", network.retransmits},
                    {"trims", network.trims},
                    {"drops", network.drops},
                    {"ecn_marks", network.ecn_marks},
                    {"pfc_pauses", network.pfc_pauses},
                    {"watchdog_trips", network.watchdog_trips},
                    {"inter_site_bytes", network.inter_site_bytes},
                    {"hottest_links", json_of(result.hottest_links)}}},
                  {"faults", json_of(result.faults)},
                  {"circuits", result.circuits ? json_of(*result.circuits) : Json()},
                  {"scenario", tree_of(scenario)}});
}

std::string to_json(const fabric::HeadroomQuestion& question, const fabric::HeadroomPlan& plan) {
  return stamped({{"bytes_per_s", question.rate.bytes_per_second()},
                  {"distance_m", question.metres},
                  {"headroom_bytes", plan.xoff},
                  {"xon_bytes", plan.xon},
                  {"in_cable_bytes", plan.in_cable}});
}

std::string to_json(const fabric::Inventory& inventory) {
  return stamped(
      {{"gpus", inventory.gpus},
       {"planes", inventory.planes},
       {"switches", inventory.switches},
       {"links", inventory.links},
       {"optics", inventory.optics},
       {"longest_path_switches", inventory.longest_path_switches},
       {"paths", inventory.paths},
       {"nic_bytes_per_s", inventory.nic_rate.bytes_per_second()},
       {"bisection_bytes_per_s", inventory.bisection ? Json(*inventory.bisection) : Json()},
       {"tiers", json_of(inventory.tiers)},
       {"sites", inventory.interconnect ? json_of(*inventory.interconnect) : Json()}});
}

}  // namespace sennit::report
