#pragma once

#include "training/chunks.h"
#include "training/pass_writer.h"

// DiLoCo's outer step. Each fragment is an equal part of what every rank holds. The ranks of a site
// that hold the same weights divide them, so that each weight crosses between sites once.
namespace sennit::training {

struct OuterPasses {
  Pass start;   // It runs before a window's first step,
  Pass finish;  // and this runs after its last.
};

/// `held` is what a rank of the context's stage holds.
OuterPasses write_outer_step(const TrainingSetup& setup, PassContext& context,
                             const Parameters& held);

/// Returns the bytes of the outer optimizer's state on such a rank, with a fragment's buffer.
double outer_memory(const TrainingSetup& setup, const Parameters& held);

/// Returns the bytes that each site brings to an exchange.
double fragment_bytes(const TrainingSetup& setup);

}  // namespace sennit::training
