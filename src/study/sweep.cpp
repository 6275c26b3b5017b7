#include "study/sweep.h"

#include <algorithm>
#include <fstream>
#include <list>
#include <set>

#include <fmt/core.h>

#include "core/random.h"
#include "core/version.h"
#include "scenario/json.h"
#include "scenario/named_files.h"
#include "sim/run.h"

namespace sennit::study {
namespace {

std::uint64_t hash_text(std::uint64_t hash, std::string_view text) {
  for (const char letter : text)
    hash = mix(hash + kGoldenRatio) ^ static_cast<std::uint8_t>(letter);
  return hash_of(hash, text.size());
}

std::uint64_t hash_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string block(64_KiB, 0);
  std::uint64_t hash = 0;
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    hash = hash_text(hash, std::string_view(block).substr(0, file.gcount()));
  }
  return hash;
}

std::string stored_key(std::uint64_t fingerprint, std::string_view engine) {
  const std::string context = fmt::format("{} {} {}", kSweepFormat, version(), engine);
  return fmt::format("{:016x}", hash_text(fingerprint, context));
}

}  // namespace

SweepPlan::SweepPlan(const std::filesystem::path& scenario, Grid grid, bool allow_plugins)
    : path_(scenario),
      folder_(std::filesystem::absolute(scenario).parent_path()),
      file_(scenario.filename(), std::string(TextFile::read(scenario).text())),
      grid_(std::move(grid)),
      allow_plugins_(allow_plugins) {}

Sweep SweepPlan::prepare(const BatchOptions& options) {
  Sweep sweep{.grid = grid_};
  sweep.keys.resize(grid_.size());
  sweep.points.resize(grid_.size());
  sweep.own_faults.resize(grid_.size());
  std::optional<Faults> common_faults;
  std::set<std::filesystem::path> inputs{path_};
  std::vector<EnginePreference> preferences;
  std::vector<std::pair<std::int64_t, std::uint64_t>> fingerprints;
  for (std::int64_t point = 0; point < grid_.size(); ++point) {
    if (options.on_progress) options.on_progress(static_cast<double>(point), grid_.size());
    std::optional<scenario::Document> written;
    try {
      written = document(point);
      grid_.check_against(*written);
      const scenario::Scenario scenario = read_priced(*written);
      if (preferences.empty()) sweep.scenario = scenario.resolved;
      inputs.insert(scenario.findings.inputs.begin(), scenario.findings.inputs.end());
      preferences.push_back(preference_of(scenario, fmt::format("point {}", point)));
      fingerprints.emplace_back(point, fingerprint(*written, scenario));
      const Faults faults = faults_of(scenario.resolved);
      common_faults = common_to(faults, common_faults.value_or(faults));
      sweep.own_faults[point] = faults.size();
    } catch (const InputError& error) {
      sweep.points[point] = refused(error);
      const auto unread = written ? files_named_by(*written) : grid_.as_paths(point, folder_);
      inputs.insert(unread.begin(), unread.end());
    }
  }
  if (preferences.empty()) throw InputError(sweep.points.front()->message);

  sweep.engine = choose_engine(preferences);
  sweep.inputs.assign(inputs.begin(), inputs.end());
  for (std::size_t index = 0; index < fingerprints.size(); ++index) {
    const auto [point, hash] = fingerprints[index];
    sweep.own_faults[point] -= common_faults->size();
    try {
      // An engine that the point would not have chosen may refuse it.
      if (preferences[index].is_auto && preferences[index].engine != sweep.engine.name) {
        read_priced(document(point), sweep.engine.name);
      }
      sweep.keys[point] = stored_key(hash, sweep.engine.name);
    } catch (const InputError& error) {
      sweep.points[point] = refused(error);
    }
  }
  return sweep;
}

Point SweepPlan::run(std::int64_t point, const std::string& key, const std::string& engine,
                     int threads) {
  const auto failure = [](std::string_view cause) {
    return Point{std::string(Point::kFailed),
                 fmt::format("its input is not what the sweep began with{}; leave the files as "
                             "they are, the same on every machine",
                             cause)};
  };
  scenario::Scenario scenario;
  try {
    const scenario::Document written = document(point);
    scenario = read_priced(written, engine);
    file_hashes_.clear();
    if (stored_key(fingerprint(written, scenario), engine) != key) return failure("");
  } catch (const InputError& error) {
    return failure(fmt::format(" ({})", portable(error.what())));
  }

  sim::Result result;
  try {
    result = sim::run(scenario.simulation, {.threads = threads});
  } catch (const InputError& error) {
    return refused(error);
  }
  Point outcome = point_of(result, scenario, *scenario.prices);
  for (std::string& warning : outcome.warnings) warning = portable(warning);
  return outcome;
}

scenario::Document SweepPlan::document(std::int64_t point) const {
  return scenario::Document::parse(file_, folder_, grid_.settings(point))
      .allowing_plugins(allow_plugins_);
}

Point SweepPlan::refused(const InputError& error) const {
  return {std::string(Point::kBadInput), portable(error.what())};
}

std::uint64_t SweepPlan::fingerprint(const scenario::Document& document,
                                     const scenario::Scenario& scenario) {
  std::uint64_t hash = hash_text(0, scenario::print_json(document.root));
  // The document's own inputs come first, and are already merged into it.
  for (const auto& path : std::span(scenario.findings.inputs).subspan(document.inputs.size())) {
    const auto [known, is_new] = file_hashes_.try_emplace(path);
    if (is_new) known->second = hash_file(path);
    hash = hash_of(hash, known->second);
  }
  return hash;
}

std::string SweepPlan::portable(std::string message) const {
  const std::string prefix = folder_ / "";
  for (std::size_t at = 0; prefix != "/" && (at = message.find(prefix, at)) != std::string::npos;) {
    message.erase(at, prefix.size());
  }
  return grid_.reword(std::move(message));
}

std::vector<std::string> figure_names(const Sweep& sweep) {
  std::list<std::string> names;
  std::map<std::string_view, std::list<std::string>::iterator> places;
  for (const std::optional<Point>& point : sweep.points) {
    if (!point) continue;
    auto next = names.begin();
    for (const Figure& figure : point->figures) {
      const auto [place, is_new] = places.try_emplace(figure.name);
      if (is_new) place->second = names.insert(next, figure.name);
      next = std::next(place->second);
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace sennit::study
