#include "workload/collective_job.h"

#include <utility>

#include "collective/names.h"
#include "workload/plan_cost.h"

namespace sennit::workload {
namespace {

class OneOperation final : public Program {
 public:
  explicit OneOperation(const Operation& operation) : operation_(operation) {}

  std::optional<Operation> poll() override { return std::exchange(operation_, std::nullopt); }
  void finish(std::uint64_t /*id*/) override {}

 private:
  std::optional<Operation> operation_;
};

}  // namespace

CollectiveJob::CollectiveJob(Cluster cluster, Request request, int ranks, std::vector<double> loads)
    : lowering_cache_(std::move(cluster)),
      loads_(std::move(loads)),
      group_{.size = ranks},
      label_(Label::of(std::string(name(request.operation)), Purpose::kData)),
      bus_bytes_(static_cast<double>(request.size) * bus_factor(request.operation, ranks)) {
  if (!loads_.empty()) request.skew = {&loads_};
  lowered_ = &lowering_cache_.lower(request, group_);
}

std::unique_ptr<Program> CollectiveJob::program(Rank /*rank*/) const {
  return std::make_unique<OneOperation>(
      Operation{.action = Call{lowered_, group_}, .label = &label_});
}

std::optional<double> CollectiveJob::rough_bytes() const {
  double bytes = 0;
  for (const LoweredCollective::FabricPlan& plan : lowered_->plans) {
    const collective::Spec& spec = plan.spec;
    const PlanCost cost = cost_of(spec);
    const bool has_one_end = spec.operation == collective::Operation::kGather ||
                             spec.operation == collective::Operation::kScatter;
    bytes += std::max(cost.bytes, cost.steps * kLeastMessage) * lowered_->chunks *
             (has_one_end ? 1 : group_.size);
  }
  return bytes;
}

double CollectiveJob::rough_pairs() const {
  if (lowered_->plans.empty()) return 0;
  const collective::Spec& spec = lowered_->plans.front().spec;
  const bool is_sparse =
      spec.algorithm->graph != collective::Graph::kMesh || has_root(spec.operation);
  return is_sparse ? 0 : static_cast<double>(spec.ranks) * group_.size;
}

}  // namespace sennit::workload
