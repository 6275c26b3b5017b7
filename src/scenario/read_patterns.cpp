// The kinds of job that are plain lists or streams of flows.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "io/matrix_file.h"
#include "scenario/job_readers.h"
#include "workload/flow_list.h"
#include "workload/request_stream.h"

namespace sennit::scenario {
namespace {

constexpr Key kFlowSize{"size", Key::Size{1, workload::kLargestFlow}, "The payload of each flow."};
constexpr Key::Integer kFlowEnd{0, fabric::kMaxGpus - 1};

constexpr std::array kFlowKeys = {
    Key{"from", kFlowEnd, "The rank that sends."},
    Key{"to", kFlowEnd, "The rank that receives."},
    Key{"size", kFlowSize.type, "The payload."},
    Key{"start", Key::Time{0s, 0s}, "When it starts, from the job's start."},
};
constexpr std::array kFlowsKeys = {
    Key{"flows", table_of(kFlowKeys), "One table for each flow."}.list()};
constexpr std::array kPermutationKeys = {kFlowSize};
constexpr std::array kIncastKeys = {
    kFlowSize,
    Key{"senders", Key::Integer{1, fabric::kMaxGpus - 1}, "How many ranks send."}.by_default(
        "all but rank 0"),
};
constexpr std::array kRequestsKeys = {
    kFlowSize,
    Key{"per_second", Key::Number{1e-3, 1e11},
        "The mean rate of requests, from all clients together."},
    Key{"duration", Key::Time{1ns}, "How long requests keep coming."},
    Key{"servers", Key::Integer{0, fabric::kMaxGpus - 1, 0},
        "Requests go to the first so many ranks, or to any other rank if it is 0."},
};
constexpr std::array kMatrixKeys = {
    Key{"file", Key::File{}, "A table of bytes, with a row for each sender."}};

void require_two_ranks(const Section& job, const JobContext& context) {
  if (context.ranks < 2) {
    job.refuse("placement", "holds one GPU, which has nobody to send to; give the job two or more");
  }
}

WorkloadPointer read_flows(Section& job, const JobContext& context) {
  std::vector<workload::Flow> flows;
  for (Section& flow : job.tables("flows")) {
    const Derived<int> ranks{.max = context.ranks - 1};
    flows.push_back({flow.integer("from", ranks), flow.integer("to", ranks), flow.size("size"),
                     flow.duration("start")});
    if (flows.back().from == flows.back().to) {
      flow.refuse("to", "is the sender itself; name another GPU");
    }
  }
  if (flows.empty()) {
    job.refuse("flows", R"(holds no flow; write flows = [{ from = 0, to = 1, size = "2MB" }])");
  }
  return std::make_shared<workload::FlowList>(std::move(flows));
}

WorkloadPointer read_permutation(Section& job, const JobContext& context) {
  require_two_ranks(job, context);

  return std::make_shared<workload::FlowList>(
      workload::permutation(context.ranks, job.size("size"), context.seed()));
}

WorkloadPointer read_incast(Section& job, const JobContext& context) {
  require_two_ranks(job, context);
  const int senders =
      job.integer("senders", {.max = context.ranks - 1, .fallback = context.ranks - 1});
  return std::make_shared<workload::FlowList>(workload::incast(senders, job.size("size")));
}

WorkloadPointer read_requests(Section& job, const JobContext& context) {
  constexpr double kMaxRequests = 1e9;
  require_two_ranks(job, context);
  const workload::RequestStream::Spec spec{context.ranks,
                                           job.integer("servers", {.max = context.ranks - 1}),
                                           job.size("size"),
                                           job.number("per_second"),
                                           job.duration("duration"),
                                           context.seed()};
  if (const double expected = spec.per_second * to_seconds(spec.duration);
      expected > kMaxRequests) {
    job.refuse("duration",
               fmt::format("holds about {:.3g} requests, and the limit is {:g}; shorten it",
                           expected, kMaxRequests));
  }
  return std::make_shared<workload::RequestStream>(spec);
}

WorkloadPointer read_matrix_job(Section& job, const JobContext& context) {
  const MatrixFile matrix = read_matrix(job.file("file"), fabric::kMaxGpus, PlainAmounts::kBytes);
  if (matrix.ports > context.ranks) {
    job.refuse(
        "file",
        fmt::format("has {} ports, but the job has only {}; enlarge the fabric or the placement",
                    matrix.ports, format_count(context.ranks, "GPU")));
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

constexpr std::array kPatternJobs = {
    JobType{"flows", "A list of flows.", kFlowsKeys, read_flows},
    JobType{"permutation", "Each rank sends to one other, which the seed picks.", kPermutationKeys,
            read_permutation},
    JobType{"incast", "Ranks 1 to `senders` send to rank 0.", kIncastKeys, read_incast},
    JobType{"requests", "An open-loop Poisson stream, in which each request is one flow.",
            kRequestsKeys, read_requests},
    JobType{"matrix", "A flow for each entry of a traffic matrix.", kMatrixKeys, read_matrix_job},
};

}  // namespace
}  // namespace sennit::scenario

SENNIT_BUILT_IN(pattern_jobs) {
  for (const auto& kind : sennit::scenario::kPatternJobs) registry.add(kind);
}
