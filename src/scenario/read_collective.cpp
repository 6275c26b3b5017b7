#include <algorithm>

#include "collective/names.h"
#include "scenario/job_readers.h"
#include "scenario/readers.h"
#include "workload/collective_job.h"

namespace sennit::scenario {
namespace {

constexpr auto kValueTypes = words({"bf16", "fp16", "fp32"});
constexpr std::array kValueSizes = {2, 2, 4};

void read_wire_precision(Section& job, const JobContext& context, workload::Request& request) {
  request.precision = read_precision(job, context);
  if (request.precision == workload::Precision::kNative) {
    if (job.has("type")) job.refuse("type", "matters only to FP8; remove it, or set a precision");
    return;
  }
  request.element_size = kValueSizes[job.choice("type")];
  if (request.precision != workload::Precision::kFp8BetweenSites) return;
  if (!context.is_in_one_site() && !has_hierarchy(request.operation)) {
    job.refuse("precision", R"(is for all-reduce, reduce-scatter and all-gather; write "fp8")");
  }
}

constexpr auto kOperationNames = [] {
  std::array<std::string_view, collective::kOperations.size()> names;
  std::ranges::transform(collective::kOperations, names.begin(),
                         [](auto operation) { return name(operation); });
  return names;
}();

constexpr auto kCollectiveKeys = concat(
    std::array{
        Key{"op", Key::Choice{kOperationNames, "all-reduce"}, "The operation."},
        Key{"size", Key::Size{1, workload::kLargestFlow},
            "The whole array, as nccl-tests counts it."},
        Key{"type", Key::Choice{kValueTypes, "bf16"}, "The type that FP8 replaces."},
        Key{"skew", Key::Number{1, fabric::kMaxGpus, 1},
            "For all-to-all, what the busiest rank receives, over the mean. The rest follow Zipf's "
            "law."},
    },
    kCollectiveLibraryKeys);

WorkloadPointer read_collective(Section& job, const JobContext& context) {
  workload::Request request{collective::kOperations[job.choice("op")], job.size("size")};
  request.search = workload::Search::kAlone;
  read_wire_precision(job, context, request);
  std::tie(request.algorithm, request.parameters) = read_algorithm(job, request.operation);

  std::vector<double> loads;
  if (request.operation == collective::Operation::kAllToAll) {
    const double skew = job.number("skew", {.max = context.ranks});
    if (skew > 1) loads = workload::skewed_loads(context.ranks, skew, context.seed());
  } else if (job.has("skew")) {
    job.refuse("skew", R"(applies only to op = "all-to-all"; remove it)");
  }

  try {
    const auto made = std::make_shared<workload::CollectiveJob>(
        context.cluster(job.registry()), request, context.ranks, std::move(loads));
    job.resolve("algorithm", {std::string(made->lowered().algorithm)});
    return made;
  } catch (const InputError& error) {
    job.refuse("algorithm", error.what());
  }
}

constexpr JobType kCollectiveJob{"collective", "One collective, as a library runs it.",
                                 kCollectiveKeys, read_collective};

}  // namespace

std::pair<std::string_view, collective::Parameters> read_algorithm(
    Section& job, collective::Operation operation) {
  const collective::Tuner tuner(job.registry());
  const std::vector<std::string_view> names = tuner.names(operation);
  const std::string_view name = names[job.choice_among("algorithm", names, collective::kAuto)];
  const collective::Algorithm* algorithm = tuner.find(name);
  if (algorithm == nullptr || algorithm->read == nullptr) return {name, {}};
  job.add_keys(algorithm->keys);
  return {name, algorithm->read(job)};
}

workload::Precision read_precision(Section& job, const JobContext& context) {
  const auto precision = static_cast<workload::Precision>(job.choice("precision"));
  if (precision == workload::Precision::kFp8BetweenSites && context.is_in_one_site()) {
    job.warn("precision", "is not applied: the job is in one site");
  }
  return precision;
}

}  // namespace sennit::scenario

SENNIT_BUILT_IN(collective_job) { registry.add(sennit::scenario::kCollectiveJob); }
