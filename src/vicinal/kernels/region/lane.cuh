// A lane's eight neighbouring columns of one head, and how it loads and stores them.
#pragma once

#include "vicinal/kernels/region/arguments.hpp"

#define VICINAL_INLINE __device__ __forceinline__
#define VICINAL_EACH _Pragma("unroll") for (int i = 0; i < lane_columns; ++i)

namespace vicinal::region {

using T = float;  // as the table of codes spells it

/// Floats; or, as they were fetched, 16-bit values in the first four words.
struct Columns {
  float at[lane_columns];

  VICINAL_INLINE float& operator[](int i) { return at[i]; }
  VICINAL_INLINE float operator[](int i) const { return at[i]; }
};

template <int Count>
struct alignas(Count < 4 ? 4 * Count : 16) Packed {
  float at[Count];
};

VICINAL_INLINE Columns spread(float value) {
  Columns all;
  VICINAL_EACH all[i] = value;
  return all;
}

VICINAL_INLINE float from_half(unsigned short bits, Format format) {
  if (format == Format::bfloat16) return __uint_as_float(unsigned{bits} << 16);
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

VICINAL_INLINE unsigned to_half(float value, Format format) {
  unsigned short bits;
  if (format == Format::float16) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned word = __float_as_uint(value);
  return value != value ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
}

VICINAL_INLINE Columns widened(const Columns& fetched, const View& view) {
  Columns all = fetched;
  const auto half = [&](int i) {
    return static_cast<unsigned short>(__float_as_uint(fetched[i / 2]) >> 16 * (i % 2));
  };
  // One branch for all, in which the format is a constant.
  if (view.format == Format::bfloat16) {
    VICINAL_EACH all[i] = from_half(half(i), Format::bfloat16);
  } else if (view.format == Format::float16) {
    VICINAL_EACH all[i] = from_half(half(i), Format::float16);
  }
  return all;
}

VICINAL_INLINE float element(const View& view, Index row, int column) {
  if (view.format == Format::float32) return reinterpret_cast<const float*>(view.row(row))[column];
  return from_half(reinterpret_cast<const unsigned short*>(view.row(row))[column], view.format);
}

VICINAL_INLINE void read_four(Columns& to, int first, const void* from) {
  const float4 four = *static_cast<const float4*>(from);
  to[first] = four.x, to[first + 1] = four.y, to[first + 2] = four.z, to[first + 3] = four.w;
}

VICINAL_INLINE void write_four(const Columns& from, int first, void* to) {
  *static_cast<float4*>(to) = {from[first], from[first + 1], from[first + 2], from[first + 3]};
}

struct Lane {
  int head;
  int channel;
  int column;
  int count;  ///< of its columns that exist, which may be none
  bool aligned;

  VICINAL_INLINE Lane(const Arguments& in, int its_head, int slice, bool is_busy)
      : head(its_head),
        channel((slice * 32 + static_cast<int>(threadIdx.x & (in.lanes - 1))) * lane_columns),
        column(head * in.channels + channel),
        count(is_busy ? min(in.channels - channel, lane_columns) : 0),
        aligned(in.aligned) {}

  /// Columns that do not exist are anything.
  VICINAL_INLINE Columns fetch(const View& view, Index row) const {
    Columns raw{};
    if (count <= 0) return raw;
    const bool is_full = view.format == Format::float32;
    const char* from = view.row(row) + Index{column} * (is_full ? 4 : 2);
    if (aligned) {
      read_four(raw, 0, from);
      if (is_full && count > 4) read_four(raw, 4, from + 16);
    } else if (is_full) {
      VICINAL_EACH if (i < count) raw[i] = reinterpret_cast<const float*>(from)[i];
    } else {
      const auto half = [&](int i) {
        return i < count ? unsigned{reinterpret_cast<const unsigned short*>(from)[i]} : 0;
      };
      VICINAL_EACH if (i < 4) raw[i] = __uint_as_float(half(2 * i) | half(2 * i + 1) << 16);
    }
    return raw;
  }

  VICINAL_INLINE Columns load(const View& view, Index row) const {
    return widened(fetch(view, row), view);
  }
  VICINAL_INLINE float number(const View& view, Index row) const { return *view.number(row, head); }

  template <int Count>
  VICINAL_INLINE Packed<Count> packed(const View& view, Index row) const {
    return *reinterpret_cast<const Packed<Count>*>(view.number(row, head));
  }

  VICINAL_INLINE void store(const View& view, Index row, Columns values) const {
    const bool is_whole = aligned && count == lane_columns;
    if (view.format == Format::float32) {
      float* to = reinterpret_cast<float*>(view.row(row)) + column;
      if (is_whole) return write_four(values, 0, to), write_four(values, 4, to + 4);
      VICINAL_EACH if (i < count) to[i] = values[i];
      return;
    }
    unsigned short* to = reinterpret_cast<unsigned short*>(view.row(row)) + column;
    unsigned halves[lane_columns];
    VICINAL_EACH halves[i] = to_half(values[i], view.format);
    if (is_whole) {
      VICINAL_EACH if (i < 4) values[i] = __uint_as_float(halves[2 * i] | halves[2 * i + 1] << 16);
      return write_four(values, 0, to);
    }
    VICINAL_EACH if (i < count) to[i] = static_cast<unsigned short>(halves[i]);
  }

  /// All lanes of a head hold the number, and all heads a scalar. The first stores it.
  VICINAL_INLINE void store(const View& view, Index row, float value) const {
    if (channel == 0 && (head == 0 || view.head_step != 0)) *view.number(row, head) = value;
  }

  VICINAL_INLINE float sum(const Columns& terms) const {
    float total = 0;
    VICINAL_EACH if (i < count) total += terms[i];
    return total;
  }

  VICINAL_INLINE Columns project(const View& features, Index edge, const View& matrix) const {
    Columns sums{};
#pragma unroll 4
    for (int k = 0; k < features.columns; ++k) {
      const float feature = element(features, edge, k);
      const Columns weights = load(matrix, k);
      VICINAL_EACH sums[i] = fmaf(feature, weights[i], sums[i]);
    }
    return sums;
  }

  VICINAL_INLINE Columns row_masks(const Arguments& in, int mask, Index row) const {
    const RandomKey key = row_key(in, mask, row);
    Columns all;
    VICINAL_EACH all[i] = in.masks[mask].of(key, column + i);
    return all;
  }

  VICINAL_INLINE Columns edge_masks(const Arguments& in, int mask, Draw draw) const {
    const RandomKey key = edge_key(in, mask, 0);
    Columns all;
    VICINAL_EACH all[i] = in.masks[mask].of_edge(key, draw, column + i);
    return all;
  }
};

/// Over the lanes of each head, in all of them. The whole warp must call it together.
VICINAL_INLINE float sum_over_lanes(const Arguments& in, float value) {
  for (int distance = in.lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(~0U, value, distance);
  }
  return value;
}

}  // namespace vicinal::region
