#include "study/sweep_folder.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "core/version.h"
#include "io/csv.h"
#include "io/output_file.h"
#include "scenario/json.h"
#include "study/settings.h"

namespace sennit::study {
namespace {

namespace fs = std::filesystem;

std::string manifest_of(const Sweep& sweep) {
  Value::Array axes;
  for (const auto& [key, choices] : sweep.grid.axes()) {
    Value::Array values;
    for (const Grid::Choice& choice : choices) values.push_back(choice.value);
    axes.push_back({Value::Table{{"key", {key}}, {"values", {std::move(values)}}}});
  }
  Value::Array keys;
  for (const std::string& key : sweep.keys) keys.push_back({key});
  return scenario::print_json({Value::Table{{"format", {kSweepFormat}},
                                            {"version", {std::string(version())}},
                                            {"engine", {sweep.engine.name}},
                                            {"vary", {std::move(axes)}},
                                            {"zip", {sweep.grid.is_zipped()}},
                                            {"scenario", sweep.scenario},
                                            {"points", {std::move(keys)}}}});
}

std::vector<std::string> varied_cells(const Grid& grid, std::int64_t point) {
  std::vector<std::string> cells;
  for (std::size_t axis = 0; axis < grid.axes().size(); ++axis) {
    const Value& value = grid.choice(point, axis).value;
    cells.push_back(value.as<std::int64_t>() != nullptr || value.as<double>() != nullptr
                        ? to_text(value)
                        : csv_cell(to_text(value)));
  }
  return cells;
}

void write_table(const Sweep& sweep, OutputFile& file) {
  const std::vector<Grid::Axis>& axes = sweep.grid.axes();
  const bool shows_engine = std::ranges::count(axes, "engine", &Grid::Axis::key) == 0;
  const std::vector<std::string> names = figure_names(sweep);
  std::map<std::string_view, std::size_t> columns;
  for (const std::string& name : names) columns.emplace(name, columns.size());

  const auto words = [](const std::vector<std::string>& list) {
    return csv_cell(fmt::to_string(fmt::join(list, " ")));
  };

  file.write("point,");
  for (const Grid::Axis& axis : axes) file.write(csv_cell(axis.key) + ',');
  file.write(shows_engine ? "status,engine," : "status,");
  for (const std::string& name : names) file.write(csv_cell(name) + ',');
  file.write("ruled_out,estimates,digest,message\n");

  for (std::int64_t index = 0; index < sweep.grid.size(); ++index) {
    const std::optional<Point>& point = sweep.points[index];
    if (!point) continue;
    std::vector<std::string> cells = varied_cells(sweep.grid, index);
    cells.push_back(csv_cell(point->status));
    if (shows_engine) cells.push_back(csv_cell(point->engine));
    const std::size_t first_figure = cells.size();
    cells.resize(first_figure + names.size());
    for (const auto& [name, value, is_estimate] : point->figures) {
      if (value) cells[first_figure + columns.at(name)] = fmt::format("{}", *value);
    }
    file.write(fmt::format("{},{},{},{},{},{}\n", index, fmt::join(cells, ","),
                           words(sweep.ruled_out(index)), words(point->estimates()),
                           csv_cell(point->digest), csv_cell(point->message)));
  }
}

}  // namespace

SweepFolder::SweepFolder(fs::path path, const Sweep& sweep) : path_(std::move(path)) {
  if (path_.empty() || path_ == "-") throw InputError("--out needs a folder's name");
  check_ownership();
  std::error_code error;
  fs::create_directories(path_ / "points", error);
  if (error) {
    throw InputError({path_.string()}, fmt::format("cannot be made a folder: {}", error.message()));
  }
  for (const fs::path& file : {table_path(), manifest_path()}) {
    const OutputFile checked_early(file, sweep.inputs);
  }
}

void SweepFolder::check_ownership() const {
  const auto refuse = [](const fs::path& file) {
    throw InputError({file.string()}, "is not a sweep's, and would be lost; choose another --out");
  };
  // Another shard may be writing the manifest and then the table, so look for the table first.
  std::error_code missing;
  const bool has_table = fs::exists(table_path(), missing);
  if (!fs::exists(manifest_path(), missing)) {
    if (has_table) refuse(table_path());
    return;
  }
  const Value manifest = scenario::parse_json(TextFile::read(manifest_path()));
  const Value* format = manifest.find("format");
  if (format == nullptr || format->as<std::int64_t>() == nullptr) refuse(manifest_path());
  if (*format->as<std::int64_t>() > kSweepFormat) {
    throw InputError({manifest_path().string()},
                     fmt::format("has format {}, and this program reads format {}; upgrade Sennit, "
                                 "or choose another --out",
                                 format->brief(), kSweepFormat));
  }
  if (manifest.find("vary") == nullptr) refuse(manifest_path());
}

bool SweepFolder::load(Sweep& sweep) const {
  bool changed = false;
  for (std::size_t index = 0; index < sweep.points.size(); ++index) {
    std::optional<Point>& point = sweep.points[index];
    if (point && point->status != Point::kFailed) continue;
    std::optional<Point> stored;
    try {
      stored = decode_point(TextFile::read(point_path(sweep.keys[index])).text());
    } catch (const InputError&) {
      continue;  // A missing or damaged point is simply run.
    }
    if (!stored || stored == point) continue;
    point = std::move(stored);
    changed = true;
  }
  return changed;
}

void SweepFolder::store(const std::string& key, const Point& point) const {
  OutputFile(point_path(key)).save(encode(point));
}

void SweepFolder::publish(Sweep& sweep) const {
  OutputFile(manifest_path()).save(manifest_of(sweep));
  load(sweep);
  // Shards race to write the table. Each looks for new points after writing, and writes again if it
  // finds any, so the last table written is complete.
  do {
    OutputFile file(table_path());
    write_table(sweep, file);
    file.commit();
  } while (load(sweep));
}

fs::path SweepFolder::point_path(const std::string& key) const {
  return path_ / "points" / (key + ".json");
}

}  // namespace sennit::study
