#include <map>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/program.h"
#include "support/scenarios.h"

namespace sennit::cli {
namespace {

class ReportFlags : public testing::Test {
 protected:
  test::Outcome run(std::string_view flags) {
    return test::run_sennit(fmt::format("run '{}' {} 2>&1", scenario.string(), flags));
  }
  [[nodiscard]] std::string path(std::string_view name) const { return folder.path() / name; }

  std::string page(const std::string& flags) {
    const test::Outcome outcome = run(flags + " --report " + path("r.html"));
    EXPECT_EQ(outcome.status, 0) << outcome.text;
    return test::contents_of(path("r.html"));
  }

  static nlohmann::json data_of(const std::string& page) {
    const std::size_t start = page.find('>', page.find("id=\"data\"")) + 1;
    return nlohmann::json::parse(page.substr(start, page.find("</script", start) - start));
  }

  test::ScratchFolder folder;
  std::filesystem::path scenario = folder.write("s.toml", test::kSmallFabric);
};

TEST_F(ReportFlags, KeepUsersTextAsText) {
  const std::string name = "</script><!--<b>\\\"{{data}}";
  const std::string html =
      page(fmt::format("--set 'job.0.name={}' --timeline {}", name, path("t.json")));
  EXPECT_EQ(html.find("<b>\\"), std::string::npos);
  EXPECT_EQ(data_of(html)["result"]["jobs"][0]["name"], name);
  const auto trace = nlohmann::json::parse(test::contents_of(path("t.json")));
  EXPECT_EQ(trace["traceEvents"][0]["args"]["name"], name + ": critical path");
}

TEST_F(ReportFlags, SayThatAFaultWasNeverAvoidedIfOnlyItsRepairEndedTheLosses) {
  const std::string fault =
      R"(--set 'fault=[{kind="down",target="gpu31/plane*",at="10us",until="15us"}]')";
  EXPECT_THAT(run(fault).text, testing::HasSubstr("never"));
  EXPECT_EQ(data_of(page(fault))["drawn"]["never_avoided"], nlohmann::json::array({true}));
}

TEST_F(ReportFlags, GiveTheSamePageOnAnyNumberOfThreads) {
  const std::string busy =
      R"(--set fabric.gpus=512 --set fabric.radix=32 --set 'job=[{kind="permutation",size="200kB"},{kind="incast",senders=31,size="100kB"}]')";
  EXPECT_TRUE(page(busy + " --threads 1") == page(busy + " --threads 3"));
}

TEST_F(ReportFlags, TraceTheChosenRanksAndAPathWithNoGap) {
  const test::Outcome outcome = run(
      R"(--set 'job=[{kind="collective",op="all-to-all",size="1MB"}]' --timeline-ranks 2-3,30 --timeline - --json )" +
      path("r.json"));
  ASSERT_EQ(outcome.status, 0) << outcome.text;
  const auto trace = nlohmann::json::parse(outcome.text);
  std::vector<std::string> processes;
  std::map<int, double> ends;  // By thread.
  double critical = 0;
  for (const auto& event : trace["traceEvents"]) {
    if (event["name"] == "process_name") processes.push_back(event["args"]["name"]);
    if (event["ph"] != "X") continue;
    const double start = event["ts"];
    const double length = event["dur"];
    EXPECT_GE(start + 1e-6, std::exchange(ends[event["tid"]], start + length));
    if (event["pid"] == 1) critical += length;
  }
  using testing::EndsWith;
  EXPECT_THAT(processes, testing::ElementsAre(EndsWith("critical path"), EndsWith("2 (gpu2)"),
                                              EndsWith("3 (gpu3)"), EndsWith("30 (gpu30)")));
  const double time = nlohmann::json::parse(test::contents_of(path("r.json")))["time_s"];
  EXPECT_NEAR(critical, time * 1e6, 0.002);
}

TEST_F(ReportFlags, RefuseWhatTheyCannotHonour) {
  const std::string trace = "--timeline " + path("t");
  for (const auto& [flags, complaint] :
       std::map<std::string, std::string>{{"--report -", "needs a file's name"},
                                          {trace + " --report " + path("t"), "the same file"},
                                          {"--timeline - --json -", "the same file"},
                                          {"--timeline-ranks 1", "add --timeline"},
                                          {trace + " --timeline-ranks 32", "the last rank, 31"},
                                          {trace + " --timeline-ranks 1,x", "like 0-7,64"}}) {
    const test::Outcome outcome = run(flags);
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_THAT(outcome.text, testing::HasSubstr(complaint));
  }
}

}  // namespace
}  // namespace sennit::cli
