// SGConv (Wu et al., 2019): X' = (D^-1/2 (A + I) D^-1/2)^K X W + b.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value sg_conv(const Layer& layer, Value x) {
  for (Index hop = 0; hop < layer.model.hops; ++hop) {
    x = gcn_propagate(with_self_loops(layer.graph), x);
  }
  return layer.linear("lin", x, layer.width);
}

}  // namespace

extern const ModelType sgc{
    "sgc", "SGC", sg_conv, {.layers = 1, .hops = 2, .dropout = 0, .lr = 0.2, .weight_decay = 5e-5}};

}  // namespace vicinal::nn::models
