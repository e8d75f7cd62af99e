// TransformerConv (Shi et al., 2021), in which e_ij is a linear map of the edge's features:
// x'_i = W_s x_i + sum_j softmax_j(q_i . (k_j + e_ij) / sqrt(d)) (v_j + e_ij).
#include <cmath>

#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value transformer_conv(const Layer& layer, Value x) {
  const GraphRef graph = layer.graph;
  const auto by_head = [&](const char* name, Value input, bool bias = true) {
    return split_heads(layer.linear(name, input, layer.width, {.bias = bias}), layer.heads);
  };
  Value key = at_source(graph, by_head("lin_key", x));
  const Value query = at_target(graph, by_head("lin_query", x));
  Value value = at_source(graph, by_head("lin_value", x));
  if (layer.edge_features) {
    const Value edge = by_head("lin_edge", layer.edge_features, false);
    key = key + edge;
    value = value + edge;
  }
  const float scale = 1 / std::sqrt(static_cast<float>(query.type().channels));
  const Value weights = segment_softmax(graph, dot(query, key) * scale);
  const Value attended = segment_sum(graph, layer.drop_attention(weights) * value);
  return attended + layer.linear("lin_skip", x, layer.width);
}

}  // namespace

extern const ModelType transformer{
    "transformer", "Transformer", transformer_conv, {.hidden = 8, .heads = 8, .lr = 0.005}};

}  // namespace vicinal::nn::models
