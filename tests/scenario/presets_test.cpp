#include "scenario/presets.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "scenario/read_node.h"
#include "support/files.h"
#include "support/scenarios.h"

namespace sennit::scenario {
namespace {

/// Each setting of a resolved table, in outline.
void list_settings(const Value& table, const std::string& path, std::vector<std::string>& lines) {
  for (const auto& [key, value] : *table.as<Value::Table>()) {
    if (value.as<Value::Table>() != nullptr) {
      list_settings(value, fmt::format("{}{}.", path, key), lines);
    } else if (key != "gpu") {
      lines.push_back(fmt::format("{}{} = {}", path, key, value.brief()));
    }
  }
}

std::vector<std::string> node_settings(const std::string& setting) {
  std::vector<std::string> lines;
  list_settings(*test::scenario_with({setting, "node.gpus=4"}).resolved.find("node"), "", lines);
  return lines;
}

TEST(Presets, AnIncludedCopyOfAGpuIsThatGpu) {
  const test::ScratchFolder folder;
  for (const Preset& preset : presets()) {
    if (preset.folder() != "gpus") continue;
    const std::filesystem::path copy = folder.write("copy.toml", std::string(preset.text));
    EXPECT_EQ(node_settings(fmt::format("include=[\"{}\"]", copy.string())),
              node_settings(fmt::format("node.gpu={}", preset.name())));
    EXPECT_EQ(preset_node(preset.name()).gpu, preset.name());
  }
}

TEST(Presets, AGpuHasWhatItsFileStatesAndTheRestOfItsBase) {
  const workload::Node small = preset_node("a100-40gb");
  EXPECT_EQ(small.memory, 40_GiB);
  EXPECT_EQ(small.flops, 312e12);
  EXPECT_EQ(small.fp8_flops, 0);
  EXPECT_EQ(small.launch, preset_node("h100").launch);
  for (const std::string_view gpu : gpu_names()) {
    const workload::Node node = preset_node(gpu);
    EXPECT_EQ(node.microscaling, node.fp4_flops > node.fp8_flops) << gpu;
  }
}

}  // namespace
}  // namespace sennit::scenario
