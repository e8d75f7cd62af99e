// Ops on single values, and sums. Each is the other's gradient where an operand broadcasts.
#include <optional>
#include <utility>

#include "vicinal/ops/pointwise/pointwise.hpp"
#include "vicinal/ops/reduce/reduce.hpp"
#include "vicinal/program/operations.hpp"
#include "vicinal/program/shapes.hpp"

namespace vicinal {
namespace {

using Kind = Formula::Kind;

struct OnlyFinishes {};
struct OnlyCasts {};

std::vector<Value> operands(Value first, Value second) {
  return second ? std::vector{first, second} : std::vector{first};
}

/// Without a gradient. Both operands broadcast to `layout`.
Node formula_node(std::string name, Formula formula, Value x, Value y, const Layout& layout) {
  Op op{.name = std::move(name),
        .cost = elementwise_cost(layout, 1, y ? 3 : 2),
        .takes_epilogue = true,
        .in_place = true};
  op.plan = [&context = x.graph().context(), formula](const Operands& at) {
    const Pointwise work{at.input(0), at.optional_input(1), at.output(), at.epilogue, formula};
    return [&context, work] { run(context, work); };
  };
  return {std::move(op), operands(x, y)};
}

Value add_node(Node node, const Layout& layout) {
  OpGraph& graph = node.inputs.front().graph();
  return graph.add(std::move(node), {layout}).front();
}

/// scale * x * y, spread to the shape and type of `like`. y may be absent.
Value spread(Value x, Value y, float scale, Value like) {
  if (!y && scale == 1 && x.shape() == like.shape()) return cast(x, like.dtype());
  const Formula formula{y ? Kind::product : Kind::sum, scale};
  return add_node(formula_node(y ? "multiply" : "scale", formula, x, y, layout_like(like)),
                  layout_like(like));
}

/// The reverse: scale * whole * y, summed down to the shape of `like`.
Value shrink(Value whole, Value y, float scale, Value like) {
  if (whole.shape() == like.shape()) return spread(whole, y, scale, like);
  if (whole.columns() == like.columns()) return cast(column_sum(whole, y, scale), like.dtype());
  const Value heads = row_sum(whole, y, like.columns(), scale);
  return cast(heads.rows() == like.rows() ? heads : column_sum(heads), like.dtype());
}

Op sum_op(std::string name, Value input, Value factor, float scale) {
  require_matrix(name, "input", input);
  if (factor) require_broadcast(name, "factor", factor, input);
  Op op{.name = std::move(name), .cost = elementwise_cost(input, factor ? 2 : 1, 1)};
  op.gradient = [input, factor, scale](const Node&, int which, Value gradient) {
    return which == 0 ? spread(gradient, factor, scale, input)
                      : shrink(input, gradient, scale, factor);
  };
  return op;
}

/// With the shape and type of x.
Value apply(const std::string& name, Formula formula, Value x, Value y,
            decltype(Op::gradient) gradient) {
  require_matrix(name, "first operand", x);
  if (y) require_broadcast(name, "second operand", y, x);
  Node node = formula_node(name, formula, x, y, layout_like(x));
  node.op.attributes = formula;
  node.op.gradient = std::move(gradient);
  return add_node(std::move(node), layout_like(x));
}

/// One finish for both, if all stages of the first come before those of the second.
std::optional<Finish> join(const Finish& first, const Finish& second) {
  const bool in_order = first.dropout.rate == 0 && !second.bias && !(first.gate && second.gate) &&
                        !(first.gate && second.relu);
  if (!in_order) return std::nullopt;
  return Finish{first.bias, first.relu || second.relu, first.gate ? first.gate : second.gate,
                second.dropout};
}

}  // namespace

Value pointwise(Value input, const Finish& finish) {
  require_matrix("pointwise", "input", input);
  if (finish.bias) require_shape("pointwise", "bias", finish.bias, {1, input.columns()});
  if (finish.gate) require_floats("pointwise", "gate", finish.gate, input.shape());
  if (finish.empty()) return input;
  // Joined now, before gradients are taken, the stages between need never be stored for them.
  if (const Node* before = input.info().producer; before != nullptr && is_pointwise(*before)) {
    if (const auto both = join(before->finish, finish)) return pointwise(before->inputs[0], *both);
  }
  Node node = formula_node("pointwise", {}, input, {}, layout_like(input));
  node.op.attributes = OnlyFinishes();
  node.op.gradient = [](const Node&, int, Value gradient) { return gradient; };
  node.finish = finish;
  return add_node(std::move(node), layout_like(input));
}

bool is_pointwise(const Node& node) {
  return node.op.attributes.type() == typeid(OnlyFinishes);
}

Value cast(Value input, DType dtype) {
  require_matrix("cast", "input", input);
  if (input.dtype() == dtype) return input;
  const Layout layout = Layout::padded(dtype, input.shape());
  Node node = formula_node("cast", {}, input, {}, layout);
  node.op.attributes = OnlyCasts();
  node.op.gradient = [input](const Node&, int, Value gradient) {
    return cast(gradient, input.dtype());
  };
  return add_node(std::move(node), layout);
}

bool is_cast(Value value) {
  const Node* producer = value.info().producer;
  return producer != nullptr && producer->op.attributes.type() == typeid(OnlyCasts);
}

Value before_cast(Value value) {
  return is_cast(value) ? value.info().producer->inputs.front() : value;
}

Value add(Value left, Value right, float left_factor, float right_factor) {
  return apply("add", {Kind::sum, left_factor, right_factor}, left, right,
               [=](const Node& node, int which, Value gradient) {
                 return shrink(gradient, {}, which == 0 ? left_factor : right_factor,
                               node.inputs[which]);
               });
}

Value multiply(Value left, Value right) {
  return apply("multiply", {Kind::product}, left, right,
               [](const Node& node, int which, Value gradient) {
                 return shrink(gradient, node.inputs[1 - which], 1, node.inputs[which]);
               });
}

Value elu(Value input) {
  return apply("elu", {Kind::elu}, input, {}, [input](const Node&, int, Value gradient) {
    return apply("elu gradient", {Kind::elu_gradient}, gradient, input, {});
  });
}

Value inverse_root(Value input, float epsilon) {
  return apply("inverse root", {.kind = Kind::inverse_root, .b = epsilon}, input, {},
               [](const Node& node, int, Value gradient) {
                 const Value root = node.outputs.front();
                 return spread(multiply(multiply(gradient, root), root), root, -0.5F, root);
               });
}

Value add_bias(Value input, Value bias) {
  return pointwise(input, {.bias = bias});
}

Value relu(Value input) {
  return pointwise(input, {.relu = true});
}

Value dropout(Value input, const Dropout& mask) {
  const ValueInfo& info = input.info();
  if (info.factor && info.factor_dropout.rate == 0) return input.graph().input(info.factor, mask);
  return pointwise(input, {.dropout = mask});
}

Value column_sum(Value input, Value factor, float scale) {
  Op op = sum_op("column sum", input, factor, scale);
  op.workspace_bytes = column_sum_workspace_bytes(input.rows(), input.columns());
  op.plan = [&context = input.graph().context(), scale](const Operands& at) {
    const ColumnSum sum{{at.input(0), at.optional_input(1)}, at.outputs[0].data<float>(), scale};
    return [&context, sum, workspace = at.workspace] { run(context, sum, workspace); };
  };
  return input.graph().add({std::move(op), operands(input, factor)}, 1, input.columns());
}

Value row_sum(Value input, Value factor, Index heads, float scale) {
  if (!broadcasts(1, heads, 1, input.columns())) {
    throw InputError(
        fmt::format("row sum: {} columns cannot be dealt to {} heads", input.columns(), heads));
  }
  Op op = sum_op("row sum", input, factor, scale);
  op.plan = [&context = input.graph().context(), scale](const Operands& at) {
    const RowSum sum{{at.input(0), at.optional_input(1)}, at.outputs[0].matrix(), scale};
    return [&context, sum] { run(context, sum); };
  };
  return input.graph().add({std::move(op), operands(input, factor)}, input.rows(), heads);
}

}  // namespace vicinal
