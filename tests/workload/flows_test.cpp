#include <set>

#include <gmock/gmock.h>

#include "support/errors.h"
#include "workload/htsim_matrix.h"
#include "workload/ns3_flows.h"

namespace sennit::workload {
namespace {

using testing::HasSubstr;

TEST(Permutation, EveryRankHearsFromOneOther) {
  for (int ranks = 2; ranks < 40; ++ranks) {
    std::set<Rank> receivers;
    for (const Flow& flow : permutation(ranks, 1, ranks)) {
      EXPECT_NE(flow.from, flow.to);
      receivers.insert(flow.to);
    }
    EXPECT_EQ(receivers.size(), ranks);
  }
}

TEST(HtsimMatrix, ReadsWhatHtsimWouldStumbleOver) {
  std::vector<std::string> warnings;
  const FlowTrace trace =
      read_htsim_matrix({"x.cm",
                         "Nodes 16\r\nConnections 2\r\nTriggers 1\r\n\r\n"
                         "0 -> 3\tstart 0.9  size 5000000000 send_done_trigger 7  # large\r\n"
                         "3->9 id 2 trigger 7 size 1\r\ntrigger id 7 barrier count 2\r\n"},
                        warnings);
  EXPECT_THAT(warnings, testing::IsEmpty());
  EXPECT_EQ(trace.ranks, 10);
  ASSERT_EQ(trace.flows.size(), 2);
  EXPECT_EQ(trace.flows[0].start, 900ns);
  EXPECT_EQ(trace.flows[0].size, 5000_MB);
  EXPECT_EQ(trace.flows[0].on_acknowledged, 7);
  EXPECT_EQ(trace.flows[1].awaits, 7);
  EXPECT_EQ(trace.triggers.at(0).activations, 2);
}

TEST(HtsimMatrix, WarnsOfStartsInPicosecondsAndOfPriorities) {
  std::vector<std::string> warnings;
  read_htsim_matrix({"x.cm", "Nodes 2\n0->1 start 1000000 size 1\n1->0 start 0 size 1 prio 3\n"},
                    warnings);
  EXPECT_THAT(warnings,
              testing::ElementsAre(HasSubstr("x.cm:2: start 1000000 is read as microseconds"),
                                   HasSubstr("x.cm:3: prio")));
}

TEST(HtsimMatrix, NamesTheLineOfAMistake) {
  for (const auto& [body, cause] : {
           std::pair{"0->1 start 0 size 2MB", "x.cm:2: size, in bytes with no unit, \"2mb\""},
           {"0->4 start 0 size 1", "x.cm:2: destination \"4\" is not a whole number from 0 to 3"},
           {"0->1 start 1,500 size 1", "\"1,500\" has a mark that could group thousands"},
           {"0->1 start 0 size 1,000", "\"1,000\" has a mark that could group thousands"},
           {"0->1 start 0", "x.cm:2: the flow has no size"},
           {"0->1 start 0 size", "x.cm:2: size lacks its value"},
           {"0->1 start 0 sise 1", "did you mean \"size\""},
           {"0->1 start 0 trigger 1 size 1", "not both"},
           {"0->1 trigger 5 size 1", "x.cm:2: trigger 5 is never declared"},
           {"0->1 id 1 start 0 size 1\n1->0 id 1 start 0 size 1", "x.cm:3: id 1 is used twice"},
           {"Connections 2\n0->1 start 0 size 1",
            "x.cm:2: the header declares 2 connections, but the file holds 1"},
           {"Connections 50000001", "from 0 to 50000000"},
           {"failure switch_type AGG switch_id 0 link_id 0", "[[fault]]"},
           {"", "holds no flows"},
       }) {
    std::vector<std::string> warnings;
    const TextFile file("x.cm", std::string("Nodes 4\n") + body);
    EXPECT_THAT(test::refusal_of([&] { read_htsim_matrix(file, warnings); }), HasSubstr(cause));
  }
}

TEST(Ns3Flows, RefusesTooManyFromTheirCount) {
  std::vector<std::string> warnings;
  const TextFile file("flows.txt", "50000001\n0 1 3 100 1000 2\n");
  EXPECT_THAT(test::refusal_of([&] { read_ns3_flows(file, {}, warnings); }),
              HasSubstr("from 1 to 50000000"));
}

}  // namespace
}  // namespace sennit::workload
