#pragma once

#include <vector>

#include "training/models/config_keys.h"

namespace sennit::training {

/// Finds each layer's type from the lists, patterns and periods by which families state it.
class LayerLayout {
 public:
  /// Reads the keys that hold for all layers, so none may be selected yet.
  LayerLayout(ConfigKeys& keys, bool has_experts);

  [[nodiscard]] int layers() const { return layers_; }
  /// These two need `layer` to be the selected one.
  [[nodiscard]] LayerType type_of(int layer) const;
  [[nodiscard]] bool has_experts(int layer) const;

 private:
  [[nodiscard]] bool has_full_attention(int layer) const;

  ConfigKeys& keys_;
  std::string letters_;
  int layers_ = 0;
  bool has_experts_ = false;
  std::optional<std::vector<bool>> full_layers_;
  std::optional<std::vector<bool>> expert_layers_;
  std::optional<std::vector<bool>> dense_layers_;
};

}  // namespace sennit::training
