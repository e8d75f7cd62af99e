// Ops that treat each value on its own.
#pragma once

#include <string_view>

#include "vicinal/core/context.hpp"
#include "vicinal/ops/pointwise/epilogue.hpp"

namespace vicinal {

/// output = epilogue(input + addend). The output may be the input.
struct Pointwise {
  ConstMatrix input;
  ConstMatrix addend = {};
  Matrix output;
  Epilogue epilogue = {};

  template <class Columns>
  VICINAL_HOST_DEVICE void apply(Index row, const Columns& columns) const {
    Pack<Columns::count> values = columns.load(input.row(row));
    if (addend) {
      const Pack<Columns::count> added = columns.load(addend.row(row));
      VICINAL_EACH_COLUMN
      for (int i = 0; i < Columns::count; ++i) values[i] += added[i];
    }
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
    output[e] =
        dropout.apply(values == nullptr ? 1 : values[e], dropout.row_key(rows[e]), columns[e]);
  }
};

void run(Context& context, const Pointwise& op);
void run(Context& context, const EntryDropout& op);

/// Throws an InputError that names `op` unless the epilogue fits `output`.
void validate(std::string_view op, const Epilogue& epilogue, ConstMatrix output);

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
