// GINConv (Xu et al., 2019) over one Linear: x'_i = W ((1 + eps) x_i + sum_j x_j) + b.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value gin_conv(const Layer& layer, Value x) {
  const float epsilon = layer.model.epsilon;
  layer.setting("eps", epsilon);
  const Value sums = segment_sum(layer.graph, at_source(layer.graph, x));
  return layer.linear("nn", sums + x * (1 + epsilon), layer.width);
}

}  // namespace

extern const ModelType gin{"gin", "GIN", gin_conv, {.epsilon = 0}};

}  // namespace vicinal::nn::models
