#include "vicinal/ops/reduce/reduce.hpp"

namespace vicinal::reference {

void run(const ColumnSum& op) {
  for (Index column = 0; column < op.input.columns; ++column) {
    double total = 0;
    for (Index row = 0; row < op.input.rows; ++row) total += op.input.row(row)[column];
    op.output[column] = static_cast<float>(op.scale * total);
  }
}

}  // namespace vicinal::reference
