#include "vicinal/nn/operators.hpp"

#include "vicinal/ir/gradients.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::nn {
namespace {

Value attend(GraphRef graph, Value logits, Value values, const DropoutRate& rate) {
  return segment_sum(graph,
                     dropout(segment_softmax(graph, logits), rate) * at_source(graph, values));
}

Value output_of(Operator& op, const OperatorForm& form) {
  const GraphRef graph = op.graph;
  const auto input = [&](const Type& type) {
    return op.inputs.emplace_back(op.function.input(type));
  };
  const auto rows = [&](Rows of) {
    return input({form.dtype, of, form.heads, form.width / form.heads});
  };
  const auto per_head = [&](Rows of) { return input(Type::per_head(of, form.heads)); };
  const auto on_edges = [&] { return input(Type::scalar(graph.edges())); };
  if (form.kind == OperatorKind::edge_softmax) return segment_softmax(graph, on_edges());
  if (form.kind == OperatorKind::edge_softmax_gradient) {
    const Value weights = on_edges();
    const Value gradient = on_edges();
    return weights * (gradient - at_target(graph, segment_sum(graph, weights * gradient)));
  }
  const Value values = rows(graph.sources());
  const Value messages = at_source(graph, values);
  if (form.kind == OperatorKind::max || form.kind == OperatorKind::min) {
    return segment_reduce(graph, form.is_weighted ? messages * on_edges() : messages,
                          form.kind == OperatorKind::max ? Reduce::max : Reduce::min);
  }
  const DropoutRate rate{form.dropout};
  if (form.kind == OperatorKind::additive_attention) {
    const Value of_sources = per_head(graph.sources());
    return additive_attention(graph, values, of_sources, per_head(graph.targets()), form.slope,
                              rate);
  }
  const Value queries = at_target(graph, rows(graph.targets()));
  if (form.kind == OperatorKind::edge_dot) return dot(messages, queries);
  if (form.kind == OperatorKind::gatv2_attention) {
    const Value vector = input({DType::float32, {}, form.heads, form.width / form.heads});
    return attend(graph, dot(leaky_relu(messages + queries, form.slope), vector), values, rate);
  }
  const Value scaled = dot(messages, queries) * at_source(graph, per_head(graph.sources()));
  return attend(graph, scaled * at_target(graph, per_head(graph.targets())), values, rate);
}

}  // namespace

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
  return attend(graph, logits, values, rate);
}

Operator::Operator(const OperatorForm& form) : function({.pads_rows = false}) {
  const Rows sources = function.rows("sources");
  graph = function.graph(sources, function.rows("targets"));
  const Value output = output_of(*this, form);
  outputs = output.producer().outputs;
  if (form.kind >= OperatorKind::edge_dot) return;
  output_gradient = function.input(output.type());
  gradients = ir::gradients(output, output_gradient,
                            form.kind >= OperatorKind::max ? std::vector{inputs.front()} : inputs);
}

}  // namespace vicinal::nn
