#include "comm/algorithm_table.h"

#include <gtest/gtest.h>

namespace sennit::comm {
namespace {

std::string_view chosen(std::vector<CostRow> costs, Operation operation, std::size_t bytes,
                        bool fp8 = false) {
  Call call{.operation = operation, .fp8 = fp8};
  AlgorithmTable(collective::built_in_algorithms(), std::move(costs))
      .choose(call, SENNIT_ALGORITHM_AUTO, bytes);
  return kAlgorithmNames[call.algorithm];
}

TEST(AlgorithmTable, GivesAnAllReducesTwoNamesForOnePlanOneNumber) {
  const AlgorithmTable table(collective::built_in_algorithms(), cpu_costs(4, false));
  Call call{.operation = Operation::kAllReduce};
  table.choose(call, SENNIT_ALGORITHM_DIRECT, 1_MiB);
  EXPECT_EQ(call.algorithm, SENNIT_ALGORITHM_DDA_TREE);
}

TEST(AlgorithmTable, ChangesAlgorithmAtTheSizesThatTheManualGives) {
  const auto expect_flat_up_to = [](const std::vector<CostRow>& costs, std::size_t bytes) {
    EXPECT_EQ(chosen(costs, Operation::kAllReduce, bytes), "dda-flat") << bytes;
    EXPECT_EQ(chosen(costs, Operation::kAllReduce, bytes + 1), "dda-tree") << bytes;
    EXPECT_EQ(chosen(costs, Operation::kAllReduce, 8, true), "dda-tree");
  };
  expect_flat_up_to(cpu_costs(8, false), 32_KiB / 6);
  expect_flat_up_to(cpu_costs(2, true), 1_MiB);
  expect_flat_up_to(cpu_costs(4096, true), 8);
  expect_flat_up_to(gpu_costs(8), 200_KiB);
  EXPECT_EQ(chosen(cpu_costs(2, false), Operation::kAllReduce, 1_GiB), "dda-flat");
  EXPECT_EQ(chosen(gpu_costs(2), Operation::kAllReduce, 1_GiB), "dda-flat");

  EXPECT_EQ(chosen(cpu_costs(8, true), Operation::kBroadcast, 1_MiB - 1), "direct");
  EXPECT_EQ(chosen(cpu_costs(8, true), Operation::kBroadcast, 1_MiB), "ring");
  EXPECT_EQ(chosen(cpu_costs(8, false), Operation::kBroadcast, 1_GiB), "direct");
}

}  // namespace
}  // namespace sennit::comm
