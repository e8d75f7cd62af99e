#include "vicinal/ops/reduce/reduce.hpp"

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
    op.output[column] = static_cast<float>(op.scale * total);
  }
}

void run(const RowSum& op) {
  const Index span = op.terms.input.columns / op.output.columns;
  for (Index row = 0; row < op.output.rows; ++row) {
    for (Index head = 0; head < op.output.columns; ++head) {
      double total = 0;
      for (Index c = head * span; c < (head + 1) * span; ++c) total += term(op.terms, row, c);
      op.output.row(row)[head] = static_cast<float>(op.scale * total);
    }
  }
}

}  // namespace vicinal::reference
