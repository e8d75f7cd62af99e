// HGTConv (Hu et al., 2020). Queries, keys and values have a map for each type of node, and keys
// and values another for each relation and head: x'_i = g W gelu(sum_j a_ij v_j M_r) + (1 - g) x_i,
// with a_ij = softmax_j(p_r q_i . k_j A_r / sqrt(d)).
#include <cmath>

#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value hgt_conv(const Layer& layer, Value x) {
  const GraphRef graph = layer.pairs().graph;
  const auto by_type = [&](const char* name, Value rows) {
    return layer.for_each_type(
        name, [&](const Layer& own) { return own.linear("lin", rows, layer.width); });
  };
  const auto by_relation = [&](const char* name, Value rows) {
    return split_heads(layer.relation_linear(name, rows, layer.width, layer.heads), layer.heads);
  };
  const Value query = split_heads(by_type("q", x), layer.heads);
  const Value key = by_relation("k_rel", by_type("k", x));
  const Value value = by_relation("v_rel", by_type("v", x));
  const float scale = 1 / std::sqrt(static_cast<float>(query.type().channels));
  const Value prior = layer.for_each_relation_and_head("p_rel") * scale;
  const Value weights =
      segment_softmax(graph, dot(at_target(graph, query), at_source(graph, key * prior)));
  const Value sums = segment_sum(graph, weights * at_source(graph, value));
  const Value mapped = by_type("out", gelu(split_heads(sums, 1)));
  if (x.width() != layer.width) return mapped;
  const Value gate =
      layer.for_each_type("skip", [](const Layer& own) { return sigmoid(own.scalar("gate", 1)); });
  return mapped * gate + x * (1 - gate);
}

}  // namespace

extern const ModelType hgt{
    .name = "hgt",
    .title = "HGT",
    .layer = hgt_conv,
    .defaults = {.hidden = 16, .heads = 4, .dropout = 0.2F, .attention_dropout = 0, .lr = 0.005},
    .relations = Relations::by_pairs,
    .has_maps = true};

}  // namespace vicinal::nn::models
