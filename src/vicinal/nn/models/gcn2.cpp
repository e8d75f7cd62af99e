// GCN2Convs (Chen et al., 2020) between two Linears, with beta = log(theta / layer + 1):
// X' = ((1 - alpha) D^-1/2 (A + I) D^-1/2 X + alpha X_0) ((1 - beta) I + beta W).
#include <cmath>

#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value gcn2_conv(const Layer& layer, Value x) {
  if (layer.number == 0 || layer.is_last()) {
    return layer.named("lins").linear(layer.number == 0 ? "0" : "1", x, layer.width);
  }
  const float alpha = layer.model.alpha;
  const float beta = std::log(layer.model.theta / static_cast<float>(layer.number) + 1);
  const Value weight = layer.named("convs." + std::to_string(layer.number - 1))
                           .parameter("weight1", {layer.width, layer.width}, Init::glorot);
  x = gcn_propagate(with_self_loops(layer.graph), x) * (1 - alpha);
  x = x + layer.first_output * alpha;
  const Value mapped = matmul(x, weight, {.right = true}) * beta;
  return mapped + x * (1 - beta);
}

}  // namespace

extern const ModelType gcn2{
    .name = "gcn2",
    .title = "GCNII",
    .layer = gcn2_conv,
    .defaults = {.layers = 8, .hidden = 64, .alpha = 0.1F, .theta = 0.5F, .dropout = 0.6F},
    .added_layers = 2};

}  // namespace vicinal::nn::models
