// Linear layers, with AGNNConvs (Thekumparampil et al., 2018) before the last:
// x'_i = sum_j softmax_j(beta cos(x_i, x_j)) x_j. The first beta stays 1, as in the paper.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value agnn_hops(const Layer& layer, Value x) {
  const GraphRef graph = with_self_loops(layer.graph);
  for (Index hop = 0; hop < layer.model.hops; ++hop) {
    const Value beta = layer.named("convs." + std::to_string(hop)).scalar("beta", 1, hop > 0);
    const Value inverse_length = inverse_root(dot(x, x));
    const Value source = at_source(graph, x);
    const Value product = dot(source, at_target(graph, x)) * at_source(graph, inverse_length);
    const Value logits = product * at_target(graph, inverse_length * beta);
    x = segment_sum(graph, segment_softmax(graph, logits) * source);
  }
  return x;
}

}  // namespace

extern const ModelType agnn{.name = "agnn",
                            .title = "AGNN",
                            .layer = linear_layer,
                            .defaults = {.hops = 2},
                            .before_last = agnn_hops,
                            .least_layers = 2};

}  // namespace vicinal::nn::models
