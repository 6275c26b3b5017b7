#include "comm/cuda/planner.h"

#include <algorithm>
#include <bit>

#include "core/check.h"
#include "core/random.h"
#include "numeric/fp8.h"
#include "sennit/units.hpp"

namespace sennit::comm::cuda {
namespace {

using collective::Action;
using collective::Step;
using collective::Transfer;

static_assert(kFp8Values == numeric::kFp8BlockValues);

/// RCCLX's default, for eight MI300X.
constexpr std::size_t kFlatUpTo = 200 << 10;

/// Slices and cells begin on cache lines.
constexpr int kLineBytes = 128;

std::uint8_t bit_of(int rank) { return static_cast<std::uint8_t>(1 << rank); }
std::uint8_t slice_of(const Transfer& transfer) {
  return static_cast<std::uint8_t>(transfer.offset);
}

/// The moves that put a rank's input where the first step's receivers look for it.
std::vector<Move> opening_moves(Operation operation, int rank, const Step& first) {
  const auto own = static_cast<std::uint8_t>(rank);
  if (operation == Operation::kAllGather)
    return {{.sources = bit_of(rank), .cell = own, .output = own, .staged = true}};
  std::vector<Move> moves;
  for (const Transfer& send : first.sends) {
    const std::uint8_t slice = slice_of(send);
    if (std::ranges::find(moves, slice, &Move::cell) == moves.end())
      moves.push_back({.sources = bit_of(rank), .cell = slice, .input = slice, .staged = true});
  }
  if (operation == Operation::kAllToAll)
    moves.push_back({.sources = bit_of(rank), .cell = own, .input = own, .output = own});
  return moves;
}

std::vector<Move> receiving_moves(Operation operation, int rank, const Step& step,
                                  const Step& next) {
  std::vector<Move> moves;
  for (const Transfer& receive : step.receives) {
    const std::uint8_t slice = slice_of(receive);
    const bool sums = receive.action == Action::kReduce;
    if (sums && !moves.empty()) {
      CHECK(moves.size() == 1 && moves[0].cell == slice);
      moves[0].sources |= bit_of(receive.peer);
      continue;
    }
    Move move{.sources = bit_of(receive.peer), .cell = slice, .input = slice, .output = slice};
    if (sums) move.sources |= bit_of(rank);
    if (operation == Operation::kAllToAll) move.cell = static_cast<std::uint8_t>(rank);
    if (operation == Operation::kReduceScatter) move.output = 0;
    const auto onward = std::ranges::find(next.sends, receive.offset, &Transfer::offset);
    move.staged = onward != next.sends.end();
    if (move.staged && onward->action == Action::kReduce) move.output = Move::kNowhere;
    moves.push_back(move);
  }
  return moves;
}

void add_phase(Program& program, const std::vector<Move>& moves) {
  const std::size_t first = program.first_move[program.phases];
  CHECK(program.phases < Program::kMaxPhases && first + moves.size() <= program.moves.size());
  std::ranges::copy(moves, program.moves.begin() + first);
  program.first_move[++program.phases] = static_cast<std::uint8_t>(first + moves.size());
}

}  // namespace

Program lower_plan(Operation operation, Algorithm algorithm, int rank, int ranks) {
  // With one element a slice, the plan's offsets number the slices.
  Program program{.slices = algorithm == Algorithm::kDdaFlat ? 1 : ranks};
  const collective::Plan plan({operation, algorithm, ranks, program.slices});
  Step step;
  Step next;
  plan.fill_step(rank, 0, next);
  add_phase(program, opening_moves(operation, rank, next));
  for (int number = 1; number <= plan.step_count(); ++number) {
    std::swap(step, next);
    plan.fill_step(rank, number, next);
    add_phase(program, receiving_moves(operation, rank, step, next));
  }
  return program;
}

Algorithm choose_all_reduce(std::size_t bytes, int ranks) {
  // For a pair, flat reads no more than the tree does.
  return bytes <= kFlatUpTo || ranks == 2 ? Algorithm::kDdaFlat : Algorithm::kDdaTree;
}

Call checked_gpu_call(const Arguments& arguments, const sennit_options& options,
                      const Settings& settings) {
  Call call = checked_call(arguments, options, settings);
  if (call.operation == Operation::kAllReduce && options.algorithm == SENNIT_ALGORITHM_AUTO &&
      !call.fp8) {
    call.algorithm = choose_all_reduce(call.count * size_of(call.type), settings.size);
  }
  return call;
}

Launch Planner::begin(Kernel kernel, const Signature& signature, Operation operation,
                      Algorithm algorithm) {
  Program& program = programs_[{operation, algorithm}];
  if (program.phases == 0) program = lower_plan(operation, algorithm, seat_.rank, seat_.ranks);
  const auto bits = std::bit_cast<SignatureBits>(signature);
  return {.seat = seat_,
          .kernel = kernel,
          .signature = bits,
          .tag = hash_of(bits[0], bits[1]) & ~kBarrierNumberMask,
          .program = program,
          .type = signature.type,
          .element_bytes = static_cast<int>(size_of(signature.type)),
          .reduction = signature.reduction,
          .cell_bytes = seat_.slot_bytes / program.slices / kLineBytes * kLineBytes};
}

Launch Planner::plan(const Call& call) {
  Launch launch = begin(call.fp8 ? Kernel::kFp8 : Kernel::kNative, signature_of(call),
                        call.operation, call.algorithm);
  launch.send = call.send;
  launch.recv = call.recv;
  launch.error_feedback = call.error_feedback;

  // Slices and pieces are whole units, so that none cuts a pack or a block of FP8.
  const int slices = launch.program.slices;
  const std::int64_t unit = call.fp8 ? kFp8Values * launch.element_bytes : kLineBytes;
  const auto bytes = static_cast<std::int64_t>(call.count * size_of(call.type));
  const collective::Slices units(ceil_div(bytes, unit), slices);
  for (int slice = 0; slice <= slices; ++slice) {
    launch.bounds[slice] = counts_a_slice(call.operation)
                               ? slice * bytes
                               : std::min(units.offset(slice) * unit, bytes);
  }

  // Another block is worth its barriers once every thread has a pack.
  const std::int64_t blocks = std::clamp<std::int64_t>(
      launch.bounds[slices] / (std::int64_t{threads_} * kPackBytes), 1, seat_.lanes);
  const std::int64_t longest = std::max<std::int64_t>(ceil_div(launch.bounds[1], unit), 1);
  const std::int64_t room = launch.cell_bytes / (call.fp8 ? kFp8Bytes : kLineBytes);
  const std::int64_t rounds = ceil_div(longest, blocks * room);
  const std::int64_t piece = ceil_div(longest, blocks * rounds);
  launch.piece_bytes = static_cast<int>(piece * unit);
  launch.blocks = static_cast<int>(std::min(blocks, ceil_div(longest, piece)));
  return launch;
}

Launch Planner::plan(const sennit_dynamic_config& config) {
  Launch launch =
      begin(Kernel::kDynamic, {.kind = Kind::kDynamic, .type = static_cast<Type>(config.dtype)},
            Operation::kAllToAll, Algorithm::kDirect);
  // Capacities may differ from rank to rank, so they cannot size the grid.
  launch.blocks = seat_.lanes;
  launch.send = static_cast<const std::byte*>(config.send);
  launch.recv = static_cast<std::byte*>(config.recv);
  launch.dynamic = {config.send_counts, config.send_offsets, config.recv_counts,
                    static_cast<std::int64_t>(config.send_capacity),
                    static_cast<std::int64_t>(config.recv_capacity)};
  return launch;
}

}  // namespace sennit::comm::cuda
