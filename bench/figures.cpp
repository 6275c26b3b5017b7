// Answers bench/refit: what kernels, steps and memory come to with the figures that it
// tries. Each request and each answer is one line of JSON.

#include "scenario/figures.h"

#include <iostream>
#include <string>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "scenario/read_node.h"
#include "study/calibration/step_fit.h"
#include "study/calibration/steps.h"
#include "training/layer_costs.h"

namespace {

using namespace sennit;
using Json = nlohmann::json;

template <class Owner>
void set_figures(const Json& values, std::span<const scenario::Figure<Owner>> figures,
                 Owner& owner) {
  for (const scenario::Figure<Owner>& figure : figures) {
    owner.*figure.member = values.value(figure.name, owner.*figure.member);
  }
}

void set_figures(const Json& figures, training::Deployment& deployment) {
  set_figures(figures.at("gpus"), scenario::kernel_figures(), deployment.node.kernels);
  set_figures(figures.at("software"), scenario::software_figures(), deployment.software);
  double& hidden = deployment.software.overlap.tensor;
  hidden = figures.at("software").value("overlap.tensor", hidden);
}

/// A product in a narrow type was timed with the kernel that casts its input.
double time_product(const training::KernelModel& kernels, const Json& row) {
  const training::Gemm gemm{row[1], row[3], row[2], row[0]};
  if (gemm.dtype == training::Dtype::kBf16) return kernels.gemm(gemm).seconds;
  const double cast = gemm.rows * gemm.inner * (training::kActivationSize + size_of(gemm.dtype));
  return (kernels.gemm(gemm) + kernels.memory_bound(cast)).seconds;
}

/// Attention was timed with the kernels that apply RoPE and fill the cache of keys and values.
double time_attention(const training::KernelModel& kernels, const Json& row) {
  const training::AttentionShape shape{row[2], row[3], row[4], row[4]};
  const training::Batch batch{row[0], row[1], row[1]};
  const double elements = batch.tokens() * (shape.heads * shape.head_dim + shape.kv_width());
  const training::Kernels before =
      kernels.memory_bound(2 * training::kActivationSize * elements, 2);
  return (before + kernels.fused_attention(shape, batch)).seconds;
}

double time_experts(training::Deployment deployment, const Json& row) {
  deployment.grid.ep = row[5];
  const double tokens = row[0].get<double>() / deployment.grid.ep;
  const training::LayerKernels layer =
      training::LayerCosts(deployment, {.queries = tokens})
          .layer({.experts = training::ExpertsShape{row[4], row[3], {row[2]}, row[1]}});
  return (layer.experts.forward + layer.norms.forward).seconds;
}

Json time_kernels(const Json& request) {
  training::Deployment deployment{.node = scenario::preset_node(request["gpu"].get<std::string>())};
  set_figures(request["figures"], deployment);
  deployment.node.kernels.sustained = 1;
  const training::KernelModel kernels(deployment);
  Json times = Json::array();
  for (const Json& row : request["rows"]) {
    if (request["ask"] == "products") times.push_back(time_product(kernels, row));
    if (request["ask"] == "attention") times.push_back(time_attention(kernels, row));
    if (request["ask"] == "experts") times.push_back(time_experts(deployment, row));
  }
  return times;
}

Json answer_of_run(const Json& ask, study::MeasuredRun& run, const Json& figures) {
  training::TrainingSetup setup = run.setup();
  set_figures(figures, setup);
  if (ask == "estimate") return run.estimate(std::move(setup));
  if (ask == "simulate") return run.simulate(setup);
  const training::MemoryUsage usage = memory_usage_of(setup);
  return {{"allocated", usage.weights + usage.activations},
          {"reserved", usage.total() - usage.buffers},
          {"total", usage.total()},
          {"capacity", setup.node.memory}};
}

/// Calibrates on the runs `known`, and estimates the `others` with the fit.
Json calibrate(const Json& request, const std::vector<study::MeasuredRun>& runs) {
  std::vector<study::MeasuredRun> known;
  for (const std::size_t index : request["known"]) {
    known.emplace_back(runs.at(index)).trust_estimates();
  }
  std::vector<std::string> warnings;
  const training::Software fitted =
      calibrate_steps(known, request["starts"].get<std::vector<std::string>>(), warnings).fitted;
  Json answers = Json::array();
  for (const std::size_t index : request["others"]) {
    const study::MeasuredRun& run = runs.at(index);
    training::TrainingSetup setup = run.setup();
    study::borrow_speed(setup.software, fitted);
    const training::ErrorRange range = fitted.error(run.kind());
    answers.push_back({run.estimate(std::move(setup)), range.low, range.high});
  }
  return answers;
}

Json answer(const Json& request, std::vector<study::MeasuredRun>& runs) {
  if (request.contains("gpu")) return time_kernels(request);
  if (request["ask"] == "calibrate") return calibrate(request, runs);
  if (request["ask"] == "add") {
    const std::string name = request["file"];
    runs.emplace_back(name, scenario::read_scenario(scenario::Document::load(name)));
    return {{"index", runs.size() - 1},
            {"kind", training::kRunKindNames[static_cast<std::size_t>(runs.back().kind())]}};
  }
  Json answers = Json::array();
  for (const Json& item : request["runs"]) {
    answers.push_back(answer_of_run(request["ask"], runs.at(item[0]), item[1]));
  }
  return answers;
}

}  // namespace

int main() {
  try {
    std::vector<study::MeasuredRun> runs;
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << answer(Json::parse(line), runs) << '\n' << std::flush;
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
