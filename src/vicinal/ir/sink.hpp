// How a region's values leave it, and the arithmetic that joins two parts of one segment. NVRTC
// reads this file, so it includes no other that NVRTC does not.
#pragma once

#include "vicinal/core/base.hpp"

namespace vicinal::ir {

enum class SinkKind : std::uint8_t {
  store,  ///< a row for each row, or for each edge
  sum,
  max,
  min,
  softmax,  ///< the sum weighted by a softmax, its largest logit, and the inverse of its total
  outer,    ///< over all edges, the sum of each edge's features times the value
};

/// Of some of a segment's edges, in one column.
struct Partial {
  float value;
  float top;  ///< a softmax's value and total are relative to this logit
  float total;
};

VICINAL_HOST_DEVICE constexpr int floats_of(SinkKind kind) {
  return kind == SinkKind::softmax ? 3 : kind == SinkKind::store || kind == SinkKind::outer ? 0 : 1;
}

VICINAL_HOST_DEVICE inline Partial identity_of(SinkKind kind) {
  constexpr float largest = 0x1.fffffep127F;
  const float far = largest + (kind == SinkKind::max || kind == SinkKind::min ? largest : 0);
  return {kind == SinkKind::max ? -far : kind == SinkKind::min ? far : 0, -largest, 0};
}

/// A NaN wins, as in PyTorch.
VICINAL_HOST_DEVICE inline float joined(SinkKind kind, float a, float b) {
  if (kind == SinkKind::max) return b > a || b != b ? b : a;
  if (kind == SinkKind::min) return b < a || b != b ? b : a;
  return a + b;
}

/// `exp` is given a number that is not positive.
template <class Exp>
VICINAL_HOST_DEVICE Partial joined(SinkKind kind, Partial a, Partial b, Exp exp) {
  if (kind != SinkKind::softmax) return {joined(kind, a.value, b.value), 0, 0};
  const Partial high = b.top > a.top ? b : a;
  const Partial low = b.top > a.top ? a : b;
  const float ratio = exp(low.top - high.top);
  return {high.value + ratio * low.value, high.top, high.total + ratio * low.total};
}

/// Of a whole segment, with the total inverted.
VICINAL_HOST_DEVICE inline Partial closed(SinkKind kind, Partial whole, bool is_empty) {
  if (kind != SinkKind::softmax) return {is_empty ? 0 : whole.value, 0, 0};
  const float inverse = whole.total == 0 ? 0 : 1 / whole.total;
  return {whole.value * inverse, whole.top, inverse};
}

}  // namespace vicinal::ir
