#include "vicinal/ops/pointwise/pointwise.hpp"

namespace vicinal::reference {
namespace {

double evaluate(Formula formula, double x, double y) {
  switch (formula.kind) {
    case Formula::Kind::sum:
      return formula.a * x + formula.b * y;
    case Formula::Kind::product:
      return formula.a * x * y;
    case Formula::Kind::elu:
      return x > 0 ? x : std::expm1(x);
    case Formula::Kind::elu_gradient:
      return y > 0 ? x : x * std::exp(y);
    case Formula::Kind::inverse_root:
      return x + formula.b < Formula::least_square ? 0 : 1 / std::sqrt(x + formula.b);
  }
  return 0;
}

}  // namespace

double finish(const Epilogue& epilogue, Index row, Index column, double value) {
  if (epilogue.bias) value += epilogue.bias.data[column];
  if (epilogue.relu && value < 0) value = 0;
  if (epilogue.gate && epilogue.gate.row(row)[column] <= 0) value = 0;
  const Dropout& dropout = epilogue.dropout;
  if (dropout.rate > 0) {
    const bool kept = dropout.apply(1, dropout.row_key(row), column) != 0;
    value = kept ? value / (1.0 - dropout.rate) : 0;
  }
  return value;
}

void run(const Pointwise& op) {
  const Index width = op.output.columns;
  for (Index row = 0; row < op.output.rows; ++row) {
    for (Index column = 0; column < width; ++column) {
      const double value = evaluate(op.formula, broadcast_at(op.input, row, column, width),
                                    op.other ? broadcast_at(op.other, row, column, width) : 0);
      op.output.row(row).set(column, static_cast<float>(finish(op.epilogue, row, column, value)));
    }
  }
}

}  // namespace vicinal::reference
