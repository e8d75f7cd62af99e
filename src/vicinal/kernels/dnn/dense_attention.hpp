// A transformer's attention, softmax(scale * Q K' + mask) V, whose logits are never stored.
#pragma once

#include <array>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// Elements from one batch, head and row to the next. A row's own are adjacent.
using HeadStrides = std::array<Index, 3>;

struct DenseAttention {
  DType dtype;
  Index batches;
  Index heads;
  Index queries;
  Index keys;
  Index depth;  ///< of a query or key
  Index width;  ///< of a value
  float scale;
  HeadStrides of_queries = {};
  HeadStrides of_keys = {};
  HeadStrides of_values = {};
  bool has_mask = false;
  HeadStrides of_mask = {};  ///< 0 along an axis that it does not vary along

  /// The heads of a query lie together, as the product after it wants them.
  HeadStrides of_output() const { return {queries * heads * width, width, heads * width}; }
};

}  // namespace vicinal
