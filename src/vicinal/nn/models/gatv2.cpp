// GATv2Conv (Brody et al., 2022): x'_i = sum_j softmax_j(a . leaky_relu(W_l x_j + W_r x_i)) W_l
// x_j.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value gatv2_conv(const Layer& layer, Value x) {
  const GraphRef graph = with_self_loops(layer.graph);
  const Value left = at_source(
      graph,
      split_heads(layer.linear("lin_l", x, layer.width, {.init = Init::glorot}), layer.heads));
  const Value right = at_target(
      graph,
      split_heads(layer.linear("lin_r", x, layer.width, {.init = Init::glorot}), layer.heads));
  const Value vector =
      layer.parameter("att", {1, layer.heads, layer.width / layer.heads}, Init::glorot);
  const Value weights = segment_softmax(graph, dot(leaky_relu(left + right, 0.2F), vector));
  x = segment_sum(graph, layer.drop_attention(weights) * left);
  return x + layer.parameter("bias", {layer.width}, Init::zeros);
}

}  // namespace

extern const ModelType gatv2{
    "gatv2", "GATv2", gatv2_conv, {.hidden = 8, .heads = 8, .dropout = 0.6F, .lr = 0.005}, elu};

}  // namespace vicinal::nn::models
