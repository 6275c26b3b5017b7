#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "comm/arguments.h"

namespace sennit::cli {

/// The flags of `sennit bench`, as typed.
struct BenchFlags {
  std::string operation;
  std::int64_t ranks = 0;
  std::optional<std::string> min_bytes;
  std::optional<std::string> max_bytes;
  std::optional<std::string> step;
  std::int64_t factor = 0;
  std::int64_t iterations = 20;
  std::int64_t warm_up = 5;
  std::int64_t aggregated = 1;
  std::int64_t checked = INT32_MAX;
  std::string reduction = "sum";
  std::string type = "float";
  std::string root = "0";
  std::int64_t average = 1;
  std::int64_t blocking = 1;
  std::int64_t threads = 1;
  std::int64_t gpus = 1;
  std::int64_t graphs = 0;
  std::string algorithm = "auto";
  std::string precision = "default";
  std::string buffers = "ordinary";
  std::optional<std::string> json;

  void add_to(Command& command);
};

/// What the flags ask to have measured.
struct BenchPlan {
  sennit_options options;
  bool shared_buffers;
  /// There is one call for each row of the table. Their buffers are not set.
  std::vector<comm::Call> calls;
};

/// Throws an InputError for a bad flag, or for a call that the library would refuse.
BenchPlan plan_bench(const BenchFlags& flags, const comm::Settings& settings);

}  // namespace sennit::cli
