#include "training/model.h"

#include <algorithm>
#include <numeric>

#include "training/layer_shape.h"

namespace sennit::training {
namespace {

double weights_in(std::span<const Product> products) {
  double sum = 0;
  for (const Product& product : products) sum += product.inner * product.columns;
  return sum;
}

double mlp_weights(const MlpShape& mlp, double token_width) {
  return (mlp.gated ? 3 : 2) * token_width * mlp.width;
}

/// Counts the weights that every token is multiplied by.
double dense_weights(const LayerShape& shape, double hidden) {
  double sum = 0;
  if (shape.mixer) sum += weights_in(shape.mixer->projections);
  if (shape.mlp) sum += mlp_weights(*shape.mlp, hidden);
  if (shape.experts) sum += hidden * shape.experts->count + weights_in(shape.experts->projections);
  return sum;
}

double weights_of_one_expert(const LayerShape& shape) {
  return shape.experts ? mlp_weights(shape.experts->mlp, shape.experts->token_width) : 0;
}

/// Sums a figure over the first `layers` layers, and works it out once for each kind.
template <class Figure>
double sum_over_layers(const Model& model, int layers, const Figure& figure) {
  std::vector<std::optional<double>> known(model.kinds.size());
  double sum = 0;
  for (int layer = 0; layer < layers; ++layer) {
    std::optional<double>& value = known[model.kind_of(layer)];
    if (!value) value = figure(layer);
    sum += *value;
  }
  return sum;
}

double parameters_outside_layers(const Model& model) {
  return model.embedding_parameters() * (model.tied ? 1 : 2) + 1.0 * model.positions * model.hidden;
}

Layer prediction_layer_after(std::span<const Layer> stack) {
  Layer joined = stack.back();
  for (const Layer& layer : stack) {
    if (layer.attention) {
      joined.attention = layer.attention;
      joined.recurrence = layer.recurrence;
    }
    if (layer.ffn > 0 || layer.has_experts) {
      joined.ffn = layer.ffn;
      joined.has_experts = layer.has_experts;
    }
  }
  return joined;
}

}  // namespace

void Model::set_layers(std::span<const Layer> stack) {
  layers = static_cast<int>(stack.size());
  kinds.clear();
  layer_kinds.clear();
  const auto add = [&](const Layer& layer) {
    const auto known = std::ranges::find(kinds, layer);
    layer_kinds.push_back(static_cast<int>(known - kinds.begin()));
    if (known == kinds.end()) kinds.push_back(layer);
  };
  for (const Layer& layer : stack) add(layer);
  add(prediction_layer_after(stack));
}

int Model::common_heads() const {
  int common = 0;
  for (const Layer& kind : kinds) {
    if (kind.attention) common = std::gcd(common, kind.attention->heads);
    if (kind.recurrence) common = std::gcd(common, kind.recurrence->heads);
  }
  return common;
}

double Model::embedding_parameters() const { return 1.0 * vocabulary * hidden; }

double Model::dense_parameters(int layer) const {
  return dense_weights(layer_shape(*this, layer, 1, 1), hidden) +
         1.0 * vocabulary * layer_embedding;
}

double Model::expert_parameters(int layer) const {
  if (!has_experts(layer)) return 0;
  return experts->count * weights_of_one_expert(layer_shape(*this, layer, 1, 1));
}

double Model::active_parameters(int layer) const {
  return dense_parameters(layer) +
         (has_experts(layer) ? expert_parameters(layer) / experts->count * experts->top_k : 0);
}

double Model::parameters() const {
  return parameters_outside_layers(*this) + sum_over_layers(*this, layers, [&](int layer) {
           return dense_parameters(layer) + expert_parameters(layer);
         });
}

double Model::active_parameters() const {
  return parameters_outside_layers(*this) +
         sum_over_layers(*this, layers, [&](int layer) { return active_parameters(layer); });
}

double Model::flops_per_token(int sequence) const {
  const auto forward_flops = [&](int layer) {
    const LayerShape shape = layer_shape(*this, layer, 1, sequence);
    double flops = 2 * dense_weights(shape, hidden);
    if (shape.experts) flops += 2 * shape.experts->top_k * weights_of_one_expert(shape);
    if (!shape.mixer) return flops;
    if (const std::optional<AttentionShape>& attention = shape.mixer->attention) {
      flops += 2 * attention->most_keys(sequence) * attention->heads *
               (attention->head_dim + attention->value_dim);
    }
    return flops + shape.mixer->other_flops_per_token;
  };
  return 6 * embedding_parameters() * (1 + prediction_layers) +
         3 * sum_over_layers(*this, layers + prediction_layers, forward_flops);
}

}  // namespace sennit::training
