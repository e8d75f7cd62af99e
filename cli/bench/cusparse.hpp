// The baseline for aggregation on a GPU.
#pragma once

#include <string>

#include "vicinal/core/context.hpp"
#include "vicinal/graph/graph.hpp"

namespace vicinal::cli {

struct BaselineTime {
  std::string algorithm;
  double milliseconds;
};

/// cuSPARSE's SpMM at its best: 32-bit indices, row-major data, and preprocessing left untimed.
class CusparseSum {
 public:
  CusparseSum(Context& context, const Graph& graph);

  /// Times each algorithm and gives the fastest. The sums are left in `output`.
  BaselineTime fastest(ConstMatrix input, Matrix output) const;

 private:
  Context* context_;
  Tensor offsets_;
  Tensor indices_;
  Tensor values_;
};

}  // namespace vicinal::cli
