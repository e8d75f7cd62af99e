// Ops on single values, and the sum that is a bias's gradient.
#include <optional>
#include <utility>

#include "vicinal/ops/pointwise/pointwise.hpp"
#include "vicinal/ops/reduce/reduce.hpp"
#include "vicinal/program/operations.hpp"
#include "vicinal/program/shapes.hpp"

namespace vicinal {
namespace {

struct OnlyFinishes {};

Op pointwise_op(std::string name, Value input, Index inputs) {
  Context& context = input.graph().context();
  Op op{.name = std::move(name),
        .cost = elementwise_cost(input, 1, inputs + 1),
        .takes_epilogue = true,
        .in_place = true};
  op.plan = [&context, inputs](const Operands& at) {
    const Pointwise sum{at.input(0), inputs > 1 ? at.input(1) : Matrix(), at.output(), at.epilogue};
    return [&context, sum] { run(context, sum); };
  };
  op.gradient = [](const Node&, int, Value gradient) { return gradient; };
  return op;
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
  if (finish.gate) require_shape("pointwise", "gate", finish.gate, input.shape());
  if (finish.empty()) return input;
  // Joined now, before gradients are taken, the stages between need never be stored for them.
  if (const Node* before = input.info().producer; before != nullptr && is_pointwise(*before)) {
    if (const auto both = join(before->finish, finish)) return pointwise(before->inputs[0], *both);
  }
  Op op = pointwise_op("pointwise", input, 1);
  op.attributes = OnlyFinishes();
  return input.graph().add({std::move(op), {input}, finish}, input.rows(), input.columns());
}

bool is_pointwise(const Node& node) {
  return node.op.attributes.type() == typeid(OnlyFinishes);
}

Value add(Value left, Value right) {
  require_matrix("add", "first term", left);
  require_shape("add", "second term", right, left.shape());
  return left.graph().add({pointwise_op("add", left, 2), {left, right}}, left.rows(),
                          left.columns());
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

Value column_sum(Value input, float scale) {
  require_matrix("column sum", "input", input);
  Context& context = input.graph().context();
  Op op{.name = "column sum",
        .cost = elementwise_cost(input, 1, 1),
        .workspace_bytes = column_sum_workspace_bytes(input.rows(), input.columns())};
  op.plan = [&context, scale](const Operands& at) {
    const ColumnSum sum{at.input(0), at.output().data, scale};
    return [&context, sum, workspace = at.workspace] { run(context, sum, workspace); };
  };
  return input.graph().add({std::move(op), {input}}, 1, input.columns());
}

}  // namespace vicinal
