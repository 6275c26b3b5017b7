#include "scenario/optics.h"

#include <fmt/core.h>

#include "fabric/fibre.h"
#include "scenario/document.h"
#include "scenario/readers.h"

namespace sennit::scenario {
namespace {

constexpr Key::Length kSpan{fabric::kMaxFibreMetres};

constexpr std::array kOpticKeys = {
    Key{"name", Key::Text{}, "What the answer calls it."},
    Key{"rate", Key::Rate{}, "The rate of one module."},
    Key{"reach", kSpan, "How far it reaches with amplifiers."},
    Key{"watts", Key::Number{0, 1e4}, "The power that it draws."},
    Key{"grid_ghz", Key::Number{1, 1e5}, "The spectrum that it takes."},
};

constexpr std::array kOpticsKeys = {
    Key{"format", Key::Integer{1, 1}, "The version of this file's format."},
    Key{"gpus_per_megawatt", Key::Number{1, 1e6}, "It turns a site's power into GPUs."},
    Key{"band_ghz", Key::Number{1, 1e5}, "The spectrum that one fibre pair carries."},
    Key{"amplifier_span", kSpan, "The distance between amplifiers."},
    Key{"longest_span", kSpan, "The longest route that needs no amplifier."},
    Key{"buffer_rtts", Key::Number{0, 100}, "A port's buffer, in round trips."},
    Key{"optic", table_of(kOpticKeys), "The coherent modules to choose from."}.list(),
};

constexpr std::string_view kDefaultOptics =
    R"(# What `sennit plan dci` assumes. Edit a copy, and pass it with --optics.
format = 1

gpus_per_megawatt = 650   # Cisco equates 100 MW with 60,000 to 70,000 GPUs.
band_ghz = 4800           # The C band. With the L band, 9600.
amplifier_span = "80km"   # Huts stand every 80 to 100 km,
longest_span = "120km"    # but a route this short needs none.
buffer_rtts = 2.5         # What HPE used on lossless links of 50 to 500 km.

# Reach is with amplifiers. Watts are the upper ends of resellers' figures: use your supplier's.
optic = [
  { name = "400ZR", rate = "400Gbps", reach = "120km", watts = 20, grid_ghz = 75 },
  { name = "400G ZR+", rate = "400Gbps", reach = "1000km", watts = 23, grid_ghz = 75 },
  { name = "800ZR", rate = "800Gbps", reach = "120km", watts = 25, grid_ghz = 150 },
  { name = "800G ZR+", rate = "800Gbps", reach = "1000km", watts = 30, grid_ghz = 150 },
]
)";

double read_span(Section& section, std::string_view key) {
  const double metres = section.metres(key);
  if (metres < 1000) section.refuse(key, "is too small; write \"1km\" or more");
  return metres;
}

}  // namespace

std::string_view default_optics_file() { return kDefaultOptics; }

Optics read_optics(const std::optional<std::filesystem::path>& file) {
  Value table = Document::parse({"the built-in optics", std::string(kDefaultOptics)}, ".").root;
  const Document stated = file ? Document::load(*file) : Document{};
  for (const auto& [key, value] : *stated.root.as<Value::Table>()) table[key] = value;
  Value resolved;
  Findings findings;
  const Registry no_components;
  Section root(table, "", kOpticsKeys, no_components, resolved, findings);
  root.integer("format");
  Optics optics{.gpus_per_megawatt = root.number("gpus_per_megawatt"),
                .band_ghz = root.number("band_ghz"),
                .amplifier_span_metres = read_span(root, "amplifier_span"),
                .longest_span_metres = read_span(root, "longest_span"),
                .buffer_rtts = root.number("buffer_rtts"),
                .inputs = stated.inputs};
  std::set<std::string> names;
  for (Section& section : root.tables("optic")) {
    optics.modules.push_back({section.unique_name({}, names), section.rate("rate"),
                              read_span(section, "reach"), section.number("watts"),
                              section.number("grid_ghz")});
    if (const Optic& added = optics.modules.back(); added.grid_ghz > optics.band_ghz) {
      root.refuse("band_ghz", fmt::format("is too narrow for {}, whose grid_ghz is {}", added.name,
                                          added.grid_ghz));
    }
  }
  if (optics.modules.empty()) root.refuse("optic", "is empty; list at least one");
  return optics;
}

}  // namespace sennit::scenario
