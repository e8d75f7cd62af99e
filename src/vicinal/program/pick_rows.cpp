// Picking rows commutes with ops that take each row alone, so those need run on the picked only.
#include "vicinal/ops/pointwise/pointwise.hpp"
#include "vicinal/program/operations.hpp"

namespace vicinal {

Value pick_rows(Value picker, Value input) {
  const Node* node = input.info().producer;
  if (node == nullptr) return matmul(picker, input);
  const auto picked = [&](int i) { return pick_rows(picker, node->inputs[i]); };
  if (is_cast(input)) return cast(picked(0), input.dtype());
  // A gate has a row for each node, and a mask is drawn by the row's number.
  if (is_pointwise(*node) && !node->finish.gate && node->finish.dropout.rate == 0) {
    return pointwise(picked(0), node->finish);
  }
  const auto* product = std::any_cast<Transposes>(&node->op.attributes);
  if (product != nullptr && !product->left) return matmul(picked(0), node->inputs[1], *product);
  const auto* formula = std::any_cast<Formula>(&node->op.attributes);
  if (formula != nullptr && formula->kind == Formula::Kind::sum &&
      node->inputs[1].shape() == input.shape()) {
    const Value left = picked(0);
    return add(left, picked(1), formula->a, formula->b);
  }
  return matmul(picker, input);
}

}  // namespace vicinal
