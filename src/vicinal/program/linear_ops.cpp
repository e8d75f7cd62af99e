// Products and aggregation.
#include <utility>

#include "vicinal/ops/matmul/constant_factor.hpp"
#include "vicinal/program/operations.hpp"
#include "vicinal/program/shapes.hpp"

namespace vicinal {
namespace {

using SharedPlan = std::shared_ptr<const AggregatePlan>;

/// The attributes of the op that gave `value`, if they are of this type.
template <class Attributes>
const Attributes* made_with(Value value) {
  const Node* producer = value.info().producer;
  return producer == nullptr ? nullptr : std::any_cast<Attributes>(&producer->op.attributes);
}

Value input_behind(Value value, int input) {
  return value.info().producer->inputs[input];
}

bool is_plain(Transposes transposes) {
  return !transposes.left && !transposes.right;
}

Value constant_product(Value factor, Value dense, bool transposed) {
  const ValueInfo& info = factor.info();
  const Index width = dense.columns();
  Op op{.name = info.factor->name(),
        .cost = info.factor->cost(width),
        .workspace_bytes = info.factor->workspace_bytes(width),
        .takes_epilogue = true};
  op.plan = [matrix = info.factor, mask = info.factor_dropout, transposed](const Operands& at) {
    const ConstantProduct product{transposed, mask, at.input(0), at.output(), at.epilogue};
    return [matrix, work = matrix->plan(product, at.workspace)] { work(); };
  };
  op.gradient = [factor, transposed](const Node&, int, Value gradient) {
    return constant_product(factor, gradient, !transposed);
  };
  return dense.graph().add({std::move(op), {dense}}, transposed ? factor.columns() : factor.rows(),
                           width);
}

Value product_gradient(const Node& node, int input, Value gradient) {
  const auto was = std::any_cast<Transposes>(node.op.attributes);
  const Value left = node.inputs[0];
  const Value right = node.inputs[1];
  if (input == 0) {
    return was.left ? matmul(right, gradient, {.left = was.right, .right = true})
                    : matmul(gradient, right, {.right = !was.right});
  }
  return was.right ? matmul(gradient, left, {.left = true, .right = was.left})
                   : matmul(left, gradient, {.left = !was.left});
}

Value dense_product(Value left, Value right, Transposes transposes, MatmulSize size) {
  Context& context = left.graph().context();
  const Index elements = (size.rows + size.columns) * size.depth + size.rows * size.columns;
  Op op{.name = "matmul",
        .cost = {2 * size.rows * size.columns * size.depth, elements * Index{sizeof(float)}},
        .workspace_bytes = matmul_workspace_bytes(context, size),
        .takes_epilogue = true,
        .attributes = transposes,
        .gradient = product_gradient};
  op.plan = [&context, transposes](const Operands& at) {
    return plan(context, {at.input(0), at.input(1), at.output(), transposes, at.epilogue},
                at.workspace);
  };
  return left.graph().add({std::move(op), {left, right}}, size.rows, size.columns);
}

Value aggregate_gradient(const Node& forward, int /*input*/, Value gradient) {
  const auto plan = std::any_cast<SharedPlan>(forward.op.attributes);
  const Index width = gradient.columns();
  Node node{{.name = "aggregate gradient",
             .cost = plan->cost(width),
             .workspace_bytes = plan->backward_workspace_bytes(width),
             .takes_epilogue = true,
             .communicates = plan->communicator().size() > 1},
            {gradient}};
  const bool compares = !is_linear(plan->reduce());
  if (compares) node.inputs = {gradient, forward.inputs[0], forward.outputs[0]};
  node.op.plan = [plan, compares](const Operands& at) {
    const AggregateGradient op{.output_gradient = at.input(0),
                               .input_gradient = at.output(),
                               .input = compares ? at.input(1) : Matrix(),
                               .output = compares ? at.input(2) : Matrix(),
                               .epilogue = at.epilogue};
    return [plan, op, workspace = at.workspace] { plan->backward(op, workspace); };
  };
  return gradient.graph().add(std::move(node), plan->nodes(), width);
}

}  // namespace

Value matmul(Value left, Value right, Transposes transposes) {
  const MatmulSize size{.rows = transposes.left ? left.columns() : left.rows(),
                        .columns = transposes.right ? right.rows() : right.columns(),
                        .depth = transposes.left ? left.rows() : left.columns()};
  require_matrix("matmul", "left factor", left);
  require_shape(
      "matmul", "right factor", right,
      transposes.right ? Shape{size.columns, size.depth} : Shape{size.depth, size.columns});
  if (left.info().factor && !transposes.right) {
    return constant_product(left, right, transposes.left);
  }

  const auto* plan = made_with<SharedPlan>(left);
  if (plan != nullptr && is_linear((*plan)->reduce()) && is_plain(transposes) &&
      size.columns < size.depth) {
    return aggregate(*plan, matmul(input_behind(left, 0), right));
  }
  return dense_product(left, right, transposes, size);
}

Value aggregate(const SharedPlan& plan, Value input) {
  const Index width = input.columns();
  require_shape("aggregate", "input", input, {plan->nodes(), width});
  const auto* product = made_with<Transposes>(input);
  if (product != nullptr && is_linear(plan->reduce()) && is_plain(*product) &&
      input_behind(input, 0).columns() < width) {
    return matmul(aggregate(plan, input_behind(input, 0)), input_behind(input, 1));
  }

  Op op{.name = "aggregate",
        .cost = plan->cost(width),
        .workspace_bytes = plan->forward_workspace_bytes(width),
        .takes_epilogue = true,
        .communicates = plan->communicator().size() > 1,
        .attributes = plan,
        .gradient = aggregate_gradient};
  op.plan = [plan](const Operands& at) {
    const Aggregate messages{at.input(0), at.output(), at.epilogue};
    return [plan, messages, workspace = at.workspace] { plan->forward(messages, workspace); };
  };
  return input.graph().add({std::move(op), {input}}, plan->nodes(), width);
}

}  // namespace vicinal
