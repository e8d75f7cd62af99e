#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "vicinal/core/any_matrix.hpp"
#include "vicinal/core/device.hpp"

namespace vicinal {

using Shape = std::vector<Index>;

/// "[3, 4]", for messages.
std::string to_string(const Shape& shape);

/// Bytes on one device. The pointer's deleter keeps whatever owns them alive.
struct Storage {
  std::shared_ptr<std::byte> data;
  Index bytes = 0;
  Device device;

  /// The bytes from `offset` on.
  Storage from(Index offset) const { return {{data, data.get() + offset}, bytes - offset, device}; }
};

/// A float matrix at the start of a workspace, and the bytes that it takes there.
inline Matrix scratch_matrix(const Storage& storage, Index rows, Index width) {
  return {reinterpret_cast<float*>(storage.data.get()), rows, width, scratch_stride(width)};
}

inline AnyMatrix scratch_matrix(const Storage& storage, Index rows, Index width, DType dtype) {
  return AnyMatrix::in_words(scratch_matrix(storage, rows, words_for(width, dtype)), width, dtype);
}

inline Index scratch_bytes(Index rows, Index width, DType dtype = DType::float32) {
  return round_up(rows * scratch_stride(words_for(width, dtype)) * Index{sizeof(float)}, 256);
}

/// How elements lie in storage. Strides count elements.
struct Layout {
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;

  static Layout contiguous(DType dtype, Shape shape);
  /// Pads a matrix's rows to whole 32-byte sectors, so that kernels can use their widest loads.
  static Layout padded(DType dtype, Shape shape);

  /// Bytes to allocate. Throws MemoryError if the number overflows.
  Index bytes() const;
  bool operator==(const Layout&) const = default;
};

/// A typed, shaped handle on shared storage. Copying a Tensor does not copy its elements.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Storage storage, Layout layout);

  /// Contiguous host memory, not initialised.
  static Tensor host(DType dtype, Shape shape);

  /// Of memory that its owner keeps alive, which may be null if it is empty.
  static Tensor borrow(const void* data, Layout layout, Device device = Device::cpu());

  /// A host vector holding a copy of `values`.
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    Tensor tensor = host(dtype_of<T>(), {std::ssize(values)});
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  /// Host bytes holding a copy of plain structs, and those structs again, on any device.
  template <class Record>
  static Tensor of_records(const std::vector<Record>& records) {
    const auto bytes = std::as_bytes(std::span(records));
    Tensor tensor = host(DType::int8, {std::ssize(bytes)});
    std::copy(bytes.begin(), bytes.end(), tensor.storage_.data.get());
    return tensor;
  }

  template <class Record>
  std::span<const Record> records() const {
    return {reinterpret_cast<const Record*>(storage_.data.get()), size() / sizeof(Record)};
  }

  explicit operator bool() const { return storage_.data != nullptr; }
  const Storage& storage() const { return storage_; }
  const Layout& layout() const { return layout_; }
  Device device() const { return storage_.device; }
  DType dtype() const { return layout_.dtype; }
  const Shape& shape() const { return layout_.shape; }
  Index rank() const { return std::ssize(layout_.shape); }
  Index size() const;
  bool is_contiguous() const;

  /// As a matrix, the last axis gives the columns and the others the rows.
  Index rows() const;
  Index columns() const { return rank() == 0 ? 1 : shape().back(); }
  Index row_stride() const;

  /// The first element, or null for a default-constructed Tensor.
  template <class T>
  T* data() const {
    if (*this) require_dtype(dtype_of<T>());
    return reinterpret_cast<T*>(storage_.data.get());
  }

  /// All elements of a contiguous host tensor.
  template <class T>
  std::span<T> span() const {
    if (!*this) return {};
    require_contiguous_host();
    return {data<T>(), static_cast<std::size_t>(size())};
  }

  /// Of float32, and of any type of float.
  Matrix matrix() const;
  AnyMatrix view() const;

  /// A view of `count` entries along `axis`, from `first` on.
  Tensor slice(Index axis, Index first, Index count) const;
  /// A view of a contiguous tensor under another shape of the same size.
  Tensor reshape(Shape shape) const;

 private:
  void require_dtype(DType wanted) const;
  void require_contiguous_host() const;

  Storage storage_;
  Layout layout_;
};

}  // namespace vicinal
