// GATConv (Veličković et al., 2018): x'_i = sum_j softmax_j(leaky_relu(a_s . W x_j + a_t . W x_i))
// W x_j.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value gat_conv(const Layer& layer, Value x) {
  const GraphRef graph = with_self_loops(layer.graph);
  const Shape vector{1, layer.heads, layer.width / layer.heads};
  x = split_heads(layer.linear("lin", x, layer.width, {.bias = false, .init = Init::glorot}),
                  layer.heads);
  const Value of_source =
      dot(at_source(graph, x), layer.parameter("att_src", vector, Init::glorot));
  const Value of_target =
      dot(at_target(graph, x), layer.parameter("att_dst", vector, Init::glorot));
  const Value weights = segment_softmax(graph, leaky_relu(of_source + of_target, 0.2F));
  x = segment_sum(graph, layer.drop_attention(weights) * at_source(graph, x));
  return x + layer.parameter("bias", {layer.width}, Init::zeros);
}

}  // namespace

extern const ModelType gat{
    "gat", "GAT", gat_conv, {.hidden = 8, .heads = 8, .dropout = 0.6F, .lr = 0.005}, elu};

}  // namespace vicinal::nn::models
