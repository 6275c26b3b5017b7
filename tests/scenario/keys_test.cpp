#include "scenario/keys.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "scenario/key_description.h"
#include "scenario/schema.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/scenarios.h"

namespace sennit::scenario {
namespace {

using testing::HasSubstr;

struct Gadget {
  static constexpr std::string_view kKind = "gadget";

  std::string_view name;
  std::string_view help;
  Keys keys;
};

constexpr std::array kGearKeys = {Key{"teeth", Key::Integer{3, 100, 12}, "Its teeth."}};
constexpr std::array kSpringKeys = {Key{"period", Key::Time{1us}, "Its period."}};
constexpr std::array kTwinKeys = {Key{"weight", Key::Size{}, "Its weight."}};
constexpr std::array kGadgets = {Gadget{"gear", "A gear.", kGearKeys},
                                 Gadget{"spring", "A spring.", kSpringKeys},
                                 Gadget{"twin", "A twin.", kTwinKeys}};
constexpr std::array kMachineKeys = {
    Key{"gadget", Key::Component{Gadget::kKind, "gear"}, "What drives it."},
    Key{"weight", Key::Number{1, 10, 2}, "Its weight."},
};

class Machine {
 public:
  explicit Machine(std::string_view text) : document_(Document::parse({"m.toml", text}, ".")) {
    for (const Gadget& gadget : kGadgets) registry_.add(gadget);
    section_.emplace(document_.root, "", kMachineKeys, registry_, resolved, findings_);
  }

  Section* operator->() { return &*section_; }
  const Gadget& gadget() { return section_->component<Gadget>("gadget"); }

  Value resolved;

 private:
  Document document_;
  Registry registry_;
  Findings findings_;
  std::optional<Section> section_;
};

TEST(Keys, ARowGivesTheDefaultAndTheBoundsWhichOtherSettingsOnlyNarrow) {
  EXPECT_EQ(Machine("")->number("weight"), 2);
  EXPECT_EQ(Machine("")->number("weight", {.fallback = 3}), 3);
  EXPECT_THAT(test::refusal_of([] { Machine("weight = 11")->number("weight", {.max = 20}); }),
              HasSubstr("m.toml:1:10: weight = 11 is out of range; write a number from 1 to 10"));
  EXPECT_THAT(test::refusal_of([] { Machine("weight = 6")->number("weight", {.max = 5}); }),
              HasSubstr("from 1 to 5"));
}

TEST(Keys, AComponentBringsItsOwnAndAnothersAreRefused) {
  Machine machine("period = '1ms'");
  EXPECT_EQ(machine.gadget().name, "gear");
  EXPECT_EQ(machine->integer("teeth"), 12);
  EXPECT_EQ(*machine.resolved.find("teeth")->as<std::int64_t>(), 12);
  EXPECT_THAT(
      test::refusal_of([&] { machine->refuse_unread("to a gear"); }),
      HasSubstr(R"(period = "1ms" does not apply to a gear, since it is for the gadget "spring")"));
  EXPECT_THAT(test::refusal_of([] { Machine("teath = 4"); }), HasSubstr(R"(did you mean "teeth")"));
  EXPECT_THAT(test::refusal_of([] { Machine("gadget = 'sprung'").gadget(); }),
              HasSubstr(R"(did you mean "spring")"));
}

TEST(Keys, AComponentCannotTakeAKeyOrANameThatIsInUse) {
  EXPECT_THAT(test::refusal_of([] { Machine("gadget = 'twin'").gadget(); }),
              HasSubstr("have a key weight"));
  Registry registry;
  registry.add(kGadgets[0]);
  EXPECT_THROW(registry.add(kGadgets[0]), std::invalid_argument);
}

TEST(Keys, ReadingOneThatNoRowDescribesIsReportedAndNotGuessed) {
  EXPECT_THROW(Machine("")->number("height"), std::logic_error);
  EXPECT_THROW(Machine("")->size("weight"), std::logic_error);
}

void expect_described(Keys keys, const Registry& registry) {
  for (const OfferedKey& offered : offered_keys(keys, registry)) {
    const Key& key = *offered.key;
    EXPECT_TRUE(key.help.ends_with('.')) << key.name;
    EXPECT_EQ(key.help.find('|'), std::string_view::npos) << key.name;
    const KeyDescription type = describe(key, registry);
    if (type.fallback && type.form == KeyDescription::Form::kChoice) {
      const std::string& fallback = *type.fallback->as<std::string>();
      EXPECT_TRUE(fallback == key.word || std::ranges::count(type.choices, fallback) == 1)
          << key.name;
    }
    if (const auto* table = std::get_if<Key::Table>(&key.type))
      expect_described(keys_of(*table), registry);
  }
}

TEST(Keys, EachHasASentenceOfHelpAndADefaultThatIsOffered) {
  const Registry registry = built_in_components();
  expect_described(scenario_keys(), registry);
  for (const Registry::Entry& entry : registry.entries()) {
    EXPECT_TRUE(entry.help.ends_with('.')) << entry.name;
  }
}

TEST(Keys, TheManualsReferenceIsUpToDate) {
  EXPECT_EQ(test::contents_of(std::filesystem::path(SENNIT_SOURCE_DIR) / "docs/keys.md"),
            markdown_reference(built_in_components()))
      << "Run: sennit schema --markdown > docs/keys.md";
}

TEST(Keys, OneThatOnlyPacketsHonourChoosesThemAndIsRefusedByFlows) {
  for (const std::string setting :
       {"switch.trim=false", "switch.ecn_max=1MB", R"(class=[{name="a",ecn_min="1kB"}])"}) {
    const Scenario chosen = test::scenario_with({"job.0.flows.0.size=1TB", setting});
    EXPECT_EQ(chosen.simulation.engine, sim::Engine::kPacket) << setting;
    EXPECT_THAT(test::refusal_of([&] {
                  test::scenario_with({"engine=flow", setting});
                }),
                HasSubstr("only packets can answer " + setting.substr(0, 5)));
  }
  const Scenario off = test::scenario_with(
      {"job.0.flows.0.size=1TB", R"(sites={distance="1km",near_source=false})"});
  EXPECT_EQ(off.simulation.engine, sim::Engine::kFlow);
}

}  // namespace
}  // namespace sennit::scenario
