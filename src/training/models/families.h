#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "training/model.h"

namespace sennit::training {

/// What a config.json may say that a layer is. The last two have no mixer.
enum class LayerType : std::uint8_t {
  kFull,
  kSliding,
  kChunked,
  kStrided,
  kIndexed,
  kCompressed,
  kCompressedIndexed,
  kRecurrent,
  kFullAndRecurrent,
  kMlp,
  kExperts,
};

enum class MlpForm : std::uint8_t {
  kGated,
  kUngated,
  kGatedInHalves,  // The file's width is that of the gate and the input together.
  kByActivation,
};

/// What the code of some families does that their config.json files do not say.
struct Family {
  std::string_view types;  // Their values of `model_type`, between spaces.
  /// What their config classes give to the keys that a file leaves out, as `key=value` between
  /// spaces. A value of `$other` is that of another key.
  std::string_view defaults;
  /// The type of a layer, unless a key gives it full attention or names its type. If this has
  /// no mixer, the file must name every layer's.
  LayerType usual_layer = LayerType::kFull;
  std::optional<Recurrence::Kind> recurrence;
  MlpForm mlp = MlpForm::kGated;
  bool mixers_have_mlps = true;
  std::string_view positions;  // The key that counts their learned positions, if they have any.
};

/// Takes a `model_type`, or a class from `architectures`. Returns null for an unknown one.
const Family* find_family(std::string_view name);

/// Whether a family is known to be built in a way that its keys do not show, and that a Model
/// cannot describe.
bool is_unsupported_family(std::string_view name);

}  // namespace sennit::training
