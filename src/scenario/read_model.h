#pragma once

#include "scenario/section.h"
#include "training/model.h"

namespace sennit::scenario {

/// A job's `model`: a built-in name, a config.json, or a table of dimensions.
training::Model read_model(Section& job);

}  // namespace sennit::scenario
