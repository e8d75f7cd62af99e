// A lane's eight neighbouring columns of one head, and how it loads and stores them.
#pragma once

#include "vicinal/kernels/region/arguments.hpp"

#define VICINAL_INLINE __device__ __forceinline__
#define VICINAL_EACH _Pragma("unroll") for (int i = 0; i < lane_columns; ++i)
#define VICINAL_EDGES _Pragma("unroll") for (int e = 0; e < Batch; ++e)

namespace vicinal::region {

using T = float;  // as the table of codes spells it

template <class Item, int Count>
struct Several {
  Item at[Count];

  VICINAL_INLINE Item& operator[](int i) { return at[i]; }
  VICINAL_INLINE const Item& operator[](int i) const { return at[i]; }
};

using Columns = Several<float, lane_columns>;

template <int Count>
struct alignas(Count < 4 ? 4 * Count : 16) Packed {
  float at[Count];
};

VICINAL_INLINE Columns spread(float value) {
  Columns all;
  VICINAL_EACH all[i] = value;
  return all;
}

// The library's own take several times as many instructions, for the last bit and for denormals.

VICINAL_INLINE float fast_exp(float value) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(value * 1.442695041F));
  return value;
}

VICINAL_INLINE float fast_divide(float a, float b) {
  asm("div.full.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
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

/// Of columns as they were fetched: 16-bit values lie in the first four words.
VICINAL_INLINE Columns widened(const Columns& fetched, Format format) {
  Columns all = fetched;
  const auto word = [&](int i) { return __float_as_uint(fetched[i / 2]); };
  if (format == Format::bfloat16) {
    VICINAL_EACH all[i] = __uint_as_float(i % 2 == 0 ? word(i) << 16 : word(i) & 0xffff0000);
  } else if (format == Format::float16) {
    VICINAL_EACH all[i] = from_half(word(i) >> 16 * (i % 2), Format::float16);
  }
  return all;
}

template <Format Its>
VICINAL_INLINE float element(const char* row, int column) {
  if (Its == Format::float32) return reinterpret_cast<const float*>(row)[column];
  return from_half(reinterpret_cast<const unsigned short*>(row)[column], Its);
}

VICINAL_INLINE void read_four(Columns& to, int first, const void* from) {
  const float4 four = *static_cast<const float4*>(from);
  to[first] = four.x, to[first + 1] = four.y, to[first + 2] = four.z, to[first + 3] = four.w;
}

VICINAL_INLINE void write_four(const Columns& from, int first, void* to) {
  *static_cast<float4*>(to) = {from[first], from[first + 1], from[first + 2], from[first + 3]};
}

/// A lane without columns reads the row's first ones, so that no load needs a condition. Columns
/// that do not exist are anything.
struct Lane {
  int head;
  int channel;
  int count;  ///< of its columns that exist, which may be none
  int column;
  bool aligned;

  VICINAL_INLINE Lane(const Arguments& in, int its_head, int slice, bool is_busy)
      : head(its_head),
        channel((slice * 32 + static_cast<int>(threadIdx.x & (in.lanes - 1))) * lane_columns),
        count(is_busy ? min(in.channels - channel, lane_columns) : 0),
        column(count > 0 ? head * in.channels + channel : 0),
        aligned(in.aligned) {}

  template <bool IsFull, bool Aligned>
  VICINAL_INLINE Columns read(const View& view, Index row) const {
    const char* from = view.row(row) + Index{column} * (IsFull ? 4 : 2);
    Columns raw{};
    if (Aligned) {
      read_four(raw, 0, from);
      if (IsFull && count > 4) read_four(raw, 4, from + 16);
    } else if (IsFull) {
      VICINAL_EACH if (i < count) raw[i] = reinterpret_cast<const float*>(from)[i];
    } else {
      const auto half = [&](int i) {
        return i < count ? unsigned{reinterpret_cast<const unsigned short*>(from)[i]} : 0;
      };
      VICINAL_EACH if (i < 4) raw[i] = __uint_as_float(half(2 * i) | half(2 * i + 1) << 16);
    }
    return raw;
  }

  template <Format Its, class Row, int Batch>
  VICINAL_INLINE Several<Columns, Batch> fetch(const View& view, Several<Row, Batch> rows) const {
    Several<Columns, Batch> all;
    if (aligned) {
      VICINAL_EDGES all[e] = read<Its == Format::float32, true>(view, rows[e]);
    } else {
      VICINAL_EDGES all[e] = read<Its == Format::float32, false>(view, rows[e]);
    }
    return all;
  }

  template <Format Its>
  VICINAL_INLINE Columns load(const View& view, Index row) const {
    return widened(fetch<Its, Index, 1>(view, {row})[0], Its);
  }

  VICINAL_INLINE Columns load(const View& view, Index row) const {
    if (view.format == Format::float32) return load<Format::float32>(view, row);
    return widened(fetch<Format::float16, Index, 1>(view, {row})[0], view.format);
  }

  VICINAL_INLINE float number(const View& view, Index row) const { return *view.number(row, head); }

  template <int Count, class Row, int Batch>
  VICINAL_INLINE Several<Packed<Count>, Batch> packed(const View& view,
                                                      Several<Row, Batch> rows) const {
    Several<Packed<Count>, Batch> all;
    VICINAL_EDGES all[e] = *reinterpret_cast<const Packed<Count>*>(view.number(rows[e], head));
    return all;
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

  /// Each row of the matrix is read once for all the edges.
  template <Format OfFeatures, Format OfMatrix, int Batch>
  VICINAL_INLINE Several<Columns, Batch> project(const View& features, Several<Index, Batch> edges,
                                                 const View& matrix) const {
    constexpr bool is_full = OfMatrix == Format::float32;
    Several<Columns, Batch> sums{};
    Several<const char*, Batch> at;
    VICINAL_EDGES at[e] = features.row(edges[e]);
    const auto add = [&](const Columns& fetched) {
      const Columns weights = widened(fetched, OfMatrix);
      VICINAL_EDGES {
        const float feature = element<OfFeatures>(at[e], 0);
        at[e] += OfFeatures == Format::float32 ? 4 : 2;
        VICINAL_EACH sums[e][i] = fmaf(feature, weights[i], sums[e][i]);
      }
    };
    if (aligned) {
#pragma unroll 2
      for (unsigned k = 0; k < features.columns; ++k) add(read<is_full, true>(matrix, k));
    } else {
#pragma unroll 1
      for (unsigned k = 0; k < features.columns; ++k) add(read<is_full, false>(matrix, k));
    }
    return sums;
  }

  VICINAL_INLINE Columns row_masks(const Arguments& in, int mask, Index row) const {
    const RandomKey key = row_key(in, mask, row);
    Columns all;
    VICINAL_EACH all[i] = in.masks[mask].of(key, column + i);
    return all;
  }

  VICINAL_INLINE Columns edge_masks(const Mask& mask, RandomKey key, unsigned seed) const {
    Columns all;
    VICINAL_EACH all[i] = mask.of_edge(key, seed, column + i);
    return all;
  }
};

/// Over the lanes of each head, in all of them. The whole warp must call it together.
template <int Batch, class... More>
VICINAL_INLINE void sum_over_lanes(const Arguments& in, Several<float, Batch>& first,
                                   More&... more) {
#pragma unroll 1
  for (int distance = in.lanes / 2; distance > 0; distance /= 2) {
    const auto add = [&](Several<float, Batch>& sums) {
      VICINAL_EDGES sums[e] += __shfl_xor_sync(~0U, sums[e], distance);
    };
    add(first);
    (add(more), ...);
  }
}

VICINAL_INLINE float sum_over_lanes(const Arguments& in, float value) {
  Several<float, 1> one{value};
  sum_over_lanes(in, one);
  return one[0];
}

}  // namespace vicinal::region
