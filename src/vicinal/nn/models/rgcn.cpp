// RGCNConv (Schlichtkrull et al., 2018): x'_i = W_root x_i + sum_r mean_{j in N_r(i)} W_r x_j + b.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value rgcn_conv(const Layer& layer, Value x) {
  const Pairs& pairs = layer.pairs();
  const Value messages =
      layer.relation_linear("weight", x, layer.width, layer.is_hidden() ? layer.model.blocks : 1);
  const Value sums = segment_sum(pairs.graph, at_source(pairs.graph, messages) * pairs.shares);
  return sums + matmul(x, layer.stack("root", {x.width(), layer.width}, Init::glorot)) +
         layer.parameter("bias", {layer.width}, Init::zeros);
}

}  // namespace

extern const ModelType rgcn{.name = "rgcn",
                            .title = "R-GCN",
                            .layer = rgcn_conv,
                            .defaults = {.blocks = 1, .dropout = 0},
                            .relations = Relations::by_pairs};

}  // namespace vicinal::nn::models
