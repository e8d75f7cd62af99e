// GINEConv (Hu et al., 2020) over one Linear: x'_i = W ((1 + eps) x_i + sum_j relu(x_j + W_e
// e_ij)).
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value gine_conv(const Layer& layer, Value x) {
  const float epsilon = layer.model.epsilon;
  layer.setting("eps", epsilon);
  Value message = at_source(layer.graph, x);
  if (layer.edge_features) message = message + layer.linear("lin", layer.edge_features, x.width());
  const Value sums = segment_sum(layer.graph, relu(message));
  return layer.linear("nn", sums + x * (1 + epsilon), layer.width);
}

}  // namespace

extern const ModelType gine{"gine", "GINE", gine_conv, {.epsilon = 0}};

}  // namespace vicinal::nn::models
