// PNAConv (Corso et al., 2020) with one tower: the mean, min, max and deviation of the messages
// W [x_i, x_j, e_ij], each as it is, amplified and attenuated by the node's degree.
#include <vector>

#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {
namespace {

Value pna_conv(const Layer& layer, Value x) {
  const GraphRef graph = layer.graph;
  std::vector<Value> parts{at_target(graph, x), at_source(graph, x)};
  if (layer.edge_features) {
    parts.push_back(layer.linear("edge_encoder", layer.edge_features, x.width()));
  }
  // In 16 bits the variance would cancel to nothing.
  const Value message = cast(layer.linear("pre_nns.0.0", concat(parts), x.width()), DType::float32);
  const Value mean = segment_mean(graph, message);
  // As in PyG, a variance of up to 1e-5 counts as none.
  const Value excess = segment_mean(graph, message * message) - mean * mean - 1e-5F;
  const Value deviation = where_positive(sqrt(where_positive(excess, excess) + 1e-5F), excess);
  const Value least = segment_min(graph, message);
  const Value most = segment_max(graph, message);

  // The averages are those of the graph that the model was trained on.
  const Value log_degree = log(degree(graph) + 1);
  const Value trained_on = layer.mean_over_nodes(log_degree);
  const Value stored = layer.scalar("aggr_module.avg_deg_log", 1, false);
  layer.update(stored, trained_on);
  layer.update(layer.scalar("aggr_module.avg_deg_lin", 1, false),
               layer.mean_over_nodes(degree(graph)));
  const Value usual = maximum(layer.is_training ? trained_on : stored, 1e-12F);

  parts = {x};
  for (const Value scale :
       {Value(), log_degree / usual, usual / log(maximum(degree(graph), 1) + 1)}) {
    for (const Value part : {mean, least, most, deviation}) {
      parts.push_back(scale ? cast(part, x.dtype()) * scale : cast(part, x.dtype()));
    }
  }
  return layer.linear("lin", layer.linear("post_nns.0.0", concat(parts), layer.width), layer.width);
}

}  // namespace

extern const ModelType pna{"pna", "PNA", pna_conv, {.lr = 0.001}};

}  // namespace vicinal::nn::models
