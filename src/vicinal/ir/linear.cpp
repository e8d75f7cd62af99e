#include "vicinal/ir/linear.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/ops.hpp"

namespace vicinal::ir {

bool is_plain_product(Value value) {
  const auto* made = made_by<Matmul>(value);
  return made != nullptr && !made->transposes.any();
}

Value product(Value left, Value right, Transposes transposes, const DropoutRate& dropout,
              DType dtype) {
  const Rows rows = transposes.left ? Rows::fixed(left.width()) : left.rows();
  const Index width = transposes.right ? right.rows().count : right.width();
  return emit(std::make_shared<Matmul>(transposes, dropout), {left, right},
              Type::matrix(rows, width, dtype));
}

Value matmul(Value left, Value right, Transposes transposes) {
  const Rows depth = transposes.left ? left.rows() : Rows::fixed(left.width());
  const bool fits =
      transposes.right
          ? depth == Rows::fixed(right.width()) && right.rows().symbol < 0
          : depth == (right.rows().is_of_table() ? Rows::fixed(right.rows().count) : right.rows());
  if (!fits || left.extent() != Extent::column || right.extent() != Extent::column ||
      !is_float(left.dtype()) || !is_float(right.dtype())) {
    refuse("matmul", "matrices of floats whose inner sizes agree", {left, right});
  }
  // These are taken apart, or read as they are.
  if (is_on_edges(left) || made_by<Concat>(left) != nullptr) {
    return product(left, right, transposes, {}, transposes.left ? DType::float32 : left.dtype());
  }
  const DType dtype = is_16_bit(left.dtype()) || left.is_factor() ? left.dtype() : right.dtype();
  return product(cast(left, dtype), cast(right, dtype), transposes, {}, dtype);
}

std::string Matmul::key() const {
  return fmt::format("matmul {} {} {:a} {}", transposes.left, transposes.right, dropout.rate,
                     dropout.key.bits());
}

Value Matmul::gradient(const Node& node, int input, Value gradient) const {
  const Value left = node.inputs[0];
  const Value right = node.inputs[1];
  if (is_on_edges(left)) {
    if (input == 0 || transposes.left) refuse("a gradient", "constant edge features", {left});
    return product(left, gradient, {.left = true}, {}, DType::float32);
  }
  // A weight was rounded only to be multiplied, and its gradient sums over all nodes.
  const DType dtype =
      is_16_bit(left.dtype()) ? before_cast(node.inputs[input]).dtype() : left.dtype();
  gradient = cast(gradient, left.dtype());
  if (right.rows().is_of_table()) {
    return emit(std::make_shared<Matmul>(Transposes{.left = true}, dropout), {left, gradient},
                Type::matrix(right.rows(), right.width(), dtype));
  }
  const auto times = [&](Value a, Value b, Transposes turned) {
    return split_heads(product(a, b, turned, dropout, dtype), node.inputs[input].type().heads);
  };
  const Transposes was = transposes;
  if (input == 0) {
    return was.left ? times(right, gradient, {.left = was.right, .right = true})
                    : times(gradient, right, {.right = !was.right});
  }
  return was.right ? times(gradient, left, {.left = true, .right = was.left})
                   : times(left, gradient, {.left = !was.left});
}

Value concat(const std::vector<Value>& parts) {
  Index width = 0;
  for (const Value part : parts) {
    if (part.extent() != Extent::column || part.rows() != parts.front().rows()) {
      refuse("concat", "matrices with the same rows", parts);
    }
    width += part.width();
  }
  if (parts.empty()) refuse("concat", "something to join", parts);
  if (parts.size() == 1) return parts.front();
  return emit(std::make_shared<Concat>(), parts,
              Type::matrix(parts.front().rows(), width, parts.front().dtype()));
}

Value slice_rows(Value matrix, Index first, Index count) {
  return emit(std::make_shared<MoveRows>(first, false), {matrix},
              Type::matrix(Rows::fixed(count), matrix.width(), matrix.dtype()));
}

Value first_rows(Value value, Rows rows) {
  Type type = value.type();
  type.rows = rows;
  return emit(std::make_shared<MoveRows>(0, false), {value}, type);
}

bool is_view(Value value) {
  const auto* move = made_by<MoveRows>(value);
  return made_by<Reshape>(value) != nullptr ||
         (move != nullptr && !move->pads && value.rows().symbol >= 0);
}

Value MoveRows::gradient(const Node& node, int /*input*/, Value gradient) const {
  const Type& type = node.inputs.front().type();
  return emit(std::make_shared<MoveRows>(first, !pads), {cast(gradient, type.dtype)}, type);
}

Value sum_rows(Value input) {
  Type type = input.type();
  if (!is_float(type.dtype)) refuse("sum_rows", "floats", {input});
  type.dtype = DType::float32;
  type.rows = {};
  return emit(std::make_shared<SumRows>(), {input}, type);
}

Value SumRows::gradient(const Node& node, int input, Value gradient) const {
  Type terms = gradient.type();
  terms.rows = node.inputs.front().rows();
  Value whole = broadcast(gradient, terms);
  if (node.inputs.size() == 2) whole = node.inputs[1 - input] * whole;
  return sum_to(whole, node.inputs[input].type());
}

std::vector<Value> sum_ranks(const std::vector<Value>& inputs,
                             const std::function<bool(Value)>& is_early) {
  if (inputs.empty() || !inputs.front().function().options().is_distributed) return inputs;
  for (const Value input : inputs) {
    if (input.dtype() != DType::float32 ||
        (input.rows().symbol >= 0 && !input.rows().is_of_table())) {
      refuse("sum_ranks", "float32 of the same size on every rank", {input});
    }
  }
  std::vector<std::size_t> order(inputs.size());
  std::iota(order.begin(), order.end(), 0);
  const auto early = std::ranges::stable_partition(order, [&](std::size_t i) {
    return !is_early || inputs[i].rows().symbol >= 0 || !is_early(inputs[i]);
  });
  std::vector<Value> read;
  std::vector<Type> types;
  for (const std::size_t i : order) {
    read.push_back(inputs[i]);
    types.push_back(inputs[i].type());
  }
  Function& function = inputs.front().function();
  if (!early.empty()) {
    const std::vector started(read.end() - std::ssize(early), read.end());
    Index total = 0;
    for (const Value value : started) total += value.rows().count * value.width();
    read.resize(read.size() - started.size());
    read.push_back(
        function.add({std::make_shared<StartAllReduce>(), started}, {Type::matrix({}, total)})
            .front());
  }
  const std::vector<Value> sums = function.add({std::make_shared<AllReduce>(), read}, types);
  std::vector<Value> outputs(inputs.size());
  for (std::size_t i = 0; i < order.size(); ++i) outputs[order[i]] = sums[i];
  return outputs;
}

Value sum_ranks(Value input) {
  return sum_ranks(std::vector{input}).front();
}

Value AllReduce::gradient(const Node& node, int input, Value gradient) const {
  if (node.inputs.size() > 1) return Primitive::gradient(node, input, gradient);
  return sum_ranks(gradient);
}

}  // namespace vicinal::ir
