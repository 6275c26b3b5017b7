#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/program.h"

namespace sennit::cli {
namespace {

using testing::HasSubstr;

constexpr std::string_view kOneNode = R"(
fabric = { gpus = 8, radix = 64, link_rate = "400Gbps" }
node = { gpu = "h100" }

[[job]]
kind = "training"
model = { layers = 8, hidden = 4096, heads = 32, ffn = 11008, vocabulary = 32000 }
global_batch = 16
recompute = "none"
)";

/// A stack that is a fifth slower than the default one, and whose attention is far slower.
constexpr std::string_view kHiddenStack =
    "--set software.speed=0.8 --set software.attention_speed=0.5";

class CalibrateSteps : public testing::Test {
 protected:
  std::string scenario(int sequence, std::string_view more = "") {
    const std::string text = fmt::format("{}sequence = {}\n{}\n", kOneNode, sequence, more);
    return folder.write(fmt::format("{}.toml", sequence), text);
  }
  nlohmann::json step(int sequence, std::string_view flags) {
    const std::string command = fmt::format("run '{}' --json - {}", scenario(sequence), flags);
    return nlohmann::json::parse(test::run_sennit(command).text)["jobs"][0]["training"];
  }
  std::string measured(int sequence) {
    const double seconds = step(sequence, kHiddenStack)["step_s"];
    return scenario(sequence, fmt::format(R"(measured_step = "{:.6f}s")", seconds));
  }
  static std::string refusal(const std::string& arguments) {
    const test::Outcome outcome = test::run_sennit("calibrate " + arguments + " 2>&1");
    EXPECT_EQ(outcome.status, 2);
    return outcome.text;
  }

  test::ScratchFolder folder;
  std::string fit = folder.path() / "fit.toml";
};

TEST_F(CalibrateSteps, ThreeRunsOfAHiddenStackPredictAFourthAndNarrowItsRange) {
  const nlohmann::json result = nlohmann::json::parse(
      test::run_sennit(fmt::format("calibrate --start-from=nemo '{}' '{}' '{}' --out '{}' --json -",
                                   measured(4096), measured(8192), measured(65'536), fit))
          .text);
  std::map<std::string, std::string> bases;
  for (const nlohmann::json& setting : result["settings"]) bases[setting["key"]] = setting["basis"];
  EXPECT_EQ(bases["software.speed"], "fitted");
  EXPECT_EQ(bases["software.attention_speed"], "fitted");
  EXPECT_EQ(bases["software.expert_speed"], "undetermined");
  EXPECT_EQ(bases["software.fabric_speed"], "undetermined");

  const double truth = step(32'768, kHiddenStack)["step_s"];
  const nlohmann::json before = step(32'768, "");
  const nlohmann::json after = step(32'768, fmt::format("--set 'include=[\"{}\"]'", fit));
  EXPECT_LT(before["step_s"].get<double>() / truth, 0.7);
  EXPECT_NEAR(after["step_s"].get<double>() / truth, 1, 0.02);
  const auto width = [](const nlohmann::json& training) {
    return training["step_range_s"][1].get<double>() / training["step_range_s"][0].get<double>();
  };
  EXPECT_LT(width(after), width(before));
}

TEST_F(CalibrateSteps, StartsFromAnotherStackIfThatExplainsTheRuns) {
  std::string runs;
  for (const int sequence : {256, 4096, 32'768}) {
    const double seconds = step(sequence, "--set job.0.software=nanotron")["step_s"];
    runs += " " + scenario(sequence, fmt::format(R"(measured_step = "{:.6f}s")", seconds));
  }
  const auto start = [&](const std::string& flags) {
    return nlohmann::json::parse(
        test::run_sennit("calibrate --json - " + flags + runs).text)["start"];
  };
  EXPECT_EQ(start("--out " + fit), "nanotron");
  EXPECT_THAT(test::contents_of(fit),
              HasSubstr(R"(attention_kernel = "portable"  # From nanotron)"));
  EXPECT_EQ(start("--start-from=nemo"), "nemo");
}

TEST_F(CalibrateSteps, RunsThatAreAllSlowAlikeArePutDownToSpeed) {
  std::string runs;
  for (const int sequence : {2048, 4096, 8192}) {
    const double seconds = step(sequence, "--set software.speed=0.33")["step_s"];
    runs += " " + scenario(sequence, fmt::format(R"(measured_step = "{:.6f}s")", seconds));
  }
  EXPECT_EQ(test::run_sennit("calibrate --start-from=nemo --out " + fit + runs).status, 0);
  const double truth = step(65'536, "--set software.speed=0.33")["step_s"];
  const double after = step(65'536, fmt::format("--set 'include=[\"{}\"]'", fit))["step_s"];
  EXPECT_NEAR(after / truth, 1, 0.05);
}

TEST_F(CalibrateSteps, OneRunFitsOneFigureAndRunsThatDisagreeWidenTheRange) {
  const nlohmann::json one =
      nlohmann::json::parse(test::run_sennit("calibrate --json - " + measured(4096)).text);
  EXPECT_EQ(std::ranges::count(one["settings"], "fitted",
                               [](const nlohmann::json& of) { return of["basis"]; }),
            1);
  const std::string arguments = scenario(4096, R"(measured_step = "0.2s")") + " " +
                                scenario(4097, R"(measured_step = "0.45s")");
  const nlohmann::json apart =
      nlohmann::json::parse(test::run_sennit("calibrate --json - " + arguments).text);
  EXPECT_GT(apart["range"][1], 1.5);
}

TEST_F(CalibrateSteps, RefusesWhatItCannotFit) {
  EXPECT_THAT(refusal(scenario(512)), HasSubstr("add measured_step"));
  const std::string run = scenario(1024, R"(measured_step = "1s")");
  EXPECT_THAT(
      refusal(run + " " + scenario(2048, "measured_step = \"1s\"\nsoftware = \"nanotron\"")),
      HasSubstr("different stacks"));
  EXPECT_THAT(refusal(run + " " + run), HasSubstr("the same run"));
  EXPECT_THAT(refusal(run + " nccl.log"), HasSubstr("calibrated apart"));
  EXPECT_THAT(refusal(run + " --gpu h100"), HasSubstr("describe logs"));
  EXPECT_THAT(refusal(run + " --set time_limit=1us"), HasSubstr("does not finish"));
  refusal(run + " --out " + run);
  EXPECT_THAT(test::contents_of(run), HasSubstr("measured_step"));
}

}  // namespace
}  // namespace sennit::cli
