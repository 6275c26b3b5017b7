#include <algorithm>

#include "collective/names.h"
#include "report/calibration.h"
#include "report/json.h"
#include "report/json_tree.h"
#include "report/studies.h"

namespace sennit::report {
namespace {

Json design_tree(const study::Comparison& comparison, const study::Design& design) {
  const bool ran = !design.is_refused();
  return {{"name", design.name},
          {"ruled_out", design.ruled_out},
          {"message", design.refusal},
          {"without_fault", or_null(design.without_fault)},
          {"fault_slowdown", or_null(slowdown_of(comparison, design))},
          {"bill", ran ? tree_of(design.bill) : Json()},
          {"result", ran ? tree_of(design.result, design.scenario.resolved) : Json()}};
}

template <class T>
Json list_or_nulls(const std::vector<std::optional<T>>& values) {
  Json list = Json::array();
  for (const std::optional<T>& value : values) list.push_back(or_null(value));
  return list;
}

Json verdict_tree(const study::Verdict& verdict) {
  Json reversals = Json::array();
  for (const auto& [key, factor, rival] : verdict.reversals) {
    reversals.push_back({{"key", key}, {"factor", factor}, {"rival", rival}});
  }
  return {{"work", verdict.work},
          {"usd", list_or_nulls(verdict.usd)},
          {"cheapest", verdict.cheapest},
          {"ranking", verdict.ranking},
          {"reversals", reversals}};
}

Json point_tree(const study::Sweep& sweep, std::int64_t index) {
  const study::Point& point = *sweep.points[index];
  Json settings = Json::object();
  for (std::size_t axis = 0; axis < sweep.grid.axes().size(); ++axis) {
    settings[sweep.grid.axes()[axis].key] = tree_of(sweep.grid.choice(index, axis).value);
  }
  Json figures = Json::object();
  for (const auto& figure : point.figures) figures[figure.name] = or_null(figure.value);
  return {{"point", index},
          {"settings", settings},
          {"status", point.status},
          {"engine", point.engine},
          {"digest", point.digest},
          {"message", point.message},
          {"figures", figures},
          {"warnings", point.warnings},
          {"ruled_out", sweep.ruled_out(index)},
          {"estimates", point.estimates()}};
}

Json engine_name(const study::CommonEngine& engine) {
  return engine.name.empty() ? Json() : Json(engine.name);
}

Json cause_tree(const study::Goodput& goodput, std::size_t index) {
  const study::Hazard& hazard = goodput.hazards[index];
  const study::HazardCost& cost = goodput.run->costs[index];
  Json effects = Json::array();
  for (const study::Effect& effect : hazard.effects) {
    const bool is_counted = effect.lost_gpus != study::Effect::kIrreplaceable;
    effects.push_back({{"target", effect.target},
                       {"crashes", effect.crashes},
                       {"pause_s", effect.pause_s},
                       {"slowdown", effect.slowdown},
                       {"lost_gpus", is_counted ? Json(effect.lost_gpus) : Json()}});
  }
  return {{"kind", hazard.kind},
          {"place", hazard.place},
          {"parts", hazard.parts},
          {"faults", cost.faults},
          {"crashes", cost.crashes},
          {"lost_gpu_hours",
           {{"slowdown", goodput.gpu_hours(cost.slowdown_s)},
            {"rollback", goodput.gpu_hours(cost.rollback_s)},
            {"restart", goodput.gpu_hours(cost.restart_s)},
            {"waiting", goodput.gpu_hours(cost.waiting_s)}}},
          {"effects", effects}};
}

Json long_run_tree(const study::Goodput& goodput) {
  const study::LongRun& run = *goodput.run;
  Json causes = Json::array();
  for (std::size_t index = 0; index < goodput.hazards.size(); ++index) {
    causes.push_back(cause_tree(goodput, index));
  }
  Json curve = Json::array();
  for (const auto& [interval, share] : run.curve) {
    curve.push_back({{"interval_s", interval}, {"goodput", share}});
  }
  const double lost = goodput.gpu_hours((1 - run.goodput) * goodput.terms.period_s);
  return {{"step_s", goodput.terms.step_s},
          {"sampled_periods", run.periods},
          {"goodput", run.goodput},
          {"goodput_p5", run.p5_goodput},
          {"lost_gpu_hours", lost},
          {"lost_usd", lost * goodput.usd_per_gpu_hour},
          {"slowdown", {{"median", run.median_slowdown}, {"p99", run.p99_slowdown}}},
          {"causes", causes},
          {"checkpoints",
           {{"interval_s", run.interval_s},
            {"best_interval_s", run.best_interval_s},
            {"young_daly_interval_s", or_null(run.young_daly_interval_s)},
            {"lost_gpu_hours", goodput.gpu_hours(run.checkpoints_s)},
            {"curve", curve}}}};
}

Json settings_tree(std::span<const study::Calibration::Setting> settings) {
  Json list = Json::array();
  for (const auto& [key, value, basis, note] : settings) {
    // These numbers and strings are written alike in TOML and JSON.
    list.push_back({{"key", key},
                    {"value", value.empty() ? Json() : Json::parse(value)},
                    {"basis", name(basis)},
                    {"note", note}});
  }
  return list;
}

Json series_tree(const study::Calibration::Series& series) {
  Json rows = Json::array();
  for (const study::Calibration::Row& row : series.rows) {
    rows.push_back({{"bytes", row.size},
                    {"measured_s", to_seconds(row.measured)},
                    {"predicted_s", to_seconds(row.predicted)},
                    {"held_out", row.is_held_out}});
  }
  const study::NcclTest& test = series.test;
  return {{"file", test.where.source}, {"line", test.where.line}, {"op", name(test.operation)},
          {"gpus", test.gpus},         {"hosts", test.hosts},     {"rows", rows}};
}

Json dci_tree(const study::DciPlan& plan) {
  const scenario::Optics& assumed = plan.assumed;
  return {{"ports_per_site", plan.ports},
          {"oversubscription", plan.oversubscription},
          {"optic", plan.optic.name},
          {"optics_per_site", plan.optics},
          {"optics_watts_per_site", plan.optics_watts},
          {"fibre_pairs", plan.fibre_pairs},
          {"amplifier_sites", plan.amplifier_sites},
          {"regenerator_sites", plan.regenerator_sites},
          {"regenerator_watts", plan.regenerator_watts},
          {"round_trip_s", to_seconds(plan.round_trip)},
          {"bytes_in_flight_per_port", plan.in_flight},
          {"buffer_bytes_per_port", plan.buffer},
          {"assumptions",
           {{"sites", plan.links.peers + 1},
            {"gpus_per_site", plan.demand.gpus},
            {"megawatts", or_null(plan.demand.megawatts)},
            {"gpus_per_megawatt", assumed.gpus_per_megawatt},
            {"nic_bytes_per_s", plan.demand.nic_rate.bytes_per_second()},
            {"port_bytes_per_s", plan.links.port_rate.bytes_per_second()},
            {"distance_m", plan.links.route.metres},
            {"fibre", name(plan.links.route.fibre)},
            {"optic_bytes_per_s", plan.optic.rate.bytes_per_second()},
            {"optic_reach_m", plan.optic.reach_metres},
            {"optic_watts", plan.optic.watts},
            {"grid_ghz", plan.optic.grid_ghz},
            {"band_ghz", assumed.band_ghz},
            {"amplifier_span_m", assumed.amplifier_span_metres},
            {"longest_span_m", assumed.longest_span_metres},
            {"buffer_rtts", assumed.buffer_rtts}}}};
}

}  // namespace

std::string to_json(const study::Comparison& comparison) {
  Json designs = Json::array();
  for (const study::Design& design : comparison.designs)
    designs.push_back(design_tree(comparison, design));
  Json under_faults = Json::array();
  for (const study::Contest& contest : comparison.under_faults) {
    if (contest.verdict) under_faults.push_back(verdict_tree(*contest.verdict));
  }
  const std::optional<study::Verdict>& verdict = comparison.contest.verdict;
  Json differences = Json::array();
  for (const study::Difference& difference : comparison.differences) {
    differences.push_back({{"key", difference.key}, {"values", list_or_nulls(difference.values)}});
  }
  return stamped({{"engine", engine_name(comparison.engine)},
                  {"engine_reason", comparison.engine.reason},
                  {"conclusion", conclusion(comparison)},
                  {"verdict", verdict ? verdict_tree(*verdict) : Json()},
                  {"verdicts_under_faults", under_faults},
                  {"differences", differences},
                  {"designs", designs}});
}

std::string to_json(const study::Sweep& sweep) {
  Json points = Json::array();
  for (std::int64_t index = 0; index < sweep.grid.size(); ++index) {
    if (sweep.points[index]) points.push_back(point_tree(sweep, index));
  }
  return stamped({{"engine", engine_name(sweep.engine)},
                  {"engine_reason", sweep.engine.reason},
                  {"missing", sweep.grid.size() - std::ssize(points)},
                  {"points", points},
                  {"scenario", tree_of(sweep.scenario)}});
}

std::string to_json(const study::Goodput& goodput) {
  std::vector<std::string> warnings = goodput.scenario.findings.warnings;
  std::ranges::copy(goodput.healthy.warnings, std::back_inserter(warnings));
  Json json{{"status", name(goodput.run ? sim::Status::kComplete : goodput.healthy.status)},
            {"engine", goodput.healthy.engine},
            {"engine_reason", goodput.healthy.engine_reason},
            {"warnings", warnings},
            {"job", goodput.healthy.jobs[goodput.job].name},
            {"gpus", goodput.gpus},
            {"spare_gpus", goodput.terms.spare_gpus},
            {"period_s", goodput.terms.period_s}};
  if (goodput.run) json.update(long_run_tree(goodput));
  json["scenario"] = tree_of(goodput.scenario.resolved);
  return stamped(json);
}

std::string to_json(const study::Calibration& calibration,
                    const std::vector<std::string>& warnings) {
  Json tests = Json::array();
  for (const auto& series : calibration.series) tests.push_back(series_tree(series));
  return stamped({{"warnings", warnings},
                  {"settings", settings_tree(calibration.settings)},
                  {"fitted_error", or_null(calibration.mean_error(false))},
                  {"held_out_error", or_null(calibration.mean_error(true))},
                  {"tests", tests}});
}

std::string to_json(const study::StepCalibration& calibration,
                    const std::vector<std::string>& warnings) {
  Json runs = Json::array();
  for (const auto& [name, measured, before, after] : calibration.runs) {
    runs.push_back(
        {{"file", name}, {"measured_s", measured}, {"before_s", before}, {"after_s", after}});
  }
  const auto ends = [](training::ErrorRange range) { return Json::array({range.low, range.high}); };
  return stamped({{"warnings", warnings},
                  {"software", calibration.software},
                  {"start", calibration.start},
                  {"settings", settings_tree(calibration.settings)},
                  {"fitted_error", calibration.mean_error(&study::StepCalibration::Run::after)},
                  {"range_before", ends(calibration.range_before)},
                  {"range", ends(calibration.range_after)},
                  {"runs", runs}});
}

std::string to_json(const study::DciPlan& plan) { return stamped(dci_tree(plan)); }

std::string to_json(const study::PortSearch& search) {
  const sim::Result& single = search.single_site_result;
  Json json = search.plan ? dci_tree(*search.plan) : Json{{"ports_per_site", Json()}};
  json.update(
      {{"target_efficiency", search.efficiency},
       {"efficiency", Json()},
       {"engine", single.engine},
       {"warnings", search.scenario.findings.warnings},
       {"single_site", search.baseline},
       {"single_site_time_s", search.trials.empty() ? Json() : Json(to_seconds(single.time))},
       {"trials", Json::array()}});
  for (const auto& [ports, time, efficiency] : search.trials) {
    const Json share = time ? Json(efficiency) : Json();
    json["trials"].push_back({{"ports", ports},
                              {"time_s", time ? Json(to_seconds(*time)) : Json()},
                              {"efficiency", share}});
    if (!search.plan || search.plan->links.ports == ports) json["efficiency"] = share;
  }
  json["scenario"] = tree_of(search.scenario.resolved);
  return stamped(json);
}

}  // namespace sennit::report
