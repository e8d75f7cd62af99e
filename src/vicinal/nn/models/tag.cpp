// TAGConv (Du et al., 2017): X' = sum_k (D^-1/2 A D^-1/2)^k X W_k + b.
#include <vector>

#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value tag_conv(const Layer& layer, Value x) {
  const Index hops = layer.model.hops;
  std::vector<Value> weights(hops + 1);
  for (Index k = 0; k <= hops; ++k) {
    weights[k] = layer.parameter("lins." + std::to_string(k) + ".weight", {layer.width, x.width()},
                                 Init::fan_in);
  }
  // Powers of the graph on the input, or by Horner's rule on the output, whichever is less work.
  const bool on_input = x.is_constant() || (x.width() < layer.width && !x.is_factor());
  Value sum = matmul(x, weights[on_input ? 0 : hops]);
  for (Index k = 1; k <= hops; ++k) {
    (on_input ? x : sum) = gcn_propagate(layer.graph, on_input ? x : sum);
    sum = sum + matmul(x, weights[on_input ? k : hops - k]);
  }
  return sum + layer.parameter("bias", {layer.width}, Init::zeros);
}

}  // namespace

extern const ModelType tag{"tag", "TAG", tag_conv, {.hops = 2}};

}  // namespace vicinal::nn::models
