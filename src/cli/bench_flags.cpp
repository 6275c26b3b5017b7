#include "cli/bench_flags.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "cli/parse_flag.h"
#include "collective/names.h"
#include "comm/shm/segment.h"
#include "core/error.h"
#include "core/quantity.h"
#include "core/strings.h"

namespace sennit::cli {
namespace {

using comm::Operation;

// These are in the order of the C API's constants.
constexpr std::array<std::string_view, 3> kBenchPrecisions = {"default", "native", "fp8"};
constexpr std::array<std::string_view, 2> kBenchBuffers = {"ordinary", "shared"};

constexpr auto kOtherSpellings =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"bf16", "bfloat16"},
                                                                  {"fp16", "half"},
                                                                  {"float16", "half"},
                                                                  {"fp32", "float"},
                                                                  {"float32", "float"},
                                                                  {"fp64", "double"},
                                                                  {"float64", "double"},
                                                                  {"mean", "avg"}});

constexpr Bytes kMaxBenchSize = 1024_GiB;

/// Lets "all_reduce" and "alltoall", as nccl-tests spells them, match our names.
std::string without_dashes(std::string_view text) {
  std::string letters = lower_case(text);
  std::erase_if(letters, [](char letter) { return letter == '-' || letter == '_'; });
  return letters;
}

int position_among(std::span<const std::string_view> names, std::string_view flag,
                   std::string_view text) {
  std::string meant = without_dashes(text);
  for (const auto& [other, ours] : kOtherSpellings) {
    if (meant == other) meant = ours;
  }
  const auto found = std::ranges::find(names, meant, without_dashes);
  if (found == names.end()) {
    throw InputError(fmt::format("{} \"{}\" is unknown; {}", flag, text, suggest(text, names)));
  }
  return static_cast<int>(found - names.begin());
}

std::vector<int> numbers_below(std::size_t end) {
  std::vector<int> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<int> one_or_all(std::span<const std::string_view> names, std::string_view flag,
                            std::string_view text) {
  return text == "all" ? numbers_below(names.size())
                       : std::vector{position_among(names, flag, text)};
}

Operation bench_operation(std::string_view text) {
  std::array<std::string_view, collective::kOperations.size()> names;
  std::ranges::transform(collective::kOperations, names.begin(),
                         [](Operation known) { return name(known); });
  return collective::kOperations[position_among(names, "the operation", text)];
}

/// As in nccl-tests, a bare number is bytes, and K, M and G are powers of 1,024.
Bytes parse_bench_size(const std::string& text) {
  const bool binary = text.find_last_of("KMGkmg") == text.size() - 1;
  const Bytes size = parse_bytes(to_number(text) ? text + "B" : binary ? text + "iB" : text);
  if (size > kMaxBenchSize) throw InputError("is too large");
  return size;
}

Bytes bench_size(std::string_view flag, const std::string& text) {
  return parse_flag(flag, text, parse_bench_size);
}

std::vector<Bytes> bench_sizes(const BenchFlags& flags) {
  constexpr std::size_t kMaxSizes = 100'000;
  Bytes max_bytes = flags.max_bytes ? bench_size("-e", *flags.max_bytes) : 32_MiB;
  const Bytes min_bytes =
      flags.min_bytes ? bench_size("-b", *flags.min_bytes) : std::min<Bytes>(8, max_bytes);
  if (!flags.max_bytes) max_bytes = std::max(max_bytes, min_bytes);
  if (min_bytes > max_bytes) throw InputError("the smallest size (-b) is above the largest (-e)");
  if (flags.step && flags.factor > 1) {
    throw InputError("give a step (-i) or a factor (-f), but not both");
  }
  const Bytes step = flags.step ? bench_size("-i", *flags.step) : flags.factor == 1 ? 1_MiB : 0;
  if (flags.step && step == 0) throw InputError("the step (-i) must be more than 0");

  std::vector<Bytes> sizes;
  for (Bytes size = min_bytes; size <= max_bytes;) {
    if (sizes.size() == kMaxSizes) {
      throw InputError("that is too many sizes; take a larger step (-i)");
    }
    sizes.push_back(size);
    size = step > 0 ? size + step : std::max<Bytes>(size * std::max<Bytes>(flags.factor, 2), 1);
  }
  return sizes;
}

std::vector<int> bench_roots(const std::string& text, int ranks) {
  if (text == "all" || text == "-1") return numbers_below(ranks);
  const std::int64_t root = to_integer(text).value_or(-1);
  if (root < 0 || root >= ranks) {
    throw InputError(fmt::format("-r {}: write a rank from 0 to {}, or all", text, ranks - 1));
  }
  return {static_cast<int>(root)};
}

}  // namespace

void BenchFlags::add_to(Command& command) {
  command.require(
      "OP", operation,
      "all-reduce, reduce-scatter, all-gather, all-to-all, broadcast, reduce, gather or scatter");
  command.option("--ranks", ranks, 1, comm::shm::kMaxRanks,
                 "Ranks to start (default: a launcher's, or else 2)");
  command.option("-b,--minbytes", min_bytes, "The smallest size (default 8)");
  command.option("-e,--maxbytes", max_bytes, "The largest size (default 32M)");
  command.option("-f,--stepfactor", factor, 1, 1 << 20, "The factor between sizes (default 2)");
  command.option("-i,--stepbytes", step, "The step between sizes, in place of a factor");
  command.option("-n,--iters", iterations, 1, 1'000'000'000, "Timed iterations (default 20)");
  command.option("-w,--warmup_iters", warm_up, 0, 1'000'000'000,
                 "Untimed iterations before them (default 5)");
  command.option("-m,--agg_iters", aggregated, 1, 4096,
                 "Requests queued together in each iteration (default 1)");
  command.option("-c,--check", checked, 0, INT32_MAX,
                 "Iterations whose results are checked (default: all)");
  command.option("-o,--op", reduction, "sum, prod, max, min, avg or all");
  command.option("-d,--datatype", type,
                 "int8, uint8, int32, uint32, int64, uint64, half, float, double, bfloat16 or all");
  command.option("-r,--root", root, "A rank, or all");
  command.option("-a,--average", average, 0, 3,
                 "Whose time to report: 0 rank 0, 1 mean (default), 2 least, 3 most");
  command.option("-z,--blocking", blocking, 0, 1,
                 "1 (default) puts a barrier before each iteration");
  command.option("-t,--nthreads", threads, 1, 1, "Always 1: each rank is a process");
  command.option("-g,--ngpus", gpus, 1, 1, "Always 1: each process is one rank, so use --ranks");
  command.option("-G,--cudagraph", graphs, 0, 0, "Always 0");
  command.option(
      "--algorithm", algorithm,
      "auto, ring, halving-doubling, tree, direct, pairwise, dda-flat, dda-tree or hierarchical");
  command.option("--precision", precision, "native, fp8, or default (as SENNIT_FP8_FROM says)");
  command.option("--buffers", buffers, "ordinary, or shared (from the library's allocator)");
  command.option("--json", json, "Write the results as JSON; - is standard output");
}

BenchPlan plan_bench(const BenchFlags& flags, const comm::Settings& settings) {
  const Operation operation = bench_operation(flags.operation);
  if (!reduces(operation) && flags.reduction != "sum" && flags.reduction != "all") {
    throw InputError(fmt::format("-o: {} does not reduce", name(operation)));
  }
  if (!has_root(operation) && flags.root != "0") {
    throw InputError(fmt::format("-r: {} has no root", name(operation)));
  }
  BenchPlan plan{
      {.struct_size = sizeof(sennit_options),
       .precision = position_among(kBenchPrecisions, "--precision", flags.precision),
       .algorithm = position_among(comm::kAlgorithmNames, "--algorithm", flags.algorithm)},
      position_among(kBenchBuffers, "--buffers", flags.buffers) == 1};

  const std::vector<Bytes> sizes = bench_sizes(flags);
  const std::size_t slices = counts_a_slice(operation) ? settings.size : 1;
  const comm::AlgorithmTable algorithms(collective::built_in_algorithms(),
                                        comm::cpu_costs(settings.size, settings.spans_hosts));
  std::byte stand_in{};
  for (const int type : one_or_all(numeric::kTypeNames, "-d", flags.type)) {
    const std::size_t width = size_of(static_cast<comm::Type>(type));
    for (const int reduction :
         one_or_all(numeric::kReductionNames, "-o", reduces(operation) ? flags.reduction : "sum")) {
      for (const int root : bench_roots(flags.root, settings.size)) {
        for (const Bytes size : sizes) {
          plan.calls.push_back(comm::checked_call(
              {operation, &stand_in, &stand_in, size / width / slices, type, reduction, root},
              plan.options, settings, algorithms));
        }
      }
    }
  }
  return plan;
}

}  // namespace sennit::cli
