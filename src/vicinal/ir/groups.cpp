#include "vicinal/ir/groups.hpp"

#include <fmt/format.h>

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/ops.hpp"

namespace vicinal::ir {

std::string GroupedMatmul::key() const {
  return fmt::format("{} {} {}", name(), static_cast<int>(form), blocks);
}

Value GroupedMatmul::gradient(const Node& node, int input, Value gradient) const {
  if (form != GroupedForm::product) return Primitive::gradient(node, input, gradient);
  const bool is_for_rows = input == 0;
  return emit(
      std::make_shared<GroupedMatmul>(
          is_for_rows ? GroupedForm::rows_gradient : GroupedForm::matrices_gradient, blocks),
      is_for_rows ? std::vector{gradient, node.inputs[1]} : std::vector{node.inputs[0], gradient},
      node.inputs[input].type());
}

Value RotateRows::gradient(const Node& node, int /*input*/, Value gradient) const {
  return emit(std::make_shared<RotateRows>(draws, !goes_back), {gradient}, node.inputs[0].type());
}

Value grouped_matmul(Value rows, Value matrices, Index blocks) {
  if (rows.extent() != Extent::column || rows.width() % blocks != 0 ||
      matrices.rows().symbol >= 0 || matrices.rows().count % rows.width() != 0) {
    refuse("grouped_matmul", "rows, and a matrix of their width for each group", {rows, matrices});
  }
  return cast(emit(std::make_shared<GroupedMatmul>(GroupedForm::product, blocks),
                   {cast(rows, DType::float32), matrices},
                   Type::matrix(rows.rows(), blocks * matrices.width())),
              rows.dtype());
}

Value rotate_rows(Value rows, RandomKey key) {
  if (rows.dtype() != DType::float32) refuse("rotate_rows", "float32", {rows});
  return emit(std::make_shared<RotateRows>(key, false), {rows}, rows.type());
}

}  // namespace vicinal::ir
