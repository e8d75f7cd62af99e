// Products and convolutions of 8-bit integers, with exact sums.
#pragma once

#include "vicinal/import/convolution.hpp"
#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {

/// Stands for (codes - zeros) * scales. Those two are scalars, or have the codes' axes and
/// broadcast to them.
struct Quantized {
  Array codes;
  Array zeros;
  Array scales = {};

  bool is_uniform_along(Index axis) const;
};

/// If it is stored bytes as floats, perhaps less a zero point and times a scale.
std::optional<Quantized> as_dequantized(const Sketch& sketch);

/// Of the codes less their zeros, in int64. They have at least two axes, and are uniform along the
/// one that is summed.
Array integer_product(const Quantized& left, const Quantized& right);
/// OpenVINO spells that as a product of the differences, in int32. This is empty for any other.
Array as_product_of_bytes(const Array& left, const Array& right);
/// Like `integer_product`. The image has one zero, and the weights one for each filter at most.
Array integer_convolution(const Quantized& image, const Quantized& weights, Index groups,
                          const Slides& slides);
/// In float32.
Array scaled(const Array& sums, const Array& first, const Array& second);

}  // namespace vicinal::imported
