#pragma once

#include "training/models/config_keys.h"

namespace sennit::training {

/// These read the mixers of the selected layer.
Attention read_config_attention(ConfigKeys& keys, LayerType type, int hidden, int layer);
Recurrence read_config_recurrence(ConfigKeys& keys, int hidden);

/// Rounds a width that was worked out from `key` down, and refuses one that is out of range.
int derived_width(const ConfigKeys& keys, std::string_view key, double width);

}  // namespace sennit::training
