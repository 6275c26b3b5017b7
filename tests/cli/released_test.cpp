// What was written or stored with a released format must still be accepted.

#include <map>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "cli/as_toml.h"
#include "core/strings.h"
#include "core/version.h"
#include "study/point.h"
#include "support/files.h"
#include "support/program.h"

namespace sennit::cli {
namespace {

class Released : public testing::TestWithParam<const char*> {
 protected:
  Released() {
    std::filesystem::copy(std::filesystem::path(SENNIT_SOURCE_DIR) / "tests/released" / GetParam(),
                          folder.path(), std::filesystem::copy_options::recursive);
  }

  [[nodiscard]] std::string path(std::string_view name) const { return folder.path() / name; }
  [[nodiscard]] nlohmann::json stored(std::string_view name) const {
    return nlohmann::json::parse(test::contents_of(path(name)));
  }
  static nlohmann::json answer_to(const std::string& arguments) {
    const test::Outcome outcome = test::run_sennit(arguments + " --json -");
    EXPECT_EQ(outcome.status, 0) << arguments;
    return nlohmann::json::parse(outcome.text);
  }

  test::ScratchFolder folder;
};

/// Figures may be corrected and fields added, but none may go or change its type.
void expect_fields_of(const nlohmann::json& old, const nlohmann::json& now,
                      const std::string& where = "") {
  if (old.is_null() || now.is_null()) return;
  ASSERT_STREQ(old.type_name(), now.type_name()) << where;
  if (old.is_array() && !old.empty() && !now.empty()) expect_fields_of(old[0], now[0], where);
  if (!old.is_object()) return;
  for (const auto& [key, member] : old.items()) {
    ASSERT_TRUE(now.contains(key)) << where << '.' << key;
    expect_fields_of(member, now[key], fmt::format("{}.{}", where, key));
  }
}

TEST_P(Released, AScenarioRunsAndItsResultKeepsEveryField) {
  expect_fields_of(stored("result.json"), answer_to("run " + path("scenario.toml")));
}

TEST_P(Released, TheScenarioInAResultRunsAgain) {
  const nlohmann::json old = stored("result.json");
  folder.write("resolved.toml", as_toml_file(old["scenario"]));
  const nlohmann::json now = answer_to("run " + path("resolved.toml"));
  EXPECT_EQ(now["status"], "complete");
  // The stored scenario spells out its defaults, so none of its values may have been replaced.
  for (const nlohmann::json& change : nlohmann::json::diff(old["scenario"], now["scenario"])) {
    EXPECT_EQ(change["op"], "add") << change;
  }
}

TEST_P(Released, AScheduleKeepsEveryFieldAndGetsNoLonger) {
  const nlohmann::json old = stored("schedule.json");
  const nlohmann::json now = answer_to(
      "plan optical --switches 2 --rate 400Gbps --reconfiguration 10us " + path("demand.csv"));
  expect_fields_of(old, now);
  EXPECT_LE(now["makespan"].get<double>(), old["makespan"].get<double>() * (1 + 1e-9));
}

TEST_P(Released, ASweepFolderOpensAndKeepsItsPointsAndColumns) {
  const nlohmann::json points = stored("sweep/sweep.json")["points"];
  const std::string old = test::contents_of(path("sweep/results.csv"));
  answer_to(fmt::format("sweep {} --vary transport.kind=mrc,roce --out {}", path("scenario.toml"),
                        path("sweep")));
  ASSERT_EQ(points.size(), 2);
  for (const nlohmann::json& name : points) {
    const std::string file = fmt::format("sweep/points/{}.json", name.get<std::string>());
    EXPECT_TRUE(study::decode_point(test::contents_of(path(file))).value().is_complete());
  }
  const std::string now = test::contents_of(path("sweep/results.csv"));
  EXPECT_THAT(split(split(now, '\n')[0], ','),
              testing::IsSupersetOf(split(split(old, '\n')[0], ',')));
}

/// One row of a table that has no quotes, by column.
std::map<std::string, std::string> row_of(const std::string& table, std::size_t row) {
  const auto lines = split(table, '\n');
  const auto names = split(lines.at(0), ',');
  const auto cells = split(lines.at(1 + row), ',');
  std::map<std::string, std::string> named;
  for (std::size_t column = 0; column < names.size(); ++column) {
    named.emplace(names[column], cells.at(column));
  }
  return named;
}

TEST_P(Released, ASweepResumesAndLeavesEmptyTheFiguresThatItsPointsNeverStored) {
  // Points are stored under a hash of their input and of the version, so a later one runs them
  // anew.
  const bool is_reusable = stored("sweep/sweep.json")["version"] == version();
  const auto old_row = row_of(test::contents_of(path("sweep/results.csv")), 0);
  std::filesystem::remove(path(fmt::format(
      "sweep/points/{}.json", stored("sweep/sweep.json")["points"][1].get<std::string>())));
  const test::Outcome outcome = test::run_sennit(fmt::format(
      "sweep {} --vary transport.kind=mrc,roce --out {}", path("scenario.toml"), path("sweep")));
  EXPECT_THAT(outcome.text, testing::HasSubstr(is_reusable ? "Ran 1 point " : "Ran 2 points"));

  const std::string table = test::contents_of(path("sweep/results.csv"));
  EXPECT_EQ(row_of(table, 1).at("network.headroom_overflows"), "0");
  if (!is_reusable) return;
  for (const auto& [name, cell] : row_of(table, 0)) {
    EXPECT_EQ(cell, old_row.contains(name) ? old_row.at(name) : "") << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, Released, testing::Values("v1"));

}  // namespace
}  // namespace sennit::cli
