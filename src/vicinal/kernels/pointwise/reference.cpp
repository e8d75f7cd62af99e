#include "vicinal/kernels/pointwise/pointwise.hpp"

namespace vicinal::reference {

double finish(const Epilogue& epilogue, Index row, Index column, double value) {
  if (epilogue.bias) value += epilogue.bias.data[column];
  if (epilogue.relu && value < 0) value = 0;
  if (epilogue.gate && epilogue.gate.row(row)[column] <= 0) value = 0;
  const Dropout& dropout = epilogue.dropout;
  if (dropout.rate > 0) {
    const bool kept = dropout.is_in_gate || dropout.apply(1, dropout.row_key(row), column) != 0;
    value = kept ? value / (1.0 - dropout.rate) : 0;
  }
  return epilogue.scales != nullptr ? value * epilogue.scales[row] : value;
}

void run(const Pointwise& op) {
  const Index width = op.output.columns;
  for (Index row = 0; row < op.output.rows; ++row) {
    for (Index column = 0; column < width; ++column) {
      const double value = op.input.row(row)[column];
      op.output.row(row).set(column, static_cast<float>(finish(op.epilogue, row, column, value)));
    }
  }
}

}  // namespace vicinal::reference
