// The plain view of a matrix that kernels get.
#pragma once

#include <type_traits>

#include "vicinal/core/base.hpp"

namespace vicinal {

template <class T>
struct MatrixView {
  T* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index stride = 0;  ///< elements from one row to the next
  /// Every row starts on 16 bytes and may be read up to the next multiple of 16.
  bool aligned = true;

  VICINAL_HOST_DEVICE T* row(Index i) const { return data + i * stride; }
  VICINAL_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  template <class Const>
    requires std::is_same_v<Const, const T>
  operator MatrixView<Const>() const {
    return {data, rows, columns, stride, aligned};
  }
};

template <class T>
MatrixView<T> rows_of(MatrixView<T> matrix, Index first, Index count) {
  return {matrix.row(first), count, matrix.columns, matrix.stride, matrix.aligned};
}

/// The stride of float rows in a workspace: whole 32-byte sectors.
inline Index scratch_stride(Index width) {
  return round_up(width, 8);
}

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

}  // namespace vicinal
