#pragma once

#include <span>
#include <string_view>

#include "collective/buffers.h"
#include "collective/hierarchy.h"

// Builds large collectives from smaller ones. The composer tells a listener what one rank does, in
// order: the library carries it out, the simulator prices it, and the checker proves it.
namespace sennit::collective {

/// A collective that runs inside nodes first, then along the rails of a site, then between sites.
struct Composition {
  Operation operation;
  /// The count follows NCCL's convention: it covers the whole array, or one rank's slice of it.
  std::int64_t count;
  int root = 0;
  const Algorithm* in_node = nullptr;
  /// This algorithm runs on the rails of each site, if there are several sites.
  const Algorithm* in_site = nullptr;
  /// This algorithm runs at the last level: between sites, or else between nodes.
  const Algorithm* outermost = nullptr;
  /// Whether every rank of a node carries a share of the array across. Otherwise one carries it
  /// all, in fewer messages.
  bool uses_every_rail = true;
  /// Whether the last level travels as FP8.
  bool fp8 = false;
  /// Whether shares may be padded to one length, which suits any hierarchy. See PaddedComposer.
  bool pads = false;
};

struct Subcollective {
  Reach reach;
  Operation operation;
  const Algorithm* algorithm;
  Location input;
  Location output;
  std::int64_t count;
  int root = 0;  // By its number in the team.
  bool fp8 = false;
  /// It runs on so many arrays, which lie end to end in the input and in the output.
  int repeats = 1;
  /// The team's ranks, if the reach alone does not say which they are.
  std::span<const int> members{};

  /// The one that runs on array number `index`, in a team of `ranks`.
  [[nodiscard]] Subcollective repetition(int index, int ranks) const;
};

class CompositionListener {
 public:
  virtual ~CompositionListener() = default;

  /// Scratch must grow to so many elements, and keep what it holds.
  virtual void need_scratch(std::int64_t count) = 0;
  virtual void run(const Subcollective& subcollective) = 0;
  virtual void copy(Location from, Location to, std::int64_t count) = 0;
  /// A rank may copy once for each other rank, which a listener that only prices can do without.
  [[nodiscard]] virtual bool needs_copies() const { return true; }
};

/// Why the operation cannot be composed over the hierarchy without padding, or nothing if it can.
std::string_view obstacle_to_composing(Operation operation, const Hierarchy& hierarchy,
                                       bool averages);

void compose(const Composition& composition, const Hierarchy& hierarchy, int rank,
             CompositionListener& listener);

/// FP8 travels in blocks of so many values, a byte each, with a four-byte scale for each block.
inline constexpr int kFp8BlockValues = 128;
inline constexpr double kFp8BytesPerValue = 1 + 4.0 / kFp8BlockValues;

/// An FP8 collective works on two arrays of blocks, one outgoing and one incoming, and on an array
/// of fp32 sums. Ranges are of the rank's input or output.
class Fp8Listener {
 public:
  virtual ~Fp8Listener() = default;

  /// No later call names more blocks for one rank.
  virtual void need_blocks(std::int64_t blocks) = 0;
  /// Rounds input into the outgoing blocks from `block` on.
  virtual void encode(Range input, std::int64_t block) = 0;
  /// An all-gather or an all-to-all from outgoing to incoming, of `blocks` for each rank.
  virtual void exchange(Operation operation, std::int64_t blocks) = 0;
  /// Sums the `blocks` that came from each rank, in rank order. An average divides here.
  virtual void sum(std::int64_t blocks) = 0;
  /// Rounds the sums, which are of these elements of the input, into the first outgoing blocks.
  virtual void encode_sums(Range input) = 0;
  virtual void store_sums(Range output) = 0;
  /// Writes the incoming blocks from `block` on to the output.
  virtual void decode(std::int64_t block, Range output) = 0;
};

/// An all-reduce, reduce-scatter, all-gather or all-to-all that travels as FP8. It goes strip by
/// strip to bound its memory, with at most `strip_blocks` from one rank to another in each.
struct Fp8Composition {
  Operation operation;
  std::int64_t count;
  int ranks;
  std::int64_t strip_blocks;
};

/// A rank's own share is rounded like everyone else's, so that all ranks get the same bits. No
/// value is rounded more than twice, however many ranks there are.
void compose(const Fp8Composition& composition, int rank, Fp8Listener& listener);

}  // namespace sennit::collective
