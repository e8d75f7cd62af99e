#include "vicinal/nn/operators.hpp"

#include "vicinal/ir/segments.hpp"

namespace vicinal::nn {

Value aggregate(GraphRef graph, Value x, Reduce reduce) {
  if (reduce == Reduce::gcn) return gcn_propagate(with_self_loops(graph), x);
  const bool is_weighted = graph.function->info(graph).is_weighted;
  if (!is_linear(reduce)) {
    return spmm(graph, End::target, reduce == Reduce::max ? Join::max : Join::min, x,
                {.is_weighted = is_weighted});
  }
  const Value rows = at_source(graph, x);
  return segment_reduce(graph, is_weighted ? rows * edge_weight(graph) : rows, reduce);
}

Value additive_attention(GraphRef graph, Value values, Value of_sources, Value of_targets,
                         float slope, const DropoutRate& rate) {
  const Value logits =
      leaky_relu(at_source(graph, of_sources) + at_target(graph, of_targets), slope);
  return segment_sum(graph,
                     dropout(segment_softmax(graph, logits), rate) * at_source(graph, values));
}

}  // namespace vicinal::nn
