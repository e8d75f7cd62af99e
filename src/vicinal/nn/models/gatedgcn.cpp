// ResGatedGraphConv (Bresson and Laurent, 2017), in which k, q and v read the edge's features too:
// x'_i = W_s x_i + sum_j sigmoid(k_i + q_j) v_j + b.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value gated_conv(const Layer& layer, Value x) {
  const GraphRef graph = layer.graph;
  const auto mapped = [&](const char* name, Value end) {
    return layer.linear(name, layer.edge_features ? concat({end, layer.edge_features}) : end,
                        layer.width);
  };
  const Value key = mapped("lin_key", at_target(graph, x));
  const Value gate = sigmoid(key + mapped("lin_query", at_source(graph, x)));
  const Value sums = segment_sum(graph, gate * mapped("lin_value", at_source(graph, x)));
  x = sums + layer.linear("lin_skip", x, layer.width, {.bias = false});
  return x + layer.parameter("bias", {layer.width}, Init::zeros);
}

}  // namespace

extern const ModelType gatedgcn{"gatedgcn", "GatedGCN", gated_conv};

}  // namespace vicinal::nn::models
