#include "training/training_job.h"

#include "training/pass_program.h"

namespace sennit::training {

TrainingJob::TrainingJob(TrainingSetup setup, Cluster cluster)
    : TrainingJob(std::make_shared<CollectivePlanner>(setup, std::move(cluster), setup.seed),
                  std::move(setup)) {}

TrainingJob::TrainingJob(TrainingSetup setup, const TrainingJob& original)
    : TrainingJob(original.planner_, std::move(setup)) {}

TrainingJob::TrainingJob(std::shared_ptr<CollectivePlanner> planner, TrainingSetup&& setup)
    : setup_(std::move(setup)), planner_(std::move(planner)) {
  for (int stage = 0; stage < setup_.grid.pp; ++stage) {
    stages_.emplace_back(setup_, *planner_, stage);
  }
}

std::unique_ptr<Program> TrainingJob::program(Rank rank) const {
  return run_passes(*this, setup_.grid, rank);
}

std::unique_ptr<Program> TrainingJob::pacing_program(Rank rank) const {
  return run_passes(*this, setup_.grid, rank, true);
}

std::optional<double> TrainingJob::rough_bytes() const {
  return std::max(sum(&Pass::fabric_bytes), rough_messages() * kLeastMessage);
}

double TrainingJob::rough_pairs() const {
  const collective::Algorithm* named = planner_->cluster().tuner.find(setup_.algorithm);
  const bool is_dense = named != nullptr && named->graph == collective::Graph::kMesh;
  const ParallelGrid& grid = setup_.grid;
  return 1.0 * grid.ranks() * (grid.ep + (is_dense ? grid.size_of(ParallelAxis::kData) : 0));
}

void TrainingJob::outline(workload::Outline& outline) const {
  planner_->outline(outline);
  const int size = setup_.grid.stage_size();
  for (int stage = 0; stage < setup_.grid.pp; ++stage) {
    for (const int receiver : stages_[stage].receivers()) {
      for (int place = 0; place < size; ++place) {
        outline.channel(stage * size + place, receiver * size + place);
      }
    }
  }
}

TrainingJob::Busiest TrainingJob::busiest() const {
  const auto compute = [&](const StagePlan& stage) { return mean_of(stage, &Pass::compute); };
  const auto stage = std::ranges::max_element(stages_, {}, compute);
  const auto index = static_cast<int>(stage - stages_.begin());
  return {index * setup_.grid.stage_size() + busiest_member(setup_, index) * setup_.grid.expert_tp,
          scale(1s, compute(*stage))};
}

Duration TrainingJob::mean(double Pass::*seconds) const {
  double total = 0;
  for (const StagePlan& stage : stages_) total += mean_of(stage, seconds);
  return scale(1s, total / setup_.grid.pp);
}

std::vector<PipelineTimes::Stage> TrainingJob::stage_times() const {
  std::vector<PipelineTimes::Stage> times;
  times.reserve(stages_.size());
  for (const StagePlan& stage : stages_) times.push_back(stage.times());
  return times;
}

ScheduledPass TrainingJob::pass_at(int stage, std::int64_t index) const {
  const StagePlan& plan = stages_[stage];
  const auto step = static_cast<int>(index / plan.length());
  if (step >= setup_.steps) return {};
  return plan.pass_at(step, index % plan.length());
}

double TrainingJob::mean_of(const StagePlan& stage, double Pass::*figure) const {
  return stage.sum(figure, setup_.diloco ? 1.0 / setup_.diloco->interval() : 0);
}

double TrainingJob::sum(double Pass::*figure) const {
  const double exchanges = setup_.diloco ? setup_.diloco->exchanges(setup_.steps) : 0;
  double total = 0;
  for (const StagePlan& stage : stages_) total += stage.sum(figure, exchanges / setup_.steps);
  return total * setup_.grid.stage_size() * setup_.steps;
}

}  // namespace sennit::training
