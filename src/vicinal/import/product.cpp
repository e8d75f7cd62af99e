#include <algorithm>

#include <fmt/format.h>

#include "vicinal/import/algorithms.hpp"
#include "vicinal/ops/matmul/matmul.hpp"

namespace vicinal::imported {
namespace {

/// For each matrix of the result, which of the factor's it takes.
std::vector<Index> matrices_taken(const Array& factor, const Shape& batches) {
  const Shape own = part_of(factor.shape(), 0, factor.rank() - 2);
  return integers_of(broadcast(counting({count_of(own)}, 0).reshape(own), batches));
}

Array library_product(const Array& left, const Array& right, const Shape& batches,
                      MatmulSize size) {
  const Shape shape = joined(batches, {size.rows, size.columns});
  return add_op({left.buffer(), right.buffer()}, left.dtype(), shape, [&](Stage& stage) {
    Context& context = stage.graph().context();
    Op op{.name = "matmul",
          .cost = matmul_cost(context, size, left.dtype(), false),
          .workspace_bytes = matmul_workspace_bytes(context, size)};
    op.cost.flops *= count_of(batches);
    op.cost.bytes = (left.size() + right.size() + count_of(shape)) * size_of(left.dtype());
    op.plan = [&context, size, lefts = matrices_taken(left, batches),
               rights = matrices_taken(right, batches)](const Operands& at) {
      const auto matrix = [](const Tensor& all, Index i, Index rows, Index columns) {
        return all.reshape({all.size() / columns, columns}).slice(0, i * rows, rows).view();
      };
      std::vector<Work> works;
      for (Index i = 0; i < std::ssize(lefts); ++i) {
        const Matmul one{matrix(at.inputs[0], lefts[i], size.rows, size.depth),
                         matrix(at.inputs[1], rights[i], size.depth, size.columns),
                         matrix(at.outputs[0], i, size.rows, size.columns)};
        works.push_back(plan(context, one, at.workspace));
      }
      return [works] {
        for (const Work& work : works) work();
      };
    };
    return op;
  });
}

Array formula_product(const Array& left, const Array& right, const Shape& batches,
                      MatmulSize size) {
  const Array rows = broadcast(left.make_cheap(), joined(batches, {size.rows, size.depth}));
  const Array columns = broadcast(right.make_cheap(), joined(batches, {size.depth, size.columns}));
  const Index last = std::ssize(batches) + 1;
  return fold("matmul", left.dtype(), joined(batches, {size.rows, size.columns}),
              {Join::sum, size.depth}, [&](const Place& place, Expr step) {
                return rows.at(place.with(last, step)) * columns.at(place.with(last - 1, step));
              });
}

}  // namespace

Array product(const Array& left, const Array& right) {
  if (left.rank() == 0 || right.rank() == 0 || left.dtype() != right.dtype() ||
      left.shape().back() != right.shape()[std::max<Index>(right.rank() - 2, 0)]) {
    throw InputError(fmt::format("{} {} and {} {} cannot be multiplied", name_of(left.dtype()),
                                 to_string(left.shape()), name_of(right.dtype()),
                                 to_string(right.shape())));
  }
  const Index depth = left.shape().back();
  const Shape leading = part_of(left.shape(), 0, left.rank() - 1);
  if (right.rank() == 1) return product(left, right.reshape({depth, 1})).reshape(leading);
  const Index columns = right.shape().back();
  const Shape right_batches = part_of(right.shape(), 0, right.rank() - 2);
  if (left.rank() == 1) {
    return product(left.reshape({1, depth}), right).reshape(joined(right_batches, {columns}));
  }
  if (right.rank() == 2 && left.rank() > 2) {
    return product(left.reshape({count_of(leading), depth}), right)
        .reshape(joined(leading, {columns}));
  }

  const Shape batches = broadcast_shape(part_of(leading, 0, left.rank() - 2), right_batches);
  const MatmulSize size{leading.back(), columns, depth};
  // A call for each matrix pays only if each has much to do.
  const bool is_worth_calls =
      count_of(batches) == 1 ||
      (std::min(size.rows, columns) >= 4 &&
       count_of({size.rows, columns}) >= ceil_div(1 << 14, std::max<Index>(depth, 1)));
  const bool takes_library = is_float(left.dtype()) && depth > 0 && is_worth_calls;
  return (takes_library ? library_product : formula_product)(left, right, batches, size);
}

}  // namespace vicinal::imported
