// An epilogue on its own: a copy or a cast, with bias, ReLU and dropout.
#pragma once

#include <string_view>

#include "vicinal/core/context.hpp"
#include "vicinal/kernels/pointwise/epilogue.hpp"

namespace vicinal {

/// output = epilogue(input), of any two types of float. The output may be the input.
struct Pointwise {
  ConstAnyMatrix input;
  AnyMatrix output;
  Epilogue epilogue = {};

  template <class Columns>
  VICINAL_HOST_DEVICE void apply(Index row, const Columns& columns) const {
    Pack<Columns::count> values = columns.load(input.row(row));
    epilogue.apply(row, columns, values);
    columns.store(output.row(row), values);
  }
};

/// Dropout on a sparse matrix's entries, with the mask that the dense matrix would get.
struct EntryDropout {
  Index entries;
  const NodeId* rows;
  const NodeId* columns;
  const float* values;  ///< null when every entry is 1
  float* output;
  Dropout dropout;

  VICINAL_HOST_DEVICE void apply(Index e) const {
    if (rows[e] < 0) return;  // padding
    output[e] =
        dropout.apply(values == nullptr ? 1 : values[e], dropout.row_key(rows[e]), columns[e]);
  }
};

void run(Context& context, const Pointwise& op);
void run(Context& context, const EntryDropout& op);

/// Throws an InputError that names `op` unless the epilogue fits `output`.
void validate(std::string_view op, const Epilogue& epilogue, ConstAnyMatrix output);

namespace cpu {
void run(Context& context, const Pointwise& op);
void run(Context& context, const EntryDropout& op);
/// Some rows, on the calling thread: for ops that finish a block while it is in cache.
void run_rows(Simd simd, const Pointwise& op, Index begin, Index end);
}  // namespace cpu

namespace cuda {
void run(Context& context, const Pointwise& op);
void run(Context& context, const EntryDropout& op);
}  // namespace cuda

namespace reference {
double finish(const Epilogue& epilogue, Index row, Index column, double value);
void run(const Pointwise& op);
}  // namespace reference

}  // namespace vicinal
