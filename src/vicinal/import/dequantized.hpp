// Sums of bytes are nearly always read as floats, and often quantised again. Where the weights are
// constant, oneDNN does all of that in one kernel.
#pragma once

#include "vicinal/import/convolution.hpp"

namespace vicinal::imported {

/// A convolution; or without slides, a product.
struct ByteLayer {
  Array codes;    ///< uint8: [batch, channel, place ...]
  Array zero;     ///< a scalar of int64, which must be a constant 0 if the slides pad
  Array weights;  ///< less their zeros, in int64: [group, filter, channel, place in the window ...]
  Slides slides = {};
};

/// Its sums in int64, as [batch, filter, place ...]. `exact` makes them for a reader of integers,
/// and wherever oneDNN has no way.
Array byte_sums(const ByteLayer& layer, const std::function<Array()>& exact);

/// If `x` is such a layer's result and nothing has read it, the layer quantises it. Otherwise this
/// is empty.
Array quantized_by_its_layer(const Array& x, const Array& scale, const Array& zero);

}  // namespace vicinal::imported
