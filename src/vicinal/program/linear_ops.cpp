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

/// A weight was rounded only to be multiplied, and its gradient sums over all nodes.
DType gradient_type(Value factor) {
  return before_cast(factor).dtype();
}

Value constant_product(Value factor, Value dense, bool transposed, DType result) {
  const ValueInfo& info = factor.info();
  const Index width = dense.columns();
  Op op{.name = info.factor->name(),
        .cost = info.factor->cost({width, transposed, dense.graph().allows_tf32()}),
        .workspace_bytes = info.factor->workspace_bytes(width),
        .takes_epilogue = true};
  op.plan = [matrix = info.factor, mask = info.factor_dropout, transposed,
             tf32 = dense.graph().allows_tf32()](const Operands& at) {
    const ConstantProduct product{transposed, mask, at.input(0), at.output(), at.epilogue, tf32};
    return [matrix, work = matrix->plan(product, at.workspace)] { work(); };
  };
  op.gradient = [=](const Node&, int, Value gradient) {
    return constant_product(factor, gradient, !transposed, gradient_type(dense));
  };
  return dense.graph().add({std::move(op), {dense}}, transposed ? factor.columns() : factor.rows(),
                           width, result);
}

MatmulSize product_size(Value left, Value right, Transposes transposes) {
  return {.rows = transposes.left ? left.columns() : left.rows(),
          .columns = transposes.right ? right.rows() : right.columns(),
          .depth = transposes.left ? left.rows() : left.columns()};
}

Value dense_product(Value left, Value right, Transposes transposes, DType result);

Value product_gradient(const Node& node, int input, Value gradient) {
  const auto was = std::any_cast<Transposes>(node.op.attributes);
  const Value left = node.inputs[0];
  const Value right = node.inputs[1];
  const DType dtype = is_narrow(left.dtype()) ? gradient_type(node.inputs[input]) : left.dtype();
  gradient = cast(gradient, left.dtype());
  if (input == 0) {
    return was.left ? dense_product(right, gradient, {.left = was.right, .right = true}, dtype)
                    : dense_product(gradient, right, {.right = !was.right}, dtype);
  }
  return was.right ? dense_product(gradient, left, {.left = true, .right = was.left}, dtype)
                   : dense_product(left, gradient, {.left = !was.left}, dtype);
}

Value dense_product(Value left, Value right, Transposes transposes, DType result) {
  OpGraph& graph = left.graph();
  const MatmulSize size = product_size(left, right, transposes);
  Op op{.name = "matmul",
        .cost = matmul_cost(graph.context(), size, left.dtype(), graph.allows_tf32()),
        .workspace_bytes = matmul_workspace_bytes(graph.context(), size),
        .takes_epilogue = true,
        .attributes = transposes,
        .gradient = product_gradient};
  op.plan = [&context = graph.context(), transposes,
             tf32 = graph.allows_tf32()](const Operands& at) {
    return plan(context, {at.input(0), at.input(1), at.output(), transposes, at.epilogue, tf32},
                at.workspace);
  };
  return graph.add({std::move(op), {left, right}}, size.rows, size.columns, result);
}

Value aggregate_now(const SharedPlan& plan, Value input) {
  std::shared_ptr<Constant>& result = input.info().constant->derived[plan];
  if (!result) {
    Context& context = input.graph().context();
    const Tensor output = context.empty(layout_like(input));
    const Storage workspace =
        context.allocate(plan->forward_workspace_bytes(input.columns(), input.dtype()));
    plan->forward({input.info().tensor.view(), output.view()}, workspace);
    context.synchronize();
    result = std::make_shared<Constant>(Constant{output});
  }
  return input.graph().input(result);
}

Value aggregate_gradient(const Node& forward, int /*input*/, Value gradient) {
  const auto plan = std::any_cast<SharedPlan>(forward.op.attributes);
  const Index width = gradient.columns();
  Node node{{.name = "aggregate gradient",
             .cost = plan->gradient_cost(width, gradient.dtype()),
             .workspace_bytes = plan->backward_workspace_bytes(width, gradient.dtype()),
             .takes_epilogue = true,
             .communicates = plan->communicator().size() > 1},
            {gradient}};
  if (!is_linear(plan->reduce())) node.inputs = {gradient, forward.inputs[0], forward.outputs[0]};
  node.op.plan = [plan](const Operands& at) {
    const AggregateGradient op{.output_gradient = at.input(0),
                               .input_gradient = at.output(),
                               .input = at.optional_input(1),
                               .output = at.optional_input(2),
                               .epilogue = at.epilogue};
    return [plan, op, workspace = at.workspace] { plan->backward(op, workspace); };
  };
  return gradient.graph().add(std::move(node), plan->nodes(), width, gradient.dtype());
}

}  // namespace

Value matmul(Value left, Value right, Transposes transposes) {
  const MatmulSize size = product_size(left, right, transposes);
  require_matrix("matmul", "left factor", left);
  require_floats(
      "matmul", "right factor", right,
      transposes.right ? Shape{size.columns, size.depth} : Shape{size.depth, size.columns});
  const DType dtype = is_narrow(left.dtype()) || left.info().factor ? left.dtype() : right.dtype();
  left = cast(left, dtype);
  right = cast(right, dtype);
  if (left.info().factor && !transposes.right) {
    return constant_product(left, right, transposes.left, dtype);
  }

  const auto* plan = made_with<SharedPlan>(left);
  if (plan != nullptr && is_linear((*plan)->reduce()) && is_plain(transposes) &&
      size.columns < size.depth) {
    return aggregate(*plan, matmul(input_behind(left, 0), right));
  }
  return dense_product(left, right, transposes, dtype);
}

Value aggregate(const SharedPlan& plan, Value input) {
  const Index width = input.columns();
  require_floats("aggregate", "input", input, {plan->nodes(), width});
  if (input.info().constant) return aggregate_now(plan, input);
  const auto* product = made_with<Transposes>(input);
  if (product != nullptr && is_linear(plan->reduce()) && is_plain(*product) &&
      (input_behind(input, 0).columns() < width || input_behind(input, 0).info().constant)) {
    return matmul(aggregate(plan, input_behind(input, 0)), input_behind(input, 1));
  }

  Op op{.name = "aggregate",
        .cost = plan->cost(width, input.dtype()),
        .workspace_bytes = plan->forward_workspace_bytes(width, input.dtype()),
        .takes_epilogue = true,
        .communicates = plan->communicator().size() > 1,
        .attributes = plan,
        .gradient = aggregate_gradient};
  op.plan = [plan](const Operands& at) {
    const Aggregate messages{at.input(0), at.output(), at.epilogue};
    return [plan, messages, workspace = at.workspace] { plan->forward(messages, workspace); };
  };
  return input.graph().add({std::move(op), {input}}, plan->nodes(), width, input.dtype());
}

}  // namespace vicinal
