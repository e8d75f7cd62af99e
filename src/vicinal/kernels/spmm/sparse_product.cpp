#include "vicinal/kernels/spmm/sparse_product.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/kernels/operands.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/spmm/cost.hpp"

namespace vicinal {

SparseMatrix::Side::Side(Context& context, const Csr& matrix)
    : plan(context, matrix, {.order = VisitOrder::as_given}),
      entry_rows(context.to_device(vicinal::entry_rows(matrix))),
      values(context.to_device(matrix.values)) {}

SparseMatrix::SparseMatrix(Context& context, const Csr& matrix, DType dtype)
    : context_(&context),
      dtype_(dtype),
      plain_(context, matrix),
      transposed_(context, transpose(matrix)) {}

Cost SparseMatrix::cost(const ProductForm& form) const {
  const LocalSpmm& plan = (form.transposed ? transposed_ : plain_).plan;
  return spmm_cost({plan.rows(), form.transposed ? rows() : columns(), plan.entries(), true},
                   {form.width, dtype_});
}

Index SparseMatrix::dropped_bytes() const {
  return round_up(plain_.plan.entries() * Index{sizeof(float)}, 256);
}

Index SparseMatrix::workspace_bytes(Index width) const {
  return dropped_bytes() +
         std::max(plain_.plan.workspace_bytes({width}), transposed_.plan.workspace_bytes({width}));
}

void SparseMatrix::run(const ConstantProduct& op, const Storage& workspace) const {
  require_workspace("sparse product", *context_, workspace, workspace_bytes(op.dense.columns));
  validate("sparse product", {.dropout = op.dropout}, op.output);
  const Side& side = op.transposed ? transposed_ : plain_;
  const float* values = side.values.data<float>();
  if (op.dropout.rate > 0) {
    EntryDropout drop{.entries = side.plan.entries(),
                      .rows = side.entry_rows.data<NodeId>(),
                      .columns = side.plan.indices().data<NodeId>(),
                      .values = values,
                      .output = reinterpret_cast<float*>(workspace.data.get()),
                      .dropout = op.dropout};
    if (op.transposed) std::swap(drop.rows, drop.columns);
    vicinal::run(*context_, drop);
    values = drop.output;
  }
  side.plan.run(
      {.weights = values, .input = op.dense, .epilogue = op.epilogue, .output = op.output},
      workspace.from(dropped_bytes()));
}

}  // namespace vicinal
