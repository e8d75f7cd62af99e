// The four columns that a lane holds, in a group of lanes that covers part of a row.
// Columns past the row's end load as anything and are not stored.
#pragma once

#include "vicinal/ops/columns.hpp"

namespace vicinal::cuda {

inline constexpr int columns_per_lane = 4;

/// Where a lane stands: its group covers the columns from `first` on, of `width` in all.
struct LanePlace {
  Index first;
  int lane;
  int lanes;
  Index width;
};

/// Four neighbouring columns, moved as 16 bytes. For aligned matrices.
class VectorColumns {
 public:
  static constexpr int count = columns_per_lane;

  __device__ explicit VectorColumns(LanePlace place)
      : first_(place.first + Index{count} * place.lane),
        existing_(static_cast<int>(place.width - first_ < count ? place.width - first_ : count)) {}

  __device__ bool any() const { return existing_ > 0; }
  __device__ Index index(int i) const { return first_ + i; }

  __device__ Pack<count> load(const float* row) const { return load_at(row + first_); }

  /// Loads from where this lane's first column lies.
  __device__ Pack<count> load_at(const float* first) const {
    const float4 four = *reinterpret_cast<const float4*>(first);
    return {four.x, four.y, four.z, four.w};
  }

  __device__ void store(float* row, const Pack<count>& pack) const {
    if (existing_ == count) {
      *reinterpret_cast<float4*>(row + first_) = {pack[0], pack[1], pack[2], pack[3]};
      return;
    }
#pragma unroll
    for (int i = 0; i < count - 1; ++i) {
      if (i < existing_) row[first_ + i] = pack[i];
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

  __device__ Pack<count> load(const float* row) const { return load_at(row + first_); }

  __device__ Pack<count> load_at(const float* first) const {
    Pack<count> pack;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      pack[i] = i == 0 || index(i) < width_ ? first[Index{i} * step_] : 0;
    }
    return pack;
  }

  __device__ void store(float* row, const Pack<count>& pack) const {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (index(i) < width_) row[index(i)] = pack[i];
    }
  }

 private:
  Index first_;
  int step_;
  Index width_;
};

/// The fewest lanes, a power of two from `least` to 32, whose columns cover `width` if any do.
inline int lanes_for(Index width, int least) {
  int lanes = least;
  while (lanes < 32 && Index{lanes} * columns_per_lane < width) lanes *= 2;
  return lanes;
}

}  // namespace vicinal::cuda
