#include "training/schedules/pytorch/schedule_file.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "training/step_oracle.h"

namespace sennit::training {
namespace {

using testing::HasSubstr;

std::shared_ptr<const ListedSchedule> schedule_in(std::string_view text) {
  std::vector<std::string> warnings;
  return pytorch::read_schedule_file({"s.csv", text}, warnings);
}

/// Each row's tasks, with the backward pass of a pair after its forward pass.
std::vector<std::vector<Task>> tasks_in(std::string_view text) {
  const auto schedule = schedule_in(text);
  std::vector<std::vector<Task>> rows(schedule->shape().stages);
  for (int stage = 0; stage < std::ssize(rows); ++stage) {
    const auto order = schedule->order(schedule->shape(), stage);
    for (std::int64_t index = 0; index < order->length(); ++index) {
      rows[stage].push_back(order->at(index).task);
      if (order->at(index).beside) rows[stage].push_back(*order->at(index).beside);
    }
  }
  return rows;
}

constexpr std::string_view kPlainSchedule =
    "0F0,0F1,0I0,0W0,0B1\n1F0,(1F1;1B0)OVERLAP_F_B,1I1,1W1\n";

TEST(ScheduleFile, GivesItsOrder) {
  const auto schedule = schedule_in(kPlainSchedule);
  EXPECT_THAT(schedule->shape(), testing::FieldsAre(2, 1, 2));
  // 0F0, 1F0, the pair's three units, 0I0, 0W0 and the two of 0B1.
  EXPECT_EQ(StepOracle(*schedule, schedule->shape(), {}).time(), 9);
}

TEST(ScheduleFile, IsTheSameInEitherDialectWithMessagesAndAsPeopleSaveIt) {
  for (const char* text : {
           "0F0,0F1,0B0,0W0,0BW1\n1F0,(1F1;1BW0)OVERLAP_F_B,1B1,1W1",
           ("0UNSHARD,0F0,0SEND_F0,0F1,0RECV_B0,0SEND_F1,0I0,0W0,0RECV_B1,0B1,0REDUCE_GRAD,"
            "0RESHARD\n"
            "1RECV_F0,1RECV_F1,1F0,(1F1;1B0)OVERLAP_F_B,1SEND_B0,1I1,1SEND_B1,1W1"),
           ("\xEF\xBB\xBF"
            "0F0,0F1,,,0I0,0W0,0B1\r\n\r\n,1F0,(1F1;1B0)OVERLAP_F_B,1I1,1W1,,\r\n"),
           "0F0;0F1;0I0;0W0;0B1\n1F0;\"(1F1;1B0)OVERLAP_F_B\";1I1;1W1;\n",
           "0f0\t0f1\t0i0\t0w0\t0b1\n1f0\t(1b0; 1f1)overlap_f_b\t1i1\t1w1\n",
           ",0,1,2,3,4\n0,0F0,0F1,0I0,0W0,0B1\n1,1F0,(1F1;1B0)OVERLAP_F_B,1I1,1W1,\n",
           "Week 3\nRank 0:, 0F0, 0F1, 0I0, 0W0, 0B1\nRank 1:, 1F0, (1F1;1B0)OVERLAP_F_B, 1I1, 1W1",
       }) {
    EXPECT_EQ(tasks_in(text), tasks_in(kPlainSchedule)) << text;
  }
}

TEST(ScheduleFile, IsRefusedByCell) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "holds no schedule"},
           {"0F0,0X0", R"(s.csv:1: cell 2, "0X0", is no action)"},
           {"0F0,(0F1;0F2)OVERLAP_F_B", "cell 2, \"(0F1;0F2)OVERLAP_F_B\", is no action"},
           {"0F0,9999B0", "passes the limit of 4,096 stages"},
           {"1,1F0,1B0\n0,0F0,0B0", "labels the row of rank 0"},
           {"0F0,0B0\n1F0,1B0,1F0",
            "s.csv:2: cell 3, 1F0, repeats the work of 1F0 (line 2, cell 1)"},
           {"0F0,0I0,0W0,0B0", "cell 4, 0B0, repeats the work of 0I0"},
           {"0F0,0F1,0B0\n1F0,1B0,1F1,1B1", "s.csv:1: cell 2, 0F1, has no 0B1"},
           {"0F0,0I0\n1F0,1B0", "cell 2, 0I0, has no 0W0"},
           {"0F0,0B0\n1B0", "s.csv:2: cell 1, 1B0, has no 1F0"},
           {"0F0,0B0\n1F0,1B0,1F1,1B1", "1F1, makes 2 micro-batches, but line 1 has no 0F1"},
           {"0F0,0B0\n2F0,2B0", "no row has stage 1"},
           {"0F0,1F0\n1B0,0B0", "is of stage 1, which line 1 has too"},
           {"0F0,2F0,2B0,0B0\n1F0,1B0", "3 stages, which do not divide among 2 rows"},
           {"0F0,0SEND_F0,0RECV_B0,0B0\n1RECV_F0,1F0,1B0", "cell 3, 1B0, has no 1SEND_B0"},
           {"0F0,0SEND_F0,0B0", "0SEND_F0, has no other rank at its far end"},
           {"0F0,0W0,0I0",
            "0W0, would hang: it waits for 0I0 (line 1, cell 3), which comes after it"},
           {"0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1",
            ("cell 2, 0B0, would hang: it waits for 1B0 (line 2, cell 3), which comes after 1F1 "
             "(line 2, cell 2), which waits for 0F1 (line 1, cell 3), which comes after it")},
           {"0F0,0RECV_B0,0B0,0SEND_F0\n1RECV_F0,1F0,1B0,1SEND_B0", "waits for 0SEND_F0"},
           {"(0F0;0B0)OVERLAP_F_B", "would hang"},
       }) {
    EXPECT_THAT(test::refusal_of([input = text] { schedule_in(input); }), HasSubstr(message));
  }
}

TEST(ScheduleFile, ReadsTorchtitansOwn) {
  const std::filesystem::path path = test::outside_data("schedules/torchtitan.csv");
  if (!exists(path)) GTEST_SKIP() << "outside data is absent";
  const auto schedule = schedule_in(test::contents_of(path));
  EXPECT_THAT(schedule->shape(), testing::FieldsAre(2, 2, 8));
  EXPECT_EQ(StepOracle(*schedule, schedule->shape(), {}).most_held(), 16);
}

}  // namespace
}  // namespace sennit::training
