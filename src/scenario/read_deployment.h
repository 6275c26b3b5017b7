#pragma once

#include "scenario/job_readers.h"
#include "training/memory.h"

// What the readers of training and of inference share.
namespace sennit::scenario {

/// This bounds the tokens of a sequence, and also the sequences of a batch.
constexpr int kMaxTokens = 1 << 24;

/// The keys that both kinds of job have.
std::array<Key, 5> deployment_keys();

/// Refuses `key` unless `degree` divides `whole`, which `what` describes.
void require_divisor(const Section& job, std::string_view key, std::int64_t degree,
                     std::int64_t whole, std::string_view what);

/// Reads the node, the type of the matmuls (`dtype`), and the kernels' efficiency, whose defaults
/// follow the deployment's software.
void read_gpu(Section& job, const sim::Simulation& simulation, training::Deployment& deployment);

/// Reads `precision` and `algorithm`, which must be one that can run `operation`.
void read_algorithm_and_precision(Section& job, const JobContext& context,
                                  collective::Operation operation,
                                  training::Deployment& deployment);

void check_heads(Section& job, const training::Model& model, int tp);

bool fits(const training::MemoryUsage& usage, const workload::Node& node);
void warn_unless_fits(Section& job, const training::MemoryUsage& usage, const workload::Node& node,
                      std::string_view advice);

void require_bounded_time(const Section& job, std::string_view key, double flops_per_gpu,
                          const workload::Node& node);

template <class Job, class Setup>
std::shared_ptr<const Job> make_job(const Section& job, const JobContext& context,
                                    const Setup& setup) {
  try {
    return std::make_shared<Job>(setup, context.cluster(job.registry()));
  } catch (const InputError& error) {
    job.refuse("algorithm", error.what());
  }
}

}  // namespace sennit::scenario
