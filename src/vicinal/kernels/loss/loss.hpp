// Scoring logits against labels. A label must be a column of the logits in every row that
// belongs to a part of the split.
#pragma once

#include <cstdint>

#include "vicinal/core/any_matrix.hpp"
#include "vicinal/core/context.hpp"
#include "vicinal/graph/split.hpp"

namespace vicinal {

/// Softmax cross-entropy of the training rows, and its gradient, in one pass.
struct CrossEntropy {
  ConstAnyMatrix logits;  ///< float32 or bfloat16
  const std::int32_t* labels;
  const Part* split;
  float scale;         ///< of the gradient: one over the number of training rows, for their mean
  float* losses;       ///< for each row; 0 outside the training part
  AnyMatrix gradient;  ///< of the same type, and may be `logits`

  VICINAL_HOST_DEVICE explicit operator bool() const { return losses != nullptr; }
};

/// Counts, for each part of the split, the rows whose first highest score is at their label.
struct CountCorrect {
  ConstAnyMatrix logits;
  const std::int32_t* labels;
  const Part* split;
  Index* counts;  ///< `part_count` of them
};

void run(Context& context, const CrossEntropy& op);
void run(Context& context, const CountCorrect& op);

namespace cpu {
void run(Context& context, const CrossEntropy& op);
void run(Context& context, const CountCorrect& op);
}  // namespace cpu

namespace cuda {
void run(Context& context, const CrossEntropy& op);
void run(Context& context, const CountCorrect& op);
}  // namespace cuda

namespace reference {
void run(const CrossEntropy& op);
void run(const CountCorrect& op);
}  // namespace reference

}  // namespace vicinal
