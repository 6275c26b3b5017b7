#include "collective/checker.h"

#include <gmock/gmock.h>

#include "collective/algorithms.h"
#include "collective/plugin_guard.h"
#include "core/error.h"

namespace sennit::collective {
namespace {

using ::testing::HasSubstr;

using Damage = void (*)(Step&);

/// The ring's all-reduce as one pattern, with `Harm` done to one step of one rank.
template <int DamagedStep, Damage Harm, int Victim = 1>
void fill_damaged_ring(const Shape& shape, int rank, int step, Step& out) {
  static const Algorithm* const ring = test::algorithm("ring");
  Plan({Operation::kAllReduce, ring, shape.ranks, shape.slices.elements()})
      .fill_step(rank, step, out);
  if (rank == Victim && step == DamagedStep && !out.sends.empty() && !out.receives.empty()) {
    Harm(out);
  }
}

int twice_round(const Shape& shape) { return 2 * (shape.ranks - 1); }

template <int DamagedStep, Damage Harm>
std::string flaw_after() {
  const Pattern pattern{twice_round, fill_damaged_ring<DamagedStep, Harm>};
  const Algorithm damaged{.all_reduce = {forwards(pattern)}};
  return find_flaw(Plan({Operation::kAllReduce, &damaged, 4, 8})).value_or("");
}

void leave_alone(Step& /*step*/) {}
void drop_sends(Step& step) { step.sends.clear(); }
void drop_receives(Step& step) { step.receives.clear(); }
void send_to_self(Step& step) { step.sends[0].peer = 1; }
void send_past_the_end(Step& step) { step.sends[0].offset = 7; }
void send_another_slice(Step& step) { step.sends[0].offset ^= 2; }
void receive_twice(Step& step) { step.receives.push_back(step.receives[0]); }
void copy_instead(Step& step) { step.receives[0].action = Action::kCopy; }
void reduce_instead(Step& step) { step.receives[0].action = Action::kReduce; }
void hide_that_it_is_partial(Step& step) { step.sends[0].action = Action::kCopy; }

TEST(Checker, RejectsBrokenPlans) {
  EXPECT_EQ((flaw_after<0, leave_alone>()), "");
  EXPECT_THAT((flaw_after<0, drop_sends>()), HasSubstr("does not send"));
  EXPECT_THAT((flaw_after<0, drop_receives>()), HasSubstr("does not receive"));
  EXPECT_THAT((flaw_after<0, send_to_self>()), HasSubstr("as a peer"));
  EXPECT_THAT((flaw_after<0, send_past_the_end>()), HasSubstr("outside"));
  EXPECT_THAT((flaw_after<0, send_another_slice>()), HasSubstr("something else"));
  EXPECT_THAT((flaw_after<4, receive_twice>()), HasSubstr("overlap"));
  EXPECT_THAT((flaw_after<1, copy_instead>()), HasSubstr("lacks rank 1's"));
  EXPECT_THAT((flaw_after<5, reduce_instead>()), HasSubstr("twice"));
  EXPECT_THAT((flaw_after<1, hide_that_it_is_partial>()), HasSubstr("does not divide"));
}

TEST(Checker, RejectsFalseClaims) {
  const auto flaw_of = [](const Algorithm& claimant) {
    return find_flaw(Plan({Operation::kAllReduce, &claimant, 8, 19})).value_or("");
  };
  Algorithm boaster = *test::algorithm("halving-doubling");
  boaster.sums_once = true;
  EXPECT_THAT(flaw_of(boaster), HasSubstr("partial sum"));

  boaster.sums_once = false;
  Pattern doubling = *boaster.all_gather[0].pattern;
  boaster.all_reduce = {backwards(doubling), forwards(doubling)};
  doubling.keeps_chunks = true;
  EXPECT_THAT(flaw_of(boaster), HasSubstr("two ranges"));

  doubling.keeps_chunks = false;
  doubling.pace = Pace::kRing;
  EXPECT_THAT(flaw_of(boaster), HasSubstr("pace"));
}

std::string refusal_by_guard(const Algorithm& algorithm, int ranks) {
  try {
    PluginGuard().admit({Operation::kAllReduce, &algorithm, ranks, 1 << 20});
  } catch (const InputError& error) {
    return error.what();
  }
  return {};
}

TEST(PluginGuard, RefusesAWrongAlgorithmWithTheCheckersFinding) {
  const Pattern pattern{twice_round, fill_damaged_ring<1, copy_instead>};
  const Algorithm wrong{.all_reduce = {forwards(pattern)}};
  EXPECT_THAT(refusal_by_guard(wrong, 6), testing::ContainsRegex("on 6 ranks: .* lacks rank 1's"));
  EXPECT_THAT(refusal_by_guard(wrong, 100'000), HasSubstr("on 64 ranks"));
}

TEST(PluginGuard, MatchesTheMessagesOfACollectiveThatIsTooLargeToProve) {
  const Pattern pattern{twice_round, fill_damaged_ring<0, drop_sends, 99>};
  const Algorithm wrong{.all_reduce = {forwards(pattern)}};
  EXPECT_EQ(refusal_by_guard(wrong, 9), "");
  EXPECT_THAT(refusal_by_guard(wrong, 128), HasSubstr("rank 99 does not send"));
}

TEST(PluginGuard, KeepsToTheRankCountsThatAnAlgorithmFits) {
  Algorithm picky = *test::algorithm("halving-doubling");
  picky.fits = [](int ranks) { return ranks == 8 || ranks == 256; };
  EXPECT_EQ(refusal_by_guard(picky, 256), "");
  EXPECT_EQ(refusal_by_guard(picky, 6), "cannot run on 6 ranks");
  picky.fits = [](int ranks) { return ranks == 256; };
  EXPECT_THAT(refusal_by_guard(picky, 256), HasSubstr("cannot be proved"));
}

}  // namespace
}  // namespace sennit::collective
