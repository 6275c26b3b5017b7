#include <algorithm>

#include "collective/names.h"
#include "scenario/job_readers.h"
#include "scenario/readers.h"
#include "sim/analysis/cluster.h"
#include "workload/collective_job.h"

namespace sennit::scenario {
namespace {

constexpr auto kValueTypes = words({"bf16", "fp16", "fp32"});
constexpr std::array kValueSizes = {2, 2, 4};

void read_wire_precision(Section& job, const JobSetting& setting, workload::Request& request) {
  request.precision = read_precision(job, setting);
  if (request.precision == workload::Precision::kNative) {
    if (job.has("type")) job.refuse("type", "matters only to FP8; remove it, or set a precision");
    return;
  }
  request.element_size = kValueSizes[job.choice("type", kValueTypes, "bf16")];
  if (request.precision != workload::Precision::kFp8BetweenSites) return;
  if (!setting.is_in_one_site() &&
      std::ranges::count(workload::algorithms_for(request.operation), "hierarchical") == 0) {
    job.refuse("precision", R"(needs a hierarchical algorithm, and this op has none; write "fp8")");
  }
}

}  // namespace

workload::Precision read_precision(Section& job, const JobSetting& setting) {
  const auto precision = static_cast<workload::Precision>(
      job.choice("precision", workload::kPrecisionNames, "native"));
  if (precision == workload::Precision::kFp8BetweenSites && setting.is_in_one_site()) {
    job.warn("precision", "is not applied: the job is in one site");
  }
  return precision;
}

WorkloadPointer read_collective(Section& job, const JobSetting& setting) {
  std::vector<std::string_view> names(collective::kOperations.size());
  std::ranges::transform(collective::kOperations, names.begin(),
                         [](auto operation) { return name(operation); });
  workload::Request request{collective::kOperations[job.choice("op", names, "all-reduce")],
                            job.size("size", {1, workload::kLargestFlow})};
  read_wire_precision(job, setting, request);
  names = workload::algorithms_for(request.operation);
  request.algorithm = names[job.choice("algorithm", names, "auto")];

  std::vector<double> loads;
  if (request.operation == collective::Operation::kAllToAll) {
    const double skew = job.number("skew", {1, static_cast<double>(setting.ranks)}, 1);
    if (skew > 1) loads = workload::skewed_loads(setting.ranks, skew, setting.seed());
  } else if (job.has("skew")) {
    job.refuse("skew", R"(applies only to op = "all-to-all"; remove it)");
  }

  try {
    const auto made = std::make_shared<workload::CollectiveJob>(
        sim::cluster_of(setting.simulation, setting.placement), request, setting.ranks,
        std::move(loads));
    job.resolve("algorithm", {std::string(made->recipe().algorithm)});
    return made;
  } catch (const InputError& error) {
    job.refuse("algorithm", error.what());
  }
}

}  // namespace sennit::scenario
