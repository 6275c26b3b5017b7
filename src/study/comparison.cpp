#include "study/comparison.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "scenario/named_files.h"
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

bool names_one_file(const Difference& row) {
  const auto is_the_first = [&](const std::optional<std::string>& path) {
    std::error_code missing;
    return path && std::filesystem::equivalent(*path, row.values.front().value_or(""), missing);
  };
  return scenario::names_files(row.key.substr(row.key.rfind('.') + 1)) &&
         std::ranges::all_of(row.values, is_the_first);
}

std::vector<Difference> differences_of(std::span<const Design> designs,
                                       std::span<const scenario::Document> documents) {
  std::vector<Difference> rows;
  std::map<std::string, std::size_t> row_of;
  std::map<std::string_view, std::size_t> table_order;
  std::set<std::string> stated;
  for (std::size_t design = 0; design < designs.size(); ++design) {
    for (const Setting& setting : flatten(documents[design].root)) stated.insert(setting.key);
    for (const auto& [key, text] : flatten(designs[design].scenario.resolved)) {
      const auto [row, is_new] = row_of.try_emplace(key, rows.size());
      if (is_new) rows.push_back({key, std::vector<std::optional<std::string>>(designs.size())});
      rows[row->second].values[design] = text;
      const std::string_view lasting_key = row->first;
      table_order.try_emplace(lasting_key.substr(0, key.find('.')), table_order.size());
    }
  }
  std::erase_if(rows, [](const Difference& row) {
    return std::ranges::count(row.values, row.values.front()) == std::ssize(row.values) ||
           names_one_file(row);
  });
  std::ranges::sort(rows, {}, [&](const Difference& row) {
    return std::pair(table_order.at(std::string_view(row.key).substr(0, row.key.find('.'))),
                     row_of.at(row.key));
  });
  for (Difference& row : rows) {
    // Few scenarios state the number of tiers, but a difference in it matters.
    row.is_implied = !stated.contains(row.key) && row.key != "fabric.tiers";
  }
  return rows;
}

}  // namespace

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

  Comparison comparison;
  std::vector<scenario::Document> documents;
  std::vector<EnginePreference> preferences;
  const std::vector<std::string> names = names_of_files(files);
  const std::vector<std::string> point_names = names_of_points(grid);
  for (std::int64_t index = 0; index < count; ++index) {
    const std::int64_t file = index / grid.size();
    const std::int64_t point = index % grid.size();
    Design& design = comparison.designs.emplace_back();
    design.name = design_name(files.size() == 1 ? "" : names[file], point_names[point]);
    try {
      documents.push_back(scenario::Document::load(files[file], grid.settings(point))
                              .allowing_plugins(allow_plugins));
      grid.check_against(documents.back());
      design.scenario = read_priced(documents.back());
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} (in {})", grid.reword(error.what()), design.name));
    }
    preferences.push_back(preference_of(design.scenario, design.name));
  }

  comparison.engine = choose_engine(preferences);
  for (std::int64_t index = 0; index < count; ++index) {
    Design& design = comparison.designs[index];
    if (preferences[index].is_auto) {
      design.scenario = read_priced(documents[index], comparison.engine.name);
      design.scenario.simulation.engine_reason = comparison.engine.reason;
    }
    design.bill = make_bill(design.scenario.simulation, *design.scenario.prices);
  }
  comparison.differences = differences_of(comparison.designs, documents);
  return comparison;
}

void run_comparison(Comparison& comparison, const BatchOptions& options) {
  std::vector<sim::Simulation> simulations;
  simulations.reserve(comparison.designs.size());
  for (const Design& design : comparison.designs) simulations.push_back(design.scenario.simulation);
  std::vector<sim::Result> results = run_all(simulations, options);
  for (std::size_t index = 0; index < results.size(); ++index) {
    Design& design = comparison.designs[index];
    design.result = std::move(results[index]);
    const std::vector<std::string>& earlier = design.scenario.findings.warnings;
    design.result.warnings.insert(design.result.warnings.begin(), earlier.begin(), earlier.end());
  }
  comparison.verdict = judge(comparison);
}

}  // namespace sennit::study
