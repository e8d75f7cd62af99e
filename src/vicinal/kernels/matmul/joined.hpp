// A product together with the steps that compile/joins.hpp gives it. A tall GEMM does them in its
// one pass; elsewhere they run in turn.
#pragma once

#include "vicinal/kernels/loss/loss.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal {

struct Factors {
  ConstAnyMatrix left = {};
  ConstAnyMatrix right = {};
};

struct JoinedProduct : Matmul {
  Factors term = {};             ///< their product stands for the addend; they lie as the others do
  float* column_sums = nullptr;  ///< of the output, before the epilogue scales its rows
  CrossEntropy loss = {};        ///< of the output, in place
};

/// The workspace must do for each of the steps alone.
Work plan(Context& context, const JoinedProduct& op, const Storage& workspace);

}  // namespace vicinal
