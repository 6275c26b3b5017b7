#include "optical/layout.h"

#include <algorithm>

namespace sennit::optical {
namespace {

void serve(const Matching& matching, double time, std::vector<double>& unserved) {
  for (const int entry : matching.entries) unserved[entry] -= time;
}

}  // namespace

double load_of(const Matchings& matchings, double delay) {
  double load = 0;
  for (const Matching& matching : matchings) load += delay + matching.duration;
  return load;
}

double makespan_of(const Layout& layout, double delay) {
  double makespan = 0;
  for (const Matchings& matchings : layout) {
    makespan = std::max(makespan, load_of(matchings, delay));
  }
  return makespan;
}

Matchings flatten(Layout layout) {
  Matchings all;
  for (Matchings& matchings : layout) std::ranges::move(matchings, std::back_inserter(all));
  return all;
}

void refine(const Matrix& matrix, Layout& layout) {
  std::vector<double> unserved = matrix.times();
  for (const Matchings& matchings : layout) {
    for (const Matching& matching : matchings) serve(matching, matching.duration, unserved);
  }
  for (Matchings& matchings : layout) {
    for (Matching& matching : matchings) {
      double lacking = 0;
      for (const int entry : matching.entries) {
        // A rounding error must not keep a matching that serves nothing, since it would cost a
        // delay.
        if (unserved[entry] < 1e-13 * matrix.times()[entry]) continue;
        lacking = std::max(lacking, unserved[entry]);
      }
      matching.duration += lacking;
      serve(matching, lacking, unserved);
    }
    std::erase_if(matchings, [](const Matching& matching) { return matching.duration <= 0; });
  }
}

Matchings refined(const Matrix& matrix, Matchings matchings) {
  Layout layout(1);
  layout.front() = std::move(matchings);
  refine(matrix, layout);
  return std::move(layout.front());
}

Schedule to_schedule(const Matrix& matrix, const Layout& layout) {
  Schedule schedule;
  for (const Matchings& matchings : layout) {
    std::vector<Slot>& slots = schedule.emplace_back();
    for (const Matching& matching : matchings) {
      std::vector<int> outputs(matrix.ports(), -1);
      for (const int entry : matching.entries) outputs[matrix.row(entry)] = matrix.column(entry);
      slots.push_back({matching.duration, std::move(outputs)});
    }
  }
  return schedule;
}

}  // namespace sennit::optical
