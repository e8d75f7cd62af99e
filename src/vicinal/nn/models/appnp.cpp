// Linear layers, with APPNP (Gasteiger et al., 2019) after the last:
// X_k = (1 - alpha) D^-1/2 (A + I) D^-1/2 X_k-1 + alpha X_0.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value appnp_hops(const Layer& layer, Value start) {
  const float alpha = layer.model.alpha;
  Value x = start;
  for (Index hop = 0; hop < layer.model.hops; ++hop) {
    x = gcn_propagate(with_self_loops(layer.graph), x) * (1 - alpha);
    x = x + start * alpha;
  }
  return x;
}

}  // namespace

extern const ModelType appnp{.name = "appnp",
                             .title = "APPNP",
                             .layer = linear_layer,
                             .defaults = {.hidden = 64, .hops = 10, .alpha = 0.1F},
                             .after_last = appnp_hops,
                             .relations = Relations::ignored};

}  // namespace vicinal::nn::models
