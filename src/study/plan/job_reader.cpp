#include "study/plan/job_reader.h"

#include <fmt/core.h>

#include "scenario/read_placement.h"
#include "scenario/read_software.h"
#include "scenario/readers.h"

namespace sennit::study {
namespace {

/// Puts the least job that there is in this one's place, so that the others keep their numbers.
scenario::Document with_stand_in(scenario::Document document, int job) {
  Value& table = std::get<Value::Array>(document.root["job"].data)[job];
  std::get<Value::Table>(table.data).remove_if([](const Value::Member& member) {
    return member.key != "name" && member.key != "class" && member.key != "start";
  });
  table["kind"].data = std::string("collective");
  table["size"].data = std::string("1kB");
  table["placement"].data = std::string("0");
  return document;
}

}  // namespace

TrainingReader::TrainingReader(const scenario::Document& document, int job)
    : job_(job),
      table_(*value_at(document.root, fmt::format("job.{}", job))),
      registry_(scenario::built_in_components()),
      surroundings_(scenario::read_scenario(with_stand_in(document, job))) {
  Value resolved;
  scenario::Section root(document.root, "", scenario::scenario_keys(), registry_, resolved,
                         findings_);
  add_plugins(root, document.may_load_plugins, registry_);
  software_ = read_software_table(root);
  stated_.emplace(section_of(table_, resolved_, findings_));
  const sim::Simulation& simulation = surroundings_.simulation;
  placement_ = read_placement(*stated_, simulation);
  context_.emplace(scenario::JobContext{simulation, job, placement_->size(), *placement_,
                                        simulation.jobs[job].traffic_class, software_});
}

scenario::Section TrainingReader::section_of(const Value& job, Value& resolved,
                                             scenario::Findings& findings) const {
  scenario::Section section(job, fmt::format("job.{}", job_), scenario::job_keys(), registry_,
                            resolved, findings);
  section.component<scenario::JobType>("kind");
  return section;
}

training::TrainingSetup TrainingReader::read(std::span<const Edit> edits) const {
  const scenario::Document job = edited({table_}, edits);
  Value resolved;
  scenario::Findings findings;
  scenario::Section section = section_of(job.root, resolved, findings);
  return read_training_setup(section, *context_);
}

}  // namespace sennit::study
