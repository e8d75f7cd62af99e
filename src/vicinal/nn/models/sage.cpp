// SAGEConv (Hamilton et al., 2017): x'_i = W_l mean_j(x_j) + W_r x_i + b.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value sage_conv(const Layer& layer, Value x) {
  const Value others =
      segment_reduce(layer.graph, at_source(layer.graph, x), layer.model.aggregator);
  const Value of_others = layer.linear("lin_l", others, layer.width);
  return of_others + layer.linear("lin_r", x, layer.width, {.bias = false});
}

}  // namespace

extern const ModelType sage{"sage", "SAGE", sage_conv, {.aggregator = Reduce::mean}};

}  // namespace vicinal::nn::models
