#pragma once

#include "io/value.h"
#include "training/model.h"

namespace sennit::training {

/// Reads a Hugging Face config.json, in which null has become "", by its `model_type`. Throws an
/// InputError that names the file and the key.
Model read_config(const Value& config, std::vector<std::string>& warnings);

}  // namespace sennit::training
