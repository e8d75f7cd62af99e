// The gradient of a max or a min: one Gather counts the messages that tie for each extreme, and one
// over the transpose collects their shares.
#pragma once

#include "vicinal/ops/aggregate/gatherer.hpp"

namespace vicinal {

struct GatherSides {
  const Gatherer& incoming;
  const Gatherer& outgoing;
};

struct ExtremeGradient {
  /// In the order of each side's entries; null when all are 1.
  const float* incoming_weights;
  const float* outgoing_weights;
  ConstAnyMatrix input;
  ConstAnyMatrix output;
  ConstAnyMatrix output_gradient;
  AnyMatrix input_gradient;
  Epilogue epilogue = {};
};

/// For an output of `rows`.
Index extreme_gradient_bytes(const GatherSides& sides, Index rows, RowSize size);
void run(Context& context, const GatherSides& sides, const ExtremeGradient& op,
         const Storage& workspace);

}  // namespace vicinal
