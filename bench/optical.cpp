// Measures the optical schedulers. bench/optical.py runs it, and times SciPy beside it.
//   bench_optical time MATRIX.csv ALGORITHM REPEATS   the least time of one plan(), in seconds
//   bench_optical write PORTS PERMUTATIONS            a benchmark matrix, as CSV
//   bench_optical quality SEEDS                       makespans against SPECTRA's and the bounds

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <string>

#include <fmt/format.h>

#include "io/matrix_file.h"
#include "optical/bounds.h"
#include "optical/validate.h"
#include "optical/workloads.h"

namespace sennit::optical {
namespace {

void print_time(const std::string& path, Algorithm algorithm, int repeats) {
  const MatrixFile matrix = read_matrix(TextFile::read(path), kMaxPorts, PlainAmounts::kAnyUnit);
  Problem problem{.ports = matrix.ports, .switches = 4, .reconfiguration = 0.01};
  for (const auto& [from, to, time] : matrix.entries) problem.demands.push_back({from, to, time});
  auto least = std::chrono::duration<double>::max();
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    (void)plan(problem, {.algorithm = algorithm});
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  fmt::print("{}\n", least.count());
}

void print_matrix(const Problem& problem) {
  std::vector rows(problem.ports, std::vector<double>(problem.ports));
  for (const auto& [from, to, time] : problem.demands) rows[from][to] = time;
  for (const std::vector<double>& row : rows) fmt::print("{}\n", fmt::join(row, ","));
}

std::array<double, 6> ratios_on(const Problem& problem) {
  const auto makespan = [&](Algorithm algorithm) { return plan(problem, {algorithm}).makespan; };
  const double spectra = makespan(Algorithm::kSpectra);
  const double best = makespan(Algorithm::kBest);
  const LowerBounds bounds =
      lower_bounds({problem.ports, problem.demands}, {problem.switches, problem.reconfiguration});
  return {makespan(Algorithm::kLess) / spectra,
          makespan(Algorithm::kEclipse) / spectra,
          spectra / std::max(bounds.work, bounds.one_each),
          spectra / bounds.largest(),
          spectra / best,
          best / bounds.largest()};
}

void print_quality(std::string_view name, int seeds, Problem (*generate)(std::uint64_t)) {
  std::array<double, 6> log_sums{};
  int cases = 0;
  for (int seed = 1; seed <= seeds; ++seed) {
    Problem problem = generate(seed);
    for (const int switches : {2, 4, 8}) {
      for (const double delay : {0.001, 0.01, 0.04, 0.1}) {
        problem.switches = switches;
        problem.reconfiguration = delay;
        std::ranges::transform(log_sums, ratios_on(problem), log_sums.begin(),
                               [](double sum, double ratio) { return sum + std::log(ratio); });
        ++cases;
      }
    }
  }
  for (double& sum : log_sums) sum = std::exp(sum / cases);
  fmt::print("{:<13}{:17.3f}\n", name, fmt::join(log_sums, ""));
}

int run(const std::vector<std::string>& words) {
  if (words.size() == 4 && words[0] == "time") {
    print_time(words[1], words[2] == "best" ? Algorithm::kBest : Algorithm::kSpectra,
               std::stoi(words[3]));
  } else if (words.size() == 3 && words[0] == "write") {
    print_matrix(benchmark_workload(1, std::stoi(words[1]), std::stoi(words[2])));
  } else if (words.size() == 2 && words[0] == "quality") {
    const int seeds = std::stoi(words[1]);
    fmt::print("{:13}{:>17}{:>17}{:>17}{:>17}{:>17}{:>17}\n", "", "less/spectra", "eclipse/spectra",
               "spectra/theorems", "spectra/bound", "spectra/best", "best/bound");
    print_quality("GPT", seeds, gpt_workload);
    print_quality("MoE", seeds, [](std::uint64_t seed) { return moe_workload(seed); });
    print_quality("benchmark", seeds, [](std::uint64_t seed) { return benchmark_workload(seed); });
    print_quality("heavy-tailed", seeds,
                  [](std::uint64_t seed) { return heavy_tailed_workload(seed); });
  } else {
    fmt::print(stderr, "run this through `make bench-optical`\n");
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace sennit::optical

int main(int argc, char** argv) try {
  return sennit::optical::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
