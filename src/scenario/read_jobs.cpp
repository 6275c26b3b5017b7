#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "io/matrix_file.h"
#include "scenario/job_readers.h"
#include "scenario/readers.h"
#include "workload/flow_list.h"
#include "workload/request_stream.h"

namespace sennit::scenario {
namespace {

constexpr auto kJobKeys =
    words({"kind", "name", "start", "placement", "size", "flows", "senders", "op", "algorithm",
           "precision", "file", "class", "sla", "per_second", "duration", "servers", "type", "skew",
           // Training and inference.
           "model", "sequence", "global_batch", "micro_batch", "steps", "tp", "cp", "dp", "pp",
           "ep", "expert_tp", "expert_skew", "interleave", "stage_layers", "across_sites",
           "software", "dtype", "gradient_dtype", "recompute", "sequence_parallel", "sharding",
           "buckets", "overlap", "efficiency", "merge_layers", "batch", "prompt", "output",
           // Traces.
           "groups", "dimensions", "compute_scale", "eager_limit"});
constexpr auto kSlaKeys = words({"deadline", "bandwidth", "latency", "share"});
constexpr auto kFlowKeys = words({"from", "to", "size", "start"});
constexpr Bounds<Bytes> kFlowSizes{1, workload::kLargestFlow};

sim::Placement read_placement(Section& job, int gpus) {
  const std::string text = job.text("placement", fmt::format("0-{}", gpus - 1));
  std::vector<sim::Placement::Range> ranges;
  std::int64_t count = 0;
  for (const std::string_view range : split(text, ',')) {
    const auto ends = to_interval(range);
    if (!ends) {
      job.refuse("placement", R"(is not a list of GPUs; write it like "0-63" or "0-7,16-23,40")");
    }
    const auto [first, last] = *ends;
    if (last >= gpus) {
      job.refuse("placement",
                 fmt::format("names GPU {}, but the fabric has only 0 to {}", last, gpus - 1));
    }
    ranges.push_back({static_cast<fabric::NodeId>(first), static_cast<int>(last - first + 1)});
    count += ranges.back().count;
    if (count > gpus) break;  // Some GPU is repeated already.
  }
  sim::Placement placement(ranges);
  if (const auto gpu = placement.repeated_gpu()) {
    job.refuse("placement", fmt::format("names GPU {} twice; name each once", *gpu));
  }
  return placement;
}

void require_two_ranks(const Section& job, const JobSetting& setting) {
  if (setting.ranks < 2) {
    job.refuse("placement", "holds one GPU, which has nobody to send to; give the job two or more");
  }
}

WorkloadPointer read_flows(Section& job, const JobSetting& setting) {
  std::vector<workload::Flow> flows;
  for (Section& flow : job.sections("flows", kFlowKeys)) {
    const Bounds<int> ranks{0, setting.ranks - 1};
    flows.push_back({flow.integer("from", ranks), flow.integer("to", ranks),
                     flow.size("size", kFlowSizes), flow.duration("start", 0s, 0s)});
    if (flows.back().from == flows.back().to) {
      flow.refuse("to", "is the sender itself; name another GPU");
    }
  }
  if (flows.empty()) {
    job.refuse("flows", R"(holds no flow; write flows = [{ from = 0, to = 1, size = "2MB" }])");
  }
  return std::make_shared<workload::FlowList>(std::move(flows));
}

WorkloadPointer read_permutation(Section& job, const JobSetting& setting) {
  require_two_ranks(job, setting);

  return std::make_shared<workload::FlowList>(
      workload::permutation(setting.ranks, job.size("size", kFlowSizes), setting.seed()));
}

WorkloadPointer read_incast(Section& job, const JobSetting& setting) {
  require_two_ranks(job, setting);
  const int senders = job.integer("senders", {1, setting.ranks - 1}, setting.ranks - 1);
  return std::make_shared<workload::FlowList>(
      workload::incast(senders, job.size("size", kFlowSizes)));
}

WorkloadPointer read_requests(Section& job, const JobSetting& setting) {
  constexpr double kMaxRequests = 1e9;
  require_two_ranks(job, setting);
  const workload::RequestStream::Spec spec{setting.ranks,
                                           job.integer("servers", {0, setting.ranks - 1}, 0),
                                           job.size("size", kFlowSizes),
                                           job.number("per_second", {1e-3, 1e11}),
                                           job.duration("duration", 1ns),
                                           setting.seed()};
  if (const double expected = spec.per_second * to_seconds(spec.duration);
      expected > kMaxRequests) {
    job.refuse("duration",
               fmt::format("holds about {:.3g} requests, and the limit is {:g}; shorten it",
                           expected, kMaxRequests));
  }
  return std::make_shared<workload::RequestStream>(spec);
}

WorkloadPointer read_matrix_job(Section& job, const JobSetting& setting) {
  const MatrixFile matrix = read_matrix(job.file("file"), fabric::kMaxGpus);
  if (matrix.ports > setting.ranks) {
    job.refuse(
        "file",
        fmt::format("has {} ports, but the job has only {}; enlarge the fabric or the placement",
                    matrix.ports, format_count(setting.ranks, "GPU")));
  }
  if (std::ssize(matrix.entries) > workload::kMaxListedFlows) {
    job.refuse("file", fmt::format("has {}, and the limit is {}",
                                   format_count(std::ssize(matrix.entries), "flow"),
                                   format_count(workload::kMaxListedFlows)));
  }
  std::ranges::copy(matrix.warnings, std::back_inserter(job.findings().warnings));
  std::vector<workload::Flow> flows;
  for (const auto [from, to, bytes] : matrix.entries) {
    if (bytes != std::floor(bytes) || bytes > workload::kLargestFlow) {
      job.refuse("file", fmt::format("has {} from GPU {} to GPU {}; write whole bytes, up to {}",
                                     bytes, from, to, exact_bytes(workload::kLargestFlow)));
    }
    if (from != to) flows.push_back({from, to, static_cast<Bytes>(bytes)});
  }
  if (flows.empty()) job.refuse("file", "has no GPU send anything to another");
  if (flows.size() < matrix.entries.size()) {
    job.warn("file", "has bytes on its diagonal, which cross no link and take no time");
  }
  return std::make_shared<workload::FlowList>(std::move(flows));
}

constexpr auto kJobKinds = words({"flows", "permutation", "incast", "collective", "trace", "matrix",
                                  "requests", "training", "inference"});
constexpr std::array kJobReaders = {read_flows,      read_permutation, read_incast,
                                    read_collective, read_trace,       read_matrix_job,
                                    read_requests,   read_training,    read_inference};

int read_class(Section& job, const std::vector<fabric::TrafficClass>& classes) {
  std::vector<std::string_view> names(classes.size());
  std::ranges::transform(classes, names.begin(), &fabric::TrafficClass::name);
  const std::string name = job.text("class", classes.front().name);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    job.refuse("class", fmt::format("is the name of no [[class]]; {}", suggest(name, names)));
  }
  return static_cast<int>(found - names.begin());
}

sim::Sla read_sla(Section& job) {
  if (!job.has("sla")) return {};
  Section section = job.section("sla", kSlaKeys);
  sim::Sla sla;
  if (section.has("deadline")) sla.deadline = section.duration("deadline", 1ns);
  if (section.has("bandwidth")) sla.bandwidth = section.rate("bandwidth");
  if (section.has("latency")) {
    sla.latency = section.duration("latency", 1ns);
    sla.share = section.number("share", {0.01, 1}, 0.99);
  }
  section.refuse_unread("without a latency");
  return sla;
}

}  // namespace

bool JobSetting::is_in_one_site() const {
  const auto site_of = [&](workload::Rank rank) {
    return simulation.topology->site_of(placement.gpu_of(rank));
  };
  for (workload::Rank rank = 1; rank < ranks; ++rank) {
    if (site_of(rank) != site_of(0)) return false;
  }
  return true;
}

void read_jobs(Section& root, sim::Simulation& simulation) {
  constexpr auto kMend = R"(add a [[job]] table, such as kind = "permutation" with size = "2MB")";
  if (!root.has("job")) root.refuse("job", fmt::format("is missing; {}", kMend));
  std::vector<Section> jobs = root.sections("job", kJobKeys);
  if (jobs.empty()) root.refuse("job", fmt::format("is empty; {}", kMend));
  if (jobs.size() > sim::kMaxJobs) {
    root.refuse("job", fmt::format("has more than {} jobs; merge some", sim::kMaxJobs));
  }
  std::set<std::string> names;
  for (Section& job : jobs) {
    const auto index = static_cast<int>(simulation.jobs.size());
    const std::size_t kind = job.choice("kind", kJobKinds);
    const std::string usual_name = jobs.size() == 1 ? std::string(kJobKinds[kind])
                                                    : fmt::format("{}-{}", kJobKinds[kind], index);
    sim::Job read{.name = job.unique_name(usual_name, names),
                  .start = job.duration("start", 0s, 0s),
                  .placement = read_placement(job, simulation.topology->gpu_count()),
                  .traffic_class = read_class(job, simulation.switches.classes),
                  .sla = read_sla(job)};
    read.workload =
        kJobReaders[kind](job, {simulation, index, read.placement.size(), read.placement});
    job.refuse_unread(fmt::format("to a job of kind \"{}\"", kJobKinds[kind]));
    simulation.jobs.push_back(std::move(read));
  }
}

}  // namespace sennit::scenario
