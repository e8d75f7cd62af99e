// Attention, and the ops on a value for each edge.
#include <map>
#include <utility>

#include "vicinal/ops/aggregate/gather_cost.hpp"
#include "vicinal/program/operations.hpp"
#include "vicinal/program/shapes.hpp"

namespace vicinal {
namespace {

using SharedEdges = std::shared_ptr<const EdgePlan>;

/// The operands that the scoring reads, in the order of a node's inputs.
template <class Operands>
auto parts_of(Operands& operands, Scoring scoring) {
  std::vector parts{&operands.values};
  if (reads_queries(scoring)) parts.push_back(&operands.queries);
  if (!reads_scalars(scoring)) parts.push_back(&operands.vector);
  if (reads_scalars(scoring)) {
    parts.insert(parts.end(), {&operands.source_scalars, &operands.target_scalars});
  }
  return parts;
}

template <class Rows, class Floats>
AttentionOperands<Rows, Floats> views_of(const std::vector<Tensor>& tensors, Scoring scoring) {
  AttentionOperands<Tensor, Tensor> named;
  for (std::size_t i = 0; Tensor* part : parts_of(named, scoring)) *part = tensors[i++];
  return {named.values.view(), named.queries.view(), named.source_scalars.matrix(),
          named.target_scalars.matrix(), named.vector.matrix()};
}

Attention attention_of(const AttentionForm& form, const std::vector<Tensor>& inputs,
                       const Tensor& output, const Tensor& log_sums) {
  return {form, views_of<ConstAnyMatrix, ConstMatrix>(inputs, form.scoring), output.view(),
          log_sums.matrix()};
}

/// At all inputs at once.
std::vector<Value> attention_gradients(const std::shared_ptr<const AttentionPlan>& plan,
                                       const AttentionForm& form, const Node& forward,
                                       Value gradient) {
  const AttentionSize size{form.scoring, form.heads, gradient.columns(), gradient.dtype()};
  Node node{{.name = "attention gradient",
             .cost = plan->gradient_cost(size),
             .workspace_bytes = plan->backward_workspace_bytes(size),
             .communicates = plan->communicator().size() > 1},
            forward.inputs};
  node.inputs.insert(node.inputs.end(), {forward.outputs[0], forward.outputs[1], gradient});
  node.op.plan = [plan, form](const Operands& at) {
    const std::size_t count = at.outputs.size();
    const AttentionGradient op{
        attention_of(form, at.inputs, at.inputs[count], at.inputs[count + 1]),
        at.inputs.back().view(), views_of<AnyMatrix, Matrix>(at.outputs, form.scoring)};
    return [plan, op, workspace = at.workspace] { plan->backward(op, workspace); };
  };
  std::vector<Layout> layouts;
  layouts.reserve(forward.inputs.size());
  for (const Value input : forward.inputs) {
    layouts.push_back(layout_like(input));
  }
  return gradient.graph().add(std::move(node), layouts);
}

Op edge_op(std::string name, const EdgePlan& plan, Value rows) {
  const Index width = rows.columns();
  return {
      .name = std::move(name),
      .cost = gather_cost({plan.nodes(), plan.nodes(), plan.edges(), true}, {width, rows.dtype()}),
      .workspace_bytes = plan.workspace_bytes(width, rows.dtype()),
      .communicates = plan.communicator().size() > 1};
}

Value sum_along(const SharedEdges& plan, Value input, Value weights, bool reversed) {
  require_floats("edge sum", "input", input, {plan->nodes(), input.columns()});
  require_shape("edge sum", "row of weights", weights, {1, plan->edges()});
  Op op = edge_op(reversed ? "reversed edge sum" : "edge sum", *plan, input);
  op.plan = [plan, reversed](const Operands& at) {
    const EdgeSum sum{at.inputs[1].data<float>(), at.input(0), at.output(), reversed};
    return [plan, sum, workspace = at.workspace] { plan->run(sum, workspace); };
  };
  op.gradient = [=](const Node&, int which, Value gradient) {
    if (which == 0) return sum_along(plan, gradient, weights, !reversed);
    return reversed ? edge_dot(plan, gradient, input) : edge_dot(plan, input, gradient);
  };
  return input.graph().add({std::move(op), {input, weights}}, plan->nodes(), input.columns(),
                           input.dtype());
}

/// With a second input, the gradient.
Node softmax_node(const SharedEdges& plan, std::string name, std::vector<Value> inputs) {
  Op op{.name = std::move(name), .cost = elementwise_cost(inputs[0], 4, 1 + std::ssize(inputs))};
  op.plan = [plan](const Operands& at) {
    const EdgeSoftmax softmax{at.inputs[0].data<float>(), at.outputs[0].data<float>(),
                              at.optional_input(1).words().data};
    return [plan, softmax] { plan->run(softmax); };
  };
  return {std::move(op), std::move(inputs)};
}

}  // namespace

Value attend(const std::shared_ptr<const AttentionPlan>& plan, const AttentionForm& form,
             const AttentionOperands<Value, Value>& inputs) {
  const Value values = inputs.values;
  const AttentionSize size{form.scoring, form.heads, values.columns(), values.dtype()};
  const Shape heads{plan->nodes(), form.heads};
  require_floats("attention", "matrix of values", values, {plan->nodes(), size.width});
  if (reads_queries(form.scoring)) {
    require_shape("attention", "matrix of queries", inputs.queries, values.shape(), size.dtype);
  }
  if (reads_scalars(form.scoring)) {
    require_shape("attention", "matrix of source scalars", inputs.source_scalars, heads);
    require_shape("attention", "matrix of target scalars", inputs.target_scalars, heads);
  } else {
    require_shape("attention", "vector", inputs.vector, {1, size.width});
  }

  Node node{{.name = "attention",
             .cost = plan->cost(size),
             .workspace_bytes = plan->forward_workspace_bytes(size),
             .communicates = plan->communicator().size() > 1},
            {}};
  for (const Value* part : parts_of(inputs, form.scoring)) node.inputs.push_back(*part);
  node.op.plan = [plan, form](const Operands& at) {
    const Attention op = attention_of(form, at.inputs, at.outputs[0], at.outputs[1]);
    return [plan, op, workspace = at.workspace] { plan->forward(op, workspace); };
  };
  const auto known = std::make_shared<std::map<Index, std::vector<Value>>>();
  node.op.gradient = [plan, form, known](const Node& forward, int which, Value gradient) {
    std::vector<Value>& all = (*known)[gradient.id()];
    if (all.empty()) all = attention_gradients(plan, form, forward, gradient);
    return all[which];
  };
  return values.graph()
      .add(std::move(node),
           {Layout::padded(size.dtype, values.shape()), Layout::padded(DType::float32, heads)})
      .front();
}

Value edge_dot(const SharedEdges& plan, Value sources, Value targets) {
  require_floats("edge dot", "matrix of sources", sources, {plan->nodes(), sources.columns()});
  require_shape("edge dot", "matrix of targets", targets, sources.shape(), sources.dtype());
  Op op = edge_op("edge dot", *plan, sources);
  op.plan = [plan](const Operands& at) {
    const EdgeDot dot{at.input(0), at.input(1), at.outputs[0].data<float>()};
    return [plan, dot, workspace = at.workspace] { plan->run(dot, workspace); };
  };
  op.gradient = [plan](const Node& node, int which, Value gradient) {
    return sum_along(plan, node.inputs[1 - which], gradient, which == 0);
  };
  return sources.graph().add({std::move(op), {sources, targets}}, 1, plan->edges());
}

Value edge_softmax(const SharedEdges& plan, Value scores) {
  require_shape("edge softmax", "row of scores", scores, {1, plan->edges()});
  Node node = softmax_node(plan, "edge softmax", {scores});
  node.op.gradient = [plan](const Node& forward, int, Value gradient) {
    return gradient.graph().add(
        softmax_node(plan, "edge softmax gradient", {forward.outputs[0], gradient}), 1,
        plan->edges());
  };
  return scores.graph().add(std::move(node), 1, plan->edges());
}

Value edge_sum(const SharedEdges& plan, Value input, Value weights) {
  return sum_along(plan, input, weights, false);
}

}  // namespace vicinal
