#pragma once

#include "scenario/job_readers.h"
#include "training/training_job.h"

namespace sennit::scenario {

inline constexpr int kMaxChunks = 4096;

/// Reads `schedule` alone, for no shape in particular. Returns its name with it.
std::pair<std::string_view, training::SchedulePointer> read_schedule_type(Section& job);

/// Reads `schedule` and `interleave`, once the setup has its grid and its batch.
void read_schedule(Section& job, training::TrainingSetup& setup);

/// Plans a schedule whose order depends on what passes and messages take.
class ScheduleAdapter {
 public:
  /// The job has its final placement, and the setup lacks only its recomputation.
  ScheduleAdapter(const Section& job, const JobContext& context,
                  const training::TrainingSetup& setup);

  /// Gives the setup the schedule for its recomputation, if that makes a difference.
  void adapt(training::TrainingSetup& setup) const;

 private:
  training::SchedulePointer schedule_;
  /// It is null if the schedule does not adapt. Its variants give the passes' times.
  std::shared_ptr<const training::TrainingJob> job_;
  std::vector<training::PipelineTimes::Hop> hops_;
};

}  // namespace sennit::scenario
