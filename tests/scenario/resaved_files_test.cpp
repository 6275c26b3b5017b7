// htsim's, ns-3's and GOAL's files, as people and spreadsheets save them again.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "fabric/graph.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/scenarios.h"
#include "workload/flow_list.h"

namespace sennit::scenario {
namespace {

using testing::HasSubstr;

Scenario with_trace(std::string_view text) {
  const test::ScratchFolder folder;
  return test::scenario_with(
      {fmt::format("job=[{{kind='trace',file='{}'}}]", folder.write("f.txt", text).string())});
}

Scenario with_topology(std::string_view text) {
  const test::ScratchFolder folder;
  return test::scenario_with(
      {fmt::format("fabric={{file='{}'}}", folder.write("t.txt", text).string()),
       "job.0.flows.0.to=1"});
}

std::vector<workload::Flow> flows_of(const Scenario& scenario) {
  return dynamic_cast<const workload::FlowList&>(*scenario.simulation.jobs[0].workload).flows();
}

TEST(ResavedFiles, GiveTheCleanFilesFlows) {
  for (const char* text : {
           "Nodes 4\n2->1 start 0 size 2000000\n1->3 start 1.5 size 7\n",
           "16 hosts, week 3\nRun 2\n\nNodes 4\n2->1 start 0 size 2,000,000\n1->3 start 1,5 size 7",
           "Nodes;4;;;\n;;;;\n2->1;start;0;size;2.000.000\n1->3;start;1,500;size;7\n",
           ("Nodes;4\n\"# A \"\"note; quoted\";;\n2->1;start;0;size;2000000;\"# a;b\"\n"
            "1->3;start;1,5;size;7 # \"x"),
           "Nodes,4,,,\n2->1,start,0,size,\"2,000,000\"\n\"1->3\",\"start\",1.5,size,7\n",
           "2\n2 1 3 100 2000000 2\n1 3 3 100 7 2.0000015\n",
           ("Flows of 2024-03-01\n2\nsrc dst pg port size start (s)\n2 1 3 100 2000000 2\n"
            "1 3 3 100 7 2,0000015\n"),
           "sep=;\n2;;;;\n2;1;3;2000000;2,000\n1;3;3;7;2,0000015\n",
           "2\n2;1;3;2 000 000;2\n1;3;3;7;2,0000015\n",
           "2\n2\t1\t3\t2 000 000\t2\n1 3 3 7 2.0000015\n",
           "2,,,,,\n2, 1, 3, 100, 2000000, 2\n1,3,3,100,7,\"2,0000015\"\n",
       }) {
    EXPECT_THAT(flows_of(with_trace(text)),
                testing::ElementsAre(testing::FieldsAre(2, 1, 2_MB, 0s, 0, 0, 0),
                                     testing::FieldsAre(1, 3, 7, 1500ns, 0, 0, 0)))
        << text;
  }
}

TEST(ResavedFiles, GiveTheCleanFilesTopology) {
  for (const char* text : {
           "3 1 2\n2\n0 2 2.5Gbps 0.0015ms 0\n1 2 2.5Gbps 0.0015ms 0\n",
           "One switch\nnodes;switches;links\n3;1;2\n2\na;b;rate;delay;loss\n"
           "0;2;2,5 Gbps;0,0015 ms;0\n1;2;2,500gbps;1,5us;0,0\n",
           "3,1,2,,\n2,,,,\n0,2,2.5 Gbps,1500 ns,0\n1,2,\"2,500Mbps\",1.5us,0\n",
       }) {
    const Scenario scenario = with_topology(text);
    EXPECT_EQ(scenario.simulation.topology->nic_rate(1), 2500_Mbps) << text;
    EXPECT_EQ(scenario.simulation.topology->longest_route().transit_time(0), 3us) << text;
  }
  const Scenario htsim = with_topology(
      "Rack 2:1\nNodes;2\nTiers;1\nTier;0\nRadix_Down;2\nDownlink_speed_Gbps;400\n"
      "Downlink_Latency_ns;1.000.000\n");
  EXPECT_EQ(htsim.simulation.topology->longest_route().transit_time(0), 2ms);
}

TEST(ResavedFiles, SayWhatIsSkipped) {
  EXPECT_THAT(with_trace("Flows\n1\nfrom to\n2 1 3 100 5 2\n").findings.warnings,
              testing::IsSupersetOf({HasSubstr("f.txt:2: what stands above this line is skipped"),
                                     HasSubstr("f.txt:3: these labels are skipped")}));
  EXPECT_THAT(
      with_trace("Ring: week 3\n\nnum_ranks 1\nrank 0 {\ncalc 1,000,000\n}").findings.warnings,
      testing::Contains(HasSubstr("f.txt:3: what stands above this line is skipped")));
}

TEST(ResavedFiles, AreRefusedWhereTheyCouldMeanTwoThings) {
  for (const auto& [text, cause] : {
           std::pair{"1\n2 1 3 100 5 2,000", "f.txt:2: start, in seconds, \"2,000\" has a mark"},
           {"1\n2;1;3;100;5;2.000", "\"2.000\" has a mark"},
           {"1\n2 1 3 100 5 2,000\nVersion 3.1", "\"2,000\" has a mark"},
           {"1\n2 1 3 100 5 2,000\n1. Rates are 2,5 Gbps", "\"2,000\" has a mark"},
           {"1\n2;1;3;100;;2", "five numbers and an empty cell"},
           {"2\n2,1,3,5,0\n2,1,3,100,5000,", "five numbers and an empty cell"},
           {"0->1 start 0 size 1\nNodes 2", "a flow comes before the Nodes line"},
           {"A\nB\nC\nD\nE\nF\nG\nH\nI\nNodes 4", "put # before each line of a long title"},
           {"Nodes 4\n0->1 start 0,5 size 1,000", "\"1,000\" is not a whole number"},
           {"Nodes 4\n0->1 start 0,5 size 1\n1->0 start 0.5 size 1,000", "\"1,000\" has a mark"},
           {"Conections 2\nNodes 4\n0->1 start 0 size 1", "did you mean \"connections\""},
           {"1 flow\n0 1 3 100 5 2", "what stands above was taken for a title"},
           {"num_ranks 1\nrank 0 {\ncalc 1,000\n}", "a comma could group thousands"},
       }) {
    EXPECT_THAT(test::refusal_of([&] { with_trace(text); }), HasSubstr(cause));
  }
}

TEST(ResavedFiles, KeepASpacedNumberInItsCell) {
  EXPECT_EQ(flows_of(with_trace("1\n2;1;3;2 500;0"))[0].size, 2500);
  EXPECT_EQ(flows_of(with_trace("1\n2 1 3 2 500 0"))[0].size, 500);
  EXPECT_EQ(flows_of(with_trace("1\n2\t1\t3\t2 500\t0"))[0].size, 2500);
}

TEST(ResavedFiles, KeepAPlainNumberWhateverTheProseBelow) {
  EXPECT_EQ(flows_of(with_trace("2\n2 1 3 5 2\n1 2 3 5 2.001\n\n1,5; see /* num_ranks 2"))[1].start,
            1ms);
}

}  // namespace
}  // namespace sennit::scenario
