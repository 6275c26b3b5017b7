// All-reduce by recursive multiplying (Ruefenacht, Bull and Booth, "Generalisation of recursive
// doubling for AllReduce", 2017). Recursive doubling swaps whole arrays in pairs, log2 N times.
// This swaps them in groups of up to `radix` ranks, so that a small array needs fewer steps.
//
//   [[job]]
//   kind = "collective"
//   algorithm = "recursive-multiplying"
//   radix = 8
//   size = "4KiB"

#include <array>

#include <sennit/plugin.hpp>

namespace {

using namespace sennit;
using namespace sennit::collective;

constexpr std::array kKeys = {
    Key{"radix", Key::Integer{.min = 2, .max = 1024, .fallback = 4},
        "The most ranks that swap arrays in one step. A larger prime factor of the rank count "
        "takes a step of its own."}};

Parameters read_radix(Settings& job) { return {job.integer("radix")}; }

/// The size of the next step's groups, when `parts` partial sums are left to combine.
int group_size(const Shape& shape, int parts) {
  const auto radix = static_cast<int>(shape.parameters[0]);
  for (int size = radix; size > 1; --size) {
    if (parts % size == 0) return size;
  }
  int prime = radix + 1;
  while (parts % prime != 0) ++prime;
  return prime;
}

int count_steps(const Shape& shape) {
  int steps = 0;
  for (int parts = shape.ranks; parts > 1; parts /= group_size(shape, parts)) ++steps;
  return steps;
}

/// Ranks are numbers in a mixed radix, and a step's groups differ in one digit.
void fill_step(const Shape& shape, int rank, int step, Step& out) {
  int stride = 1;
  for (int earlier = 0; earlier < step; ++earlier)
    stride *= group_size(shape, shape.ranks / stride);
  const int size = group_size(shape, shape.ranks / stride);
  const int digit = rank / stride % size;
  for (int turn = 1; turn < size; ++turn) {
    const int peer = rank + ((digit + turn) % size - digit) * stride;
    const Transfer whole_array{peer, 0, shape.slices.elements(), Action::kReduce};
    out.sends.push_back(whole_array);
    out.receives.push_back(whole_array);
  }
}

constexpr Pattern kGroupSwaps{.step_count = count_steps, .fill = fill_step};

constexpr Algorithm kRecursiveMultiplying{
    .name = "recursive-multiplying",
    .help = "An all-reduce for small arrays, in which groups of ranks swap their partial sums.",
    .keys = kKeys,
    .read = read_radix,
    .all_reduce = {forwards(kGroupSwaps)},
    .graph = Graph::kHypercube};

}  // namespace

SENNIT_PLUGIN(registry) { registry.add(kRecursiveMultiplying); }
