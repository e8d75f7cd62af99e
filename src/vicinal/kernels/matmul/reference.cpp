#include "vicinal/kernels/matmul/matmul.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"

namespace vicinal::reference {

void run(const Matmul& op) {
  const auto at = [](ConstAnyMatrix matrix, bool transposed, Index i, Index j) -> double {
    return transposed ? matrix.row(j)[i] : matrix.row(i)[j];
  };
  for (Index i = 1; i < op.batch.count; ++i) run(op.one(i));
  const MatmulSize size = op.size();
  for (Index row = 0; row < size.rows; ++row) {
    for (Index column = 0; column < size.columns; ++column) {
      double total = 0;
      for (Index k = 0; k < size.depth; ++k) {
        total +=
            at(op.left, op.transposes.left, row, k) * at(op.right, op.transposes.right, k, column);
      }
      total = total * op.scale + (op.addend ? op.addend.row(row)[column] : 0);
      op.output.row(row).set(column, static_cast<float>(finish(op.epilogue, row, column, total)));
    }
  }
}

}  // namespace vicinal::reference
