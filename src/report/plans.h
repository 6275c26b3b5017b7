#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "study/plan/fabric_plan.h"
#include "study/plan/layout_plan.h"

// A planner's outcome for a person at a terminal, and as JSON.
namespace sennit::report {

std::string summarize(const study::LayoutPlan& plan);
std::string summarize(const study::FabricPlan& plan);

/// The answer in a sentence, and then what bears on it, a sentence to a line.
std::string conclusion(const study::LayoutPlan& plan);
std::string conclusion(const study::FabricPlan& plan);

/// What was searched, what was not, and how sure the answer is.
std::vector<std::string> notes_on(const study::LayoutPlan& plan);
std::vector<std::string> notes_on(const study::FabricPlan& plan);
std::string describe(const study::OpenKeys& keys);

std::string to_json(const study::LayoutPlan& plan);
std::string to_json(const study::FabricPlan& plan);

/// The parts of a table of a training job's result, such as "breakdown_s".
std::vector<std::pair<std::string, double>> parts_of(const study::Trial& trial, int job,
                                                     std::string_view table);

}  // namespace sennit::report
