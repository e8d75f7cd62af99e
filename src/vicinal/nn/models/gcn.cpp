// GCNConv (Kipf and Welling, 2017): X' = D^-1/2 (A + I) D^-1/2 X W + b.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value gcn_conv(const Layer& layer, Value x) {
  x = layer.linear("lin", x, layer.width, {.bias = false, .init = Init::glorot});
  x = gcn_propagate(with_self_loops(layer.graph), x);
  return x + layer.parameter("bias", {layer.width}, Init::zeros);
}

}  // namespace

extern const ModelType gcn{"gcn", "GCN", gcn_conv};

}  // namespace vicinal::nn::models
