#pragma once

#include "scenario/section.h"
#include "training/model.h"

namespace sennit::scenario {

Key model_key();

training::Model read_model(Section& job);

}  // namespace sennit::scenario
