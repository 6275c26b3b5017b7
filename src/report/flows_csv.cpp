#include "report/flows_csv.h"

#include <fmt/core.h>

#include "io/csv.h"

namespace sennit::report {

void write_flows(const sim::Result& result, OutputFile& output) {
  std::vector<std::string> jobs;
  jobs.reserve(result.jobs.size());
  for (const sim::JobResult& job : result.jobs) jobs.push_back(csv_cell(job.name));
  output.write("job,from,to,bytes,start_s,end_s,time_s\n");
  for (const sim::FlowRecord& flow : result.flows) {
    output.write(fmt::format("{},{},{},{},{},", jobs[flow.job], flow.from, flow.to, flow.size,
                             to_seconds(flow.start.time_since_epoch())));
    output.write(flow.end ? fmt::format("{},{}\n", to_seconds(flow.end->time_since_epoch()),
                                        to_seconds(*flow.end - flow.start))
                          : ",\n");
  }
}

}  // namespace sennit::report
