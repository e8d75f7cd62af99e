// Views of float32, bfloat16 or float16 values, which are all read and written as floats. The type
// is known at run time only, so that one kernel serves every precision.
#pragma once

#include <cstddef>
#include <type_traits>

#include "vicinal/core/half.hpp"
#include "vicinal/core/matrix.hpp"

namespace vicinal {

template <class Byte>
struct AnyRowView {
  template <class T>
  using Like = std::conditional_t<std::is_const_v<Byte>, const T, T>;

  Byte* data;
  DType dtype;

  VICINAL_HOST_DEVICE Like<float>* floats() const { return reinterpret_cast<Like<float>*>(data); }
  VICINAL_HOST_DEVICE Like<std::uint16_t>* halves() const {
    return reinterpret_cast<Like<std::uint16_t>*>(data);
  }

  VICINAL_HOST_DEVICE float operator[](Index column) const {
    return dtype == DType::float32 ? floats()[column] : widen(halves()[column], dtype);
  }

  VICINAL_HOST_DEVICE void set(Index column, float value) const {
    if (dtype == DType::float32) {
      floats()[column] = value;
    } else {
      halves()[column] = narrow(value, dtype);
    }
  }

  VICINAL_HOST_DEVICE AnyRowView from(Index column) const {
    return {data + column * size_of(dtype), dtype};
  }

  template <class Const>
    requires std::is_same_v<Const, const Byte>
  VICINAL_HOST_DEVICE operator AnyRowView<Const>() const {
    return {data, dtype};
  }
};

using AnyRow = AnyRowView<std::byte>;
using ConstAnyRow = AnyRowView<const std::byte>;

template <class Byte>
struct AnyMatrixView {
  using Float = typename AnyRowView<Byte>::template Like<float>;

  Byte* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index stride_bytes = 0;
  DType dtype = DType::float32;
  bool aligned = true;  ///< as in MatrixView

  AnyMatrixView() = default;

  template <class T>
    requires std::is_convertible_v<T*, Float*>
  AnyMatrixView(MatrixView<T> matrix)
      : data(reinterpret_cast<Byte*>(matrix.data)),
        rows(matrix.rows),
        columns(matrix.columns),
        stride_bytes(matrix.stride * Index{sizeof(float)}),
        aligned(matrix.aligned) {}

  template <class Mutable>
    requires(!std::is_const_v<Mutable> && std::is_const_v<Byte>)
  AnyMatrixView(AnyMatrixView<Mutable> matrix) : AnyMatrixView(matrix.words()) {
    columns = matrix.columns;
    stride_bytes = matrix.stride_bytes;
    dtype = matrix.dtype;
  }

  /// The reverse of `words`.
  static AnyMatrixView in_words(MatrixView<Float> words, Index columns, DType dtype) {
    AnyMatrixView matrix(words);
    matrix.columns = columns;
    matrix.dtype = dtype;
    return matrix;
  }

  VICINAL_HOST_DEVICE AnyRowView<Byte> row(Index i) const {
    return {data + i * stride_bytes, dtype};
  }
  VICINAL_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  /// The same bytes as floats: the values, if they are float32. 16-bit rows must be aligned.
  MatrixView<Float> words() const {
    return {reinterpret_cast<Float*>(data), rows, words_for(columns, dtype),
            stride_bytes / Index{sizeof(float)}, aligned};
  }
};

using AnyMatrix = AnyMatrixView<std::byte>;
using ConstAnyMatrix = AnyMatrixView<const std::byte>;

template <class Byte>
AnyMatrixView<Byte> rows_of(AnyMatrixView<Byte> matrix, Index first, Index count) {
  matrix.data = matrix.row(first).data;
  matrix.rows = count;
  return matrix;
}

// On the host. They are never inlined, which keeps float32 kernels that might call them small.

void read_floats(ConstAnyRow from, Index count, float* to);
void write_floats(const float* from, Index count, AnyRow to);

}  // namespace vicinal
