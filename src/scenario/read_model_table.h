#pragma once

#include "scenario/section.h"
#include "training/model.h"

namespace sennit::scenario {

Keys model_table_keys();

/// Reads a model that a scenario gives as a table of dimensions.
training::Model read_model_table(Section& section);

}  // namespace sennit::scenario
