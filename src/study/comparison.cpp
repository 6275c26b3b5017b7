#include "study/comparison.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "scenario/named_files.h"
#include "study/point.h"
#include "study/settings.h"
#include "study/verdict.h"

namespace sennit::study {
namespace {

/// Names the files by the shortest form of their paths that tells them all apart.
std::vector<std::string> names_of_files(std::span<const std::string> files) {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const std::string& file : files) names.push_back(std::filesystem::path(file).stem());
  if (std::set(names.begin(), names.end()).size() == names.size()) return names;
  names.assign(files.begin(), files.end());
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (std::ranges::count(files, files[index]) > 1) names[index] += fmt::format("#{}", index + 1);
  }
  return names;
}

/// A bare number is unclear in a sentence, so `with_keys` puts the last part of its key before it.
std::string values_at(const Grid& grid, std::int64_t point, bool with_keys) {
  std::vector<std::string> values;
  values.reserve(grid.axes().size());
  for (std::size_t axis = 0; axis < grid.axes().size(); ++axis) {
    const Value& value = grid.choice(point, axis).value;
    const std::string& key = grid.axes()[axis].key;
    const bool is_keyed = with_keys && value.as<std::string>() == nullptr;
    values.push_back((is_keyed ? key.substr(key.rfind('.') + 1) + '=' : "") + to_text(value));
  }
  return fmt::format("{}", fmt::join(values, "/"));
}

/// Names all designs in the same style: the most detailed one that is short and tells them apart.
std::vector<std::string> names_of_points(const Grid& grid) {
  constexpr std::size_t kMaxNameLength = 24;
  const auto is_short = [](const std::string& name) { return name.size() <= kMaxNameLength; };
  std::vector<std::string> names(grid.size());
  for (const bool with_keys : {true, false}) {
    for (std::int64_t point = 0; point < grid.size(); ++point) {
      names[point] = values_at(grid, point, with_keys);
    }
    const bool are_distinct = std::set(names.begin(), names.end()).size() == names.size();
    if (are_distinct && std::ranges::all_of(names, is_short)) return names;
  }
  for (std::int64_t point = 0; point < grid.size(); ++point) {
    names[point] = fmt::format("#{}", point + 1);
  }
  return names;
}

std::string design_name(const std::string& file, const std::string& point) {
  return file.empty() || point.empty() ? file + point : file + ':' + point;
}

bool is_one_file(std::string_view key, const std::optional<std::string>& one,
                 const std::optional<std::string>& other) {
  std::error_code missing;
  return one && other && scenario::names_files(key.substr(key.rfind('.') + 1)) &&
         std::filesystem::equivalent(*one, *other, missing);
}

/// A refused design has only the settings that it states.
std::vector<Difference> settings_of(std::span<const Design> designs,
                                    std::span<const scenario::Document> documents) {
  std::vector<Difference> rows;
  std::map<std::string, std::size_t> row_of;
  std::map<std::string_view, std::size_t> table_order;
  for (std::size_t design = 0; design < designs.size(); ++design) {
    const bool is_refused = designs[design].is_refused();
    for (const auto& [key, text] :
         flatten(is_refused ? documents[design].root : designs[design].scenario.resolved)) {
      const auto [row, is_new] = row_of.try_emplace(key, rows.size());
      if (is_new) rows.push_back({key, std::vector<std::optional<std::string>>(designs.size())});
      rows[row->second].values[design] = text;
      const std::string_view lasting_key = row->first;
      table_order.try_emplace(lasting_key.substr(0, key.find('.')), table_order.size());
    }
  }
  std::ranges::sort(rows, {}, [&](const Difference& row) {
    return std::pair(table_order.at(std::string_view(row.key).substr(0, row.key.find('.'))),
                     row_of.at(row.key));
  });
  return rows;
}

std::vector<Difference> differences_of(std::span<const Design> designs,
                                       std::span<const scenario::Document> documents) {
  const std::size_t first =
      std::ranges::find(designs, false, &Design::is_refused) - designs.begin();
  std::set<std::string> stated;
  std::map<std::string, std::optional<std::string>> as_first_states;
  for (std::size_t design = 0; design < designs.size(); ++design) {
    for (const auto& [key, text] : flatten(documents[design].root)) {
      stated.insert(key);
      if (design == first) as_first_states[key] = text;
    }
  }
  std::vector<Difference> rows = settings_of(designs, documents);
  std::erase_if(rows, [&](const Difference& row) {
    for (std::size_t design = 0; design < designs.size(); ++design) {
      const std::optional<std::string>& value = row.values[design];
      if (value == row.values[first] || is_one_file(row.key, value, row.values[first])) continue;
      if (!designs[design].is_refused() || value != as_first_states[row.key]) return false;
    }
    return true;
  });
  for (Difference& row : rows) {
    // Few scenarios state the number of tiers, but a difference in it matters.
    row.is_implied = !stated.contains(row.key) && row.key != "fabric.tiers";
  }
  return rows;
}

InputError refusal_of(const Design& design) {
  return InputError(fmt::format("{} (in {})", design.refusal, design.name));
}

void require_one_accepted(std::span<const Design> designs) {
  if (std::ranges::all_of(designs, &Design::is_refused)) throw refusal_of(designs.front());
}

/// Returns whether the design's file could be loaded.
bool read_design(const std::string& file, const Grid& grid, std::int64_t point, bool allow_plugins,
                 Design& design, scenario::Document& document) {
  try {
    document = scenario::Document::load(file, grid.settings(point)).allowing_plugins(allow_plugins);
  } catch (const InputError& error) {
    design.refusal = grid.reword(error.what());
    return false;
  }
  grid.check_against(document);
  try {
    design.scenario = read_priced(document);
  } catch (const InputError& error) {
    design.refusal = grid.reword(error.what());
  }
  return true;
}

/// A design may be refused only now, by an engine that it would not have chosen.
void use_common_engine(Comparison& comparison, const Grid& grid,
                       std::span<const scenario::Document> documents) {
  std::vector<EnginePreference> preferences;
  for (const Design& design : comparison.designs) {
    if (!design.is_refused()) preferences.push_back(preference_of(design.scenario, design.name));
  }
  comparison.engine = choose_engine(preferences);
  auto preference = preferences.begin();
  for (std::size_t index = 0; index < documents.size(); ++index) {
    Design& design = comparison.designs[index];
    if (design.is_refused() || !preference++->is_auto) continue;
    try {
      design.scenario = read_priced(documents[index], comparison.engine.name);
      design.scenario.simulation.engine_reason = comparison.engine.reason;
    } catch (const InputError& error) {
      design.refusal = grid.reword(error.what());
    }
  }
}

void find_own_faults(std::span<Design> designs) {
  std::optional<Faults> common;
  for (Design& design : designs) {
    if (design.is_refused()) continue;
    design.faults = faults_of(design.scenario.resolved);
    common = common_to(design.faults, common.value_or(design.faults));
  }
  for (Design& design : designs)
    design.has_own_fault = !design.is_refused() && design.faults != common;
}

}  // namespace

std::optional<double> slowdown_of(const Comparison& comparison, const Design& design) {
  if (!design.without_fault || !design.is_complete()) return std::nullopt;
  const Design& healthy = comparison.designs[*design.without_fault];
  if (!healthy.is_complete() || healthy.result.time == 0s) return std::nullopt;
  return to_seconds(design.result.time) / to_seconds(healthy.result.time) - 1;
}

Comparison prepare_comparison(std::span<const std::string> files, const Grid& grid,
                              bool allow_plugins) {
  const std::int64_t count = std::ssize(files) * grid.size();
  if (count < 2) {
    throw InputError(grid.axes().empty()
                         ? "there is nothing to compare with; name two scenarios, or add --vary"
                         : "there is nothing to compare with, since --vary has one value; write a "
                           "list like 1,2,4 or 1..4");
  }
  if (count > kMaxDesigns) {
    throw InputError(
        fmt::format("{} designs are more than the {} that a table holds; use `sennit "
                    "sweep`, or compare fewer",
                    count, kMaxDesigns));
  }

  Comparison comparison{.inputs = {files.begin(), files.end()}};
  std::vector<Design>& designs = comparison.designs;
  std::vector<scenario::Document> documents;
  const std::vector<std::string> names = names_of_files(files);
  const std::vector<std::string> point_names = names_of_points(grid);
  for (std::size_t file = 0; file < files.size(); ++file) {
    bool is_loaded = false;
    for (std::int64_t point = 0; point < grid.size(); ++point) {
      Design& design = designs.emplace_back();
      design.name = design_name(files.size() == 1 ? "" : names[file], point_names[point]);
      const bool loads =
          read_design(files[file], grid, point, allow_plugins, design, documents.emplace_back());
      is_loaded |= loads;
      std::vector<std::filesystem::path> inputs = design.scenario.findings.inputs;
      if (design.is_refused()) {
        inputs = loads ? files_named_by(documents.back())
                       : grid.as_paths(point, std::filesystem::path(files[file]).parent_path());
      }
      comparison.inputs.insert(comparison.inputs.end(), inputs.begin(), inputs.end());
    }
    if (!is_loaded) throw refusal_of(designs[file * grid.size()]);
  }
  require_one_accepted(designs);
  use_common_engine(comparison, grid, documents);
  require_one_accepted(designs);
  for (Design& design : designs) {
    if (design.is_refused()) continue;
    design.bill = make_bill(design.scenario.simulation, *design.scenario.prices);
  }
  comparison.differences = differences_of(designs, documents);
  return comparison;
}

void run_comparison(Comparison& comparison, const BatchOptions& options) {
  std::vector<Design*> accepted;
  std::vector<sim::Simulation> simulations;
  for (Design& design : comparison.designs) {
    if (design.is_refused()) continue;
    accepted.push_back(&design);
    simulations.push_back(design.scenario.simulation);
  }
  std::vector<sim::Result> results =
      run_all(simulations, options,
              [&](int run, const InputError& error) { accepted[run]->refusal = error.what(); });
  require_one_accepted(comparison.designs);
  for (std::size_t index = 0; index < results.size(); ++index) {
    Design& design = *accepted[index];
    design.result = std::move(results[index]);
    const std::vector<std::string>& earlier = design.scenario.findings.warnings;
    design.result.warnings.insert(design.result.warnings.begin(), earlier.begin(), earlier.end());
  }
  find_own_faults(comparison.designs);
  for (Design& design : comparison.designs) {
    design.ruled_out = design.is_refused() ? reasons_against(Point::kBadInput, {}, false)
                                           : reasons_against(name(design.result.status),
                                                             figures_of(design.result, design.bill),
                                                             design.has_own_fault);
  }
  judge(comparison);
}

}  // namespace sennit::study
