#include "study/plan/framework.h"

#include <algorithm>

#include <fmt/core.h>

namespace sennit::study {

const Framework& find_framework(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Framework* framework : {&kMegatron, &kTorchtitan}) {
    if (framework->name == name) return *framework;
    names.push_back(framework->name);
  }
  throw InputError(
      fmt::format("--export {}: there is no such framework; {}", name, suggest(name, names)));
}

Export export_layout(const Framework& framework, const training::TrainingSetup& setup,
                     const Value& job, bool spans_sites) {
  Export written = framework.write(setup, job);
  if (setup.software.preset != framework.name) {
    written.warnings.push_back(fmt::format("the times are those of {}, and not of {}",
                                           setup.software.preset, framework.name));
  }
  if (setup.algorithm != collective::kAuto) {
    written.warnings.push_back(fmt::format(
        "algorithm = \"{}\" is the collective library's choice, so set it there", setup.algorithm));
  }
  if (spans_sites) {
    written.warnings.emplace_back(
        "the launcher must order the hosts so that only what across_sites names crosses the sites");
  }
  return written;
}

std::string_view first_needed(std::initializer_list<Need> needs) {
  const auto* found = std::ranges::find_if(needs, &Need::is_needed);
  return found == needs.end() ? std::string_view() : found->what;
}

}  // namespace sennit::study
