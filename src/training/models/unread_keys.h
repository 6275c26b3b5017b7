#pragma once

#include "training/models/config_keys.h"

namespace sennit::training {

/// Refuses a file that has a key which was not read, and could change the model's shape. Under an
/// unknown `model_type` that is any key not known to be harmless. Under a known one, whose files
/// carry much that is idle, it is one that sizes experts or low ranks.
void refuse_unread_keys(const ConfigKeys& keys, const Model& model, bool is_known);

}  // namespace sennit::training
