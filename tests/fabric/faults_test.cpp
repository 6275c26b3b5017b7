#include "fabric/faults.h"

#include <gmock/gmock.h>

#include "fabric/clos.h"

namespace sennit::fabric {
namespace {

TEST(FaultTimetable, BothEndsOfALinkSeeEveryFaultOnIt) {
  const Clos clos(shape_of({.gpus = 8, .planes = 2, .radix = {4}, .link_rate = 100_Gbps}));
  const std::vector<Fault> faults{{.kind = Fault::Kind::kFlap,
                                   .ports = clos.resolve("gpu0/plane1"),
                                   .at = Instant(10us),
                                   .until = Instant(33us),
                                   .period = 10us,
                                   .down_for = 4us},
                                  {.kind = Fault::Kind::kDown,
                                   .ports = clos.resolve("plane1"),
                                   .at = Instant(50us),
                                   .until = Instant(60us)}};
  const FaultTimetable timetable(clos, faults);
  const FaultTimetable::SetId set = timetable.set_at({0, 1});
  EXPECT_EQ(timetable.set_at(clos.link({0, 1})->far), set);
  EXPECT_EQ(timetable.set_at({0, 0}), FaultTimetable::kHealthy);
  EXPECT_THAT(std::vector(timetable.members(set).begin(), timetable.members(set).end()),
              testing::ElementsAre(0, 1));

  std::vector<std::int64_t> changes;
  for (Instant now{}; (now = timetable.next_change(set, now)) != kNever;) {
    EXPECT_EQ(timetable.is_down(set, now), changes.size() % 2 == 0);
    changes.push_back(now.time_since_epoch() / 1us);
  }
  EXPECT_THAT(changes, testing::ElementsAre(10, 14, 20, 24, 30, 33, 50, 60));
}

TEST(FaultTimetable, HoldsALongLogOfOneLinksFaults) {
  const Clos clos(shape_of({.gpus = 8, .radix = {4}, .link_rate = 100_Gbps}));
  const std::vector<Fault> faults(200'000, {.ports = clos.resolve("gpu0")});
  const FaultTimetable timetable(clos, faults);
  const std::span<const int> members = timetable.members(timetable.set_at({0, 0}));
  EXPECT_EQ(members.size(), faults.size());
  EXPECT_TRUE(std::ranges::is_sorted(members));
}

}  // namespace
}  // namespace sennit::fabric
