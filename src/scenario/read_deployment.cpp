#include "scenario/read_deployment.h"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "core/quantity.h"
#include "core/strings.h"
#include "scenario/read_model.h"
#include "scenario/read_node.h"
#include "scenario/readers.h"
#include "training/kernels.h"

namespace sennit::scenario {
namespace {

constexpr Key::Number kShareOfPeak{training::kLeastShareOfPeak, 1};
constexpr Key stated(Key key) { return key.by_default("what `node.kernels` and `software` give"); }

constexpr std::array kShareKeys = {
    stated({"matmul", kShareOfPeak, "The share of the peak that a large matrix product reaches."}),
    stated({"fp8_matmul", kShareOfPeak, "The same, of the FP8 peak."}),
    stated({"attention", kShareOfPeak, "The same for fused attention."}),
    stated(
        {"memory", kShareOfPeak, "The share of `memory_rate` that a memory-bound kernel reaches."}),
    stated({"kernel", Key::Time{.max = 10ms}, "The fixed cost of each kernel."}),
};

constexpr auto kEfficiencyKeys = concat(
    kShareKeys,
    std::array{Key{"derived", table_of(kShareKeys),
                   "Results note here what `node.kernels` and `software` gave. A figure that still "
                   "equals its note follows them when the result is run again."}});

/// After the first, they are in the order of training::Dtype.
constexpr auto kDtypes = words({"fp16", "bf16", "fp8", "mxfp8", "nvfp4"});

/// A job may take one day at peak FLOPs. Simulated time spans about a hundred days, which leaves
/// room for inefficiency.
constexpr double kMaxSecondsAtPeak = 86'400;

training::Dtype read_dtype(Section& job, const workload::Node& node) {
  using enum training::Dtype;
  const auto dtype =
      static_cast<training::Dtype>(std::max<std::size_t>(job.choice("dtype"), 1) - 1);
  const auto require = [&](bool is_there, std::string_view units) {
    if (is_there) return;
    job.refuse("dtype", fmt::format(R"(needs {}, which {} lacks; write "{}")", units, node.gpu,
                                    node.fp8_flops > 0 ? "fp8" : "bf16"));
  };
  if (dtype == kFp8 || dtype == kMxfp8) require(node.fp8_flops > 0, "FP8 units");
  if (dtype == kMxfp8) require(node.microscaling, "units that apply block scales");
  if (dtype == kNvfp4) require(node.fp4_flops > 0, "FP4 units");
  return dtype;
}

/// Returns the figure if the job states it outright. A result lists every figure, and those that
/// were only derived must still follow a calibration or another stack.
template <class Figure, class Reader>
std::optional<Figure> read_stated(Section& section, std::string_view key, Figure usual,
                                  Reader read) {
  Section& notes = section.table("derived");
  const auto resolve = [&](Section& table) {
    if constexpr (std::is_same_v<Figure, Duration>) {
      table.resolve(key, {exact_duration(usual)});
    } else {
      table.resolve(key, {usual});
    }
  };
  const Figure noted = std::invoke(read, notes, key, Derived<Figure>{.fallback = usual});
  const Figure figure = std::invoke(read, section, key, Derived<Figure>{.fallback = noted});
  resolve(notes);
  if (figure != noted && figure != usual) return figure;
  resolve(section);
  return std::nullopt;
}

training::Efficiency read_efficiency(Section& section, const training::Efficiency& usual) {
  const auto share = [&](std::string_view key, std::optional<double> figure) {
    return read_stated(section, key, *figure, &Section::number);
  };
  return {share("matmul", usual.matmul), share("fp8_matmul", usual.fp8_matmul),
          share("attention", usual.attention), share("memory", usual.memory),
          read_stated(section, "kernel", *usual.kernel, &Section::duration)};
}

}  // namespace

std::array<Key, 5> deployment_keys() {
  return concat(
      std::array{model_key(),
                 Key{"dtype", Key::Choice{kDtypes, "bf16"},
                     "The type of the layers' matrix products. `fp16` costs the same as `bf16`."},
                 Key{"efficiency", table_of(kEfficiencyKeys),
                     "How near kernels come to the GPU's peaks, stated outright."}},
      kCollectiveLibraryKeys);
}

void require_divisor(const Section& job, std::string_view key, std::int64_t degree,
                     std::int64_t whole, std::string_view what) {
  if (whole % degree == 0) return;
  std::int64_t below = std::min(degree, whole);
  while (whole % below != 0) --below;
  job.refuse(key,
             fmt::format("does not divide {}; write a number that does, such as {}", what, below));
}

void read_gpu(Section& job, const sim::Simulation& simulation, training::Deployment& deployment) {
  if (simulation.node) {
    deployment.node = *simulation.node;
  } else {
    deployment.node = preset_node("h100");
    job.warn("kind",
             "has no [node], so its GPUs are taken for lone H100s, with all their traffic on the "
             R"(fabric; add [node] with gpus = 8 and gpu = "h100")");
  }
  deployment.dtype = read_dtype(job, deployment.node);
  deployment.efficiency = read_efficiency(job.table("efficiency"),
                                          usual_efficiency(deployment.node, deployment.software));
}

void read_algorithm_and_precision(Section& job, const JobContext& context,
                                  collective::Operation operation,
                                  training::Deployment& deployment) {
  std::tie(deployment.algorithm, deployment.algorithm_parameters) = read_algorithm(job, operation);
  if (const std::string precision = lower_case(job.text("precision", "native"));
      precision == "bf16" || precision == "fp16") {
    job.refuse(
        "precision",
        fmt::format(R"(is that of the wire; for the model's, write dtype = "{}")", precision));
  }
  deployment.precision = read_precision(job, context);
}

void check_heads(Section& job, const training::Model& model, int tp) {
  std::string copied;
  // Heads that several others share may also be copied to several ranks.
  const auto check = [&](int heads, std::string_view name, int shared,
                         std::string_view shared_name) {
    require_divisor(job, "tp", tp, heads, fmt::format("the model's {} {}", heads, name));
    if (shared % tp == 0) return;
    const std::string what = fmt::format("the model's {} {}", shared, shared_name);
    if (tp % shared != 0) require_divisor(job, "tp", tp, shared, what);
    copied = fmt::format("exceeds {}, so {} GPUs each compute a copy of one", what, tp / shared);
  };
  for (const training::Layer& kind : model.kinds) {
    if (const auto& mixer = kind.attention) {
      check(mixer->heads, "attention heads", mixer->kv_heads, "key-value heads");
    }
    if (const auto& mixer = kind.recurrence) {
      check(mixer->heads, "recurrent heads", mixer->groups, "groups of recurrent heads");
    }
  }
  if (!copied.empty()) job.warn("tp", copied);
}

bool fits(const training::MemoryUsage& usage, const workload::Node& node) {
  return usage.total() <= static_cast<double>(node.memory);
}

void warn_unless_fits(Section& job, const training::MemoryUsage& usage, const workload::Node& node,
                      std::string_view advice) {
  if (fits(usage, node)) return;
  job.warn("model", fmt::format("will not fit in memory: a GPU needs {:.1f} GB for weights and "
                                "{:.1f} GB besides, and has {:.1f} GB; {}",
                                usage.weights / 1e9, (usage.total() - usage.weights) / 1e9,
                                static_cast<double>(node.memory) / 1e9, advice));
}

void require_bounded_time(const Section& job, std::string_view key, double flops_per_gpu,
                          const workload::Node& node) {
  if (const double seconds = flops_per_gpu / node.flops; seconds > kMaxSecondsAtPeak) {
    job.refuse(key,
               fmt::format("makes {:.3g} days of work at the GPUs' peak, and the limit is one; "
                           "lower it, or add GPUs",
                           seconds / kMaxSecondsAtPeak));
  }
}

}  // namespace sennit::scenario
