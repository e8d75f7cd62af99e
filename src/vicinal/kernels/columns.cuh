// The columns that a lane holds, in a group of lanes that covers part of a row.
// Columns past the row's end load as anything and are not stored.
#pragma once

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/columns.hpp"

namespace vicinal::cuda {

inline constexpr int columns_per_lane = 4;

/// Where a lane stands: its group covers the columns from `first` on, of `width` in all.
struct LanePlace {
  Index first;
  int lane;
  int lanes;
  Index width;
};

__device__ inline std::uint32_t half_pair(float low, float high, DType dtype) {
#if __CUDA_ARCH__ >= 800
  std::uint32_t word = 0;
  if (dtype == DType::float16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
#else
  return narrow(low, dtype) | std::uint32_t{narrow(high, dtype)} << 16;
#endif
}

/// 16-bit values as they were loaded, two to a word.
template <int Count>
struct alignas(2 * Count) Halves {
  std::array<std::uint32_t, Count / 2> words;

  __device__ static Halves of(const Pack<Count>& pack, DType dtype) {
    Halves halves{};
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      halves.words[i / 2] = half_pair(pack[i], pack[i + 1], dtype);
    }
    return halves;
  }

  __device__ Pack<Count> widened(DType dtype) const {
    Pack<Count> pack;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const std::uint32_t word = words[i / 2];
      if (dtype == DType::float16) {
        pack[i] = from_float16(static_cast<std::uint16_t>(word >> 16 * (i % 2)));
      } else {
        pack[i] = __uint_as_float(i % 2 == 0 ? word << 16 : word & 0xffff0000);
      }
    }
    return pack;
  }
};

/// Four or eight neighbouring columns, moved with the widest loads. For aligned matrices.
template <int Count>
class VectorColumns {
 public:
  static constexpr int count = Count;

  __device__ explicit VectorColumns(LanePlace place)
      : first_(place.first + Index{count} * place.lane),
        existing_(static_cast<int>(place.width - first_ < count ? place.width - first_ : count)) {}

  __device__ bool any() const { return existing_ > 0; }
  __device__ Index index(int i) const { return first_ + i; }

  __device__ Pack<count> load(const float* row) const {
    Pack<count> pack{};
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      if (i > 0 && i >= existing_) break;
      const float4 four = *reinterpret_cast<const float4*>(row + first_ + i);
      pack[i] = four.x, pack[i + 1] = four.y, pack[i + 2] = four.z, pack[i + 3] = four.w;
    }
    return pack;
  }

  __device__ Pack<count> load(ConstAnyRow row) const {
    if (row.dtype == DType::float32) return load(row.floats());
    const auto halves = *reinterpret_cast<const Halves<count>*>(row.halves() + first_);
    return halves.widened(row.dtype);
  }

  __device__ void store(float* row, const Pack<count>& pack) const {
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      float* to = row + first_ + i;
      if (i + 4 <= existing_) {
        *reinterpret_cast<float4*>(to) = {pack[i], pack[i + 1], pack[i + 2], pack[i + 3]};
        continue;
      }
#pragma unroll
      for (int k = 0; k < 3; ++k) {
        if (i + k < existing_) to[k] = pack[i + k];
      }
    }
  }

  __device__ void store(AnyRow row, const Pack<count>& pack) const {
    if (row.dtype == DType::float32) return store(row.floats(), pack);
    const auto halves = Halves<count>::of(pack, row.dtype);
    std::uint16_t* to = row.halves() + first_;
    if (existing_ == count) {
      *reinterpret_cast<Halves<count>*>(to) = halves;
      return;
    }
#pragma unroll
    for (int i = 0; i < count - 1; ++i) {
      if (i < existing_) to[i] = static_cast<std::uint16_t>(halves.words[i / 2] >> 16 * (i % 2));
    }
  }

 private:
  Index first_;
  int existing_;
};

/// Four columns a group's width apart, so that single loads still coalesce. For any matrix.
class SpreadColumns {
 public:
  static constexpr int count = columns_per_lane;

  __device__ explicit SpreadColumns(LanePlace place)
      : first_(place.first + place.lane), step_(place.lanes), width_(place.width) {}

  __device__ bool any() const { return first_ < width_; }
  __device__ Index index(int i) const { return first_ + Index{i} * step_; }

  __device__ Pack<count> load(const float* row) const { return load_each(row); }
  __device__ Pack<count> load(ConstAnyRow row) const {
    return row.dtype == DType::float32 ? load_each(row.floats()) : load_each(row);
  }

  __device__ void store(float* row, const Pack<count>& pack) const {
    store(AnyRow{reinterpret_cast<std::byte*>(row), DType::float32}, pack);
  }

  __device__ void store(AnyRow row, const Pack<count>& pack) const {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (index(i) < width_) row.set(index(i), pack[i]);
    }
  }

 private:
  template <class Row>
  __device__ Pack<count> load_each(Row row) const {
    Pack<count> pack;
#pragma unroll
    for (int i = 0; i < count; ++i) pack[i] = i == 0 || index(i) < width_ ? row[index(i)] : 0;
    return pack;
  }

  Index first_;
  int step_;
  Index width_;
};

/// The fewest lanes, a power of two from `least` to 32, whose columns cover `width` if any do.
inline int lanes_for(Index width, int least, int per_lane = columns_per_lane) {
  int lanes = least;
  while (lanes < 32 && Index{lanes} * per_lane < width) lanes *= 2;
  return lanes;
}

/// The sum over each group of `lanes`, in all of them. The whole warp must call it together.
__device__ inline float sum_over_lanes(float value, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(whole_warp, value, distance);
  }
  return value;
}

}  // namespace vicinal::cuda
