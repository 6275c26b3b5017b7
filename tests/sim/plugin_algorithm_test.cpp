// An algorithm from outside the tree, added to a registry as a plug-in would add it.

#include <bit>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "sennit/plugin/algorithm.hpp"
#include "sim/run.h"
#include "support/errors.h"
#include "support/scenarios.h"

namespace sennit::test {
namespace {

using collective::Action;
using collective::Algorithm;
using collective::Shape;
using collective::Step;

/// Recursive doubling of whole arrays, which is right only for a power of two.
int count_doublings(const Shape& shape) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(shape.ranks - 1)) -
                          shape.parameters[0]);
}

void fill_doubling(const Shape& shape, int rank, int step, Step& out) {
  const collective::Transfer swap{rank ^ (1 << step), 0,
                                  std::min(shape.slices.elements(), shape.parameters[1]),
                                  Action::kReduce};
  out.sends.push_back(swap);
  out.receives.push_back(swap);
}

constexpr collective::Pattern kDoublings{count_doublings, fill_doubling};
constexpr std::array kDoublingKeys = {
    Key{"skip", Key::Integer{0, 1, 0}, "Steps to leave out."},
    Key{"cap", Key::Integer{.fallback = 1 << 30}, "The longest message."}};
constexpr Algorithm kDoubling{
    .name = "doubling",
    .keys = kDoublingKeys,
    .read =
        [](Settings& job) {
          return collective::Parameters{job.integer("skip"), job.integer("cap")};
        },
    .all_reduce = {forwards(kDoublings)},
    .graph = collective::Graph::kHypercube};

scenario::Scenario with_doubling(const std::string& engine, std::string_view keys) {
  Registry registry = scenario::built_in_components();
  registry.add(kDoubling);
  const std::vector<std::string> settings = {
      "engine=" + engine, fmt::format(R"(job=[{{kind="collective",size="1MB",{}}}])", keys)};
  return read_scenario(
      scenario::Document::parse({"test.toml", std::string(kSmallFabric)}, ".", settings), registry);
}

TEST(PluginAlgorithm, RunsOnBothEngines) {
  for (const std::string engine : {"packet", "flow"}) {
    const sim::Result result =
        sim::run(with_doubling(engine, R"(algorithm="doubling",placement="0-7")").simulation);
    // Each of eight ranks sends its array three times, at 100 GB/s at best.
    EXPECT_EQ(result.jobs[0].completed_flows, 8 * 3) << engine;
    EXPECT_GT(result.jobs[0].time, 30us) << engine;
    EXPECT_LT(result.jobs[0].time, 90us) << engine;
  }
}

TEST(PluginAlgorithm, IsRefusedByNameWithTheCheckersFinding) {
  const auto refusal = [](std::string_view keys) {
    return refusal_of([&] { with_doubling("flow", keys); });
  };
  using testing::ContainsRegex;
  EXPECT_THAT(refusal(R"(algorithm="doubling",placement="0-5")"),
              ContainsRegex("doubling.* on 6 ranks: .* cannot have rank 6 as a peer"));
  EXPECT_THAT(refusal(R"(algorithm="doubling",placement="0-7",skip=1)"),
              ContainsRegex("doubling.* rank 0 lacks rank 4's"));
  // It is right for the small arrays of a proof, and wrong for the megabyte that is simulated.
  EXPECT_THAT(refusal(R"(algorithm="doubling",placement="0-7",cap=1000)"),
              ContainsRegex("doubling.* receives 3000 elements, and needs 1000000"));
  EXPECT_THAT(refusal(R"(algorithm="ring",skip=1)"),
              ContainsRegex(R"(skip.* is for the algorithm "doubling")"));
}

}  // namespace
}  // namespace sennit::test
