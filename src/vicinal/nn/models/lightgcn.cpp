// LightGCN (He et al., 2020): the mean of X_0 to X_K, with X_k = D^-1/2 A D^-1/2 X_k-1. X_0 is a
// linear map of the features, and so without any the nodes' embeddings.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value embedding(const Layer& layer, Value x) {
  return layer.named("lins").linear(std::to_string(layer.number), x, layer.width,
                                    {.bias = false, .init = Init::glorot});
}

Value mean_of_hops(const Layer& layer, Value x) {
  Value sum = x;
  for (Index hop = 0; hop < layer.model.hops; ++hop) sum = x + gcn_propagate(layer.graph, sum);
  return sum * (1 / static_cast<float>(layer.model.hops + 1));
}

}  // namespace

extern const ModelType lightgcn{
    .name = "lightgcn",
    .title = "LightGCN",
    .layer = embedding,
    .defaults = {.layers = 1, .hidden = 64, .hops = 3, .dropout = 0, .weight_decay = 0},
    .after_last = mean_of_hops,
    .relations = Relations::ignored};

}  // namespace vicinal::nn::models
