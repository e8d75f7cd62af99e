#include "vicinal/kernels/spmm/sparse_product.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/kernels/operands.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/spmm/cost.hpp"

namespace vicinal {
namespace {

SparseMatrix::Side side_of(Context& context, const Csr& matrix, bool is_transposed) {
  const auto plan =
      std::make_shared<const LocalSpmm>(context, matrix, Tuning{.order = VisitOrder::as_given});
  SparseMatrix::Side side{plan, context.to_device(entry_rows(matrix)), plan->indices(),
                          context.to_device(matrix.values)};
  if (is_transposed) std::swap(side.rows, side.columns);
  return side;
}

}  // namespace

SparseMatrix::SparseMatrix(Context& context, const Csr& matrix, DType dtype)
    : SparseMatrix(context,
                   {side_of(context, matrix, false), side_of(context, transpose(matrix), true)},
                   matrix.columns, dtype) {}

Cost SparseMatrix::cost(const ProductForm& form) const {
  const LocalSpmm& plan = *sides_.at(form.transposed ? 1 : 0).plan;
  return spmm_cost({plan.rows(), plan.columns(), plan.entries(), true}, {form.width, dtype_});
}

Index SparseMatrix::dropped_bytes() const {
  return round_up(sides_.front().plan->entries() * Index{sizeof(float)}, 256);
}

Index SparseMatrix::workspace_bytes(Index width) const {
  return dropped_bytes() + std::max(sides_.front().plan->workspace_bytes({width}),
                                    sides_.back().plan->workspace_bytes({width}));
}

void SparseMatrix::run(const ConstantProduct& op, const Storage& workspace) const {
  require_workspace("sparse product", *context_, workspace, workspace_bytes(op.dense.columns));
  validate("sparse product", {.dropout = op.dropout}, op.output);
  const Side& side = sides_.at(op.transposed ? 1 : 0);
  const float* values = side.values.data<float>();
  if (op.dropout.rate > 0) {
    const EntryDropout drop{.entries = side.plan->entries(),
                            .rows = side.rows.data<NodeId>(),
                            .columns = side.columns.data<NodeId>(),
                            .values = values,
                            .output = reinterpret_cast<float*>(workspace.data.get()),
                            .dropout = op.dropout};
    vicinal::run(*context_, drop);
    values = drop.output;
  }
  side.plan->run(
      {.weights = values, .input = op.dense, .epilogue = op.epilogue, .output = op.output},
      workspace.from(dropped_bytes()));
}

}  // namespace vicinal
