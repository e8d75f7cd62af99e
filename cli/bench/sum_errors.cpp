#include "cli/bench/sum_errors.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "vicinal/core/parallel.hpp"

namespace vicinal::cli {
namespace {

/// `wanted` gives the right sum in a column.
template <class Wanted>
double error_in_row(const CsrView& edges, ConstAnyMatrix result, Index row, const Wanted& wanted) {
  const double rounding = !is_16_bit(result.dtype)         ? 0
                          : result.dtype == DType::float16 ? 0x1p-11
                                                           : 0x1p-8;
  double squares = 1;
  for (Index e = edges.offsets[row]; e < edges.offsets[row + 1]; ++e) {
    squares += edges.value(e) * edges.value(e);
  }
  double worst = 0;
  for (Index column = 0; column < result.columns; ++column) {
    const double sum = wanted(column);
    const double error = std::abs(result.row(row)[column] - sum) - rounding * std::abs(sum);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst / std::sqrt(squares);
}

}  // namespace

double largest_error(const Csr& edges, ConstAnyMatrix result, ConstMatrix expected) {
  const CsrView view = view_of(edges);
  std::vector<double> errors(result.rows + 1);
  parallel_for(result.rows, rows_per_block(result.columns), [&](Index row) {
    errors[row] =
        error_in_row(view, result, row, [&](Index column) { return expected.row(row)[column]; });
  });
  return std::ranges::max(errors);
}

double sampled_error(const Csr& edges, ConstAnyMatrix result, ConstAnyMatrix input) {
  constexpr Index samples = 10'000;
  const CsrView view = view_of(edges);
  std::vector<double> errors(samples);
  parallel_for(samples, 64, [&](Index i) {
    const Index row = i * (result.rows - 1) / (samples - 1);
    errors[i] = error_in_row(view, result, row, [&](Index column) {
      double sum = 0;
      for (Index e = view.offsets[row]; e < view.offsets[row + 1]; ++e) {
        sum += double{view.value(e)} * input.row(view.indices[e])[column];
      }
      return sum;
    });
  });
  return std::ranges::max(errors);
}

}  // namespace vicinal::cli
