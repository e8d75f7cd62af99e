#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal::reference {
namespace {

double term(const Terms& terms, Index row, Index column) {
  const double factor =
      terms.factor ? broadcast_at(terms.factor, row, column, terms.input.columns) : 1;
  return factor * terms.input.row(row)[column];
}

}  // namespace

void run(const ColumnSum& op) {
  for (Index column = 0; column < op.terms.input.columns; ++column) {
    double total = 0;
    for (Index row = 0; row < op.terms.input.rows; ++row) total += term(op.terms, row, column);
    op.output[column] = static_cast<float>(total);
  }
}

}  // namespace vicinal::reference
