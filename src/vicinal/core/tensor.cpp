#include "vicinal/core/tensor.hpp"

#include <functional>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"

namespace vicinal {
namespace {

constexpr Index vector_bytes = 16;
constexpr Index sector_bytes = 32;

Index checked_product(Index a, Index b, const Shape& shape) {
  // Well under 2^63, so that sums of a few sizes cannot overflow either.
  constexpr Index limit = Index{1} << 56;
  if (a < 0 || b < 0) throw InputError(fmt::format("{} is not a shape", to_string(shape)));
  if (b != 0 && a > limit / b) {
    throw MemoryError(fmt::format("an array of shape {} fits in no memory", to_string(shape)));
  }
  return a * b;
}

/// Bytes from the first element to the end of the last.
Index extent_bytes(const Layout& layout) {
  Index last = 0;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 0) return 0;
    last += checked_product(layout.shape[axis] - 1, layout.strides[axis], layout.shape);
  }
  return checked_product(last + 1, size_of(layout.dtype), layout.shape);
}

}  // namespace

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

Layout Layout::contiguous(DType dtype, Shape shape) {
  Shape strides(shape.size());
  Index stride = 1;
  for (Index axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride = checked_product(stride, shape[axis], shape);
  }
  return {dtype, std::move(shape), std::move(strides)};
}

Layout Layout::padded(DType dtype, Shape shape) {
  Layout layout = contiguous(dtype, std::move(shape));
  if (layout.shape.size() == 2) {
    const Index row_bytes = layout.shape[1] * size_of(dtype);
    const Index unit = row_bytes <= vector_bytes ? vector_bytes : sector_bytes;
    layout.strides[0] = round_up(row_bytes, unit) / size_of(dtype);
  }
  return layout;
}

Index Layout::bytes() const {
  return round_up(extent_bytes(*this), sector_bytes);
}

Tensor::Tensor(Storage storage, Layout layout)
    : storage_(std::move(storage)), layout_(std::move(layout)) {
  if (layout_.strides.size() != layout_.shape.size() || extent_bytes(layout_) > storage_.bytes) {
    throw InputError(fmt::format("a tensor of shape {} and strides {} does not fit in {} bytes",
                                 to_string(shape()), to_string(layout_.strides), storage_.bytes));
  }
}

Tensor Tensor::borrow(const void* data, Layout layout, Device device) {
  const Index bytes = extent_bytes(layout);
  if (bytes == 0) return host(layout.dtype, layout.shape);
  auto* first = static_cast<std::byte*>(const_cast<void*>(data));
  return {{{std::shared_ptr<void>(), first}, bytes, device}, std::move(layout)};
}

Tensor Tensor::host(DType dtype, Shape shape) {
  Layout layout = Layout::contiguous(dtype, std::move(shape));
  const Index bytes = layout.bytes();
  return {{allocate_host(bytes), bytes, Device::cpu()}, std::move(layout)};
}

Index Tensor::size() const {
  return *this ? rows() * columns() : 0;
}

Index Tensor::rows() const {
  if (rank() == 0) return 1;
  return std::accumulate(shape().begin(), shape().end() - 1, Index{1}, std::multiplies<>());
}

bool Tensor::is_contiguous() const {
  Index stride = 1;
  for (Index axis = rank() - 1; axis >= 0; --axis) {
    if (shape()[axis] > 1 && layout_.strides[axis] != stride) return size() == 0;
    stride *= shape()[axis];
  }
  return true;
}

Index Tensor::row_stride() const {
  if (rank() == 2 && (layout_.strides[1] == 1 || columns() == 1)) return layout_.strides[0];
  if (is_contiguous()) return columns();
  throw InputError(fmt::format("a tensor of shape {} and strides {} has no contiguous rows",
                               to_string(shape()), to_string(layout_.strides)));
}

Matrix Tensor::matrix() const {
  if (*this) require_dtype(DType::float32);
  return view().words();
}

AnyMatrix Tensor::view() const {
  if (!*this) return {};
  if (!is_float(dtype())) require_dtype(DType::float32);
  AnyMatrix view;
  view.data = storage_.data.get();
  view.rows = rows();
  view.columns = columns();
  view.stride_bytes = row_stride() * size_of(dtype());
  view.dtype = dtype();
  view.aligned = reinterpret_cast<std::uintptr_t>(view.data) % vector_bytes == 0 &&
                 (view.rows <= 1 || view.stride_bytes % vector_bytes == 0) &&
                 round_up(extent_bytes(layout_), vector_bytes) <= storage_.bytes;
  return view;
}

Tensor Tensor::slice(Index axis, Index first, Index count) const {
  if (axis < 0 || axis >= rank() || first < 0 || count < 0 || first + count > shape()[axis]) {
    throw InputError(fmt::format("entries {} to {} of axis {} lie outside a tensor of shape {}",
                                 first, first + count, axis, to_string(shape())));
  }
  Layout layout = layout_;
  layout.shape[axis] = count;
  const Index offset =
      count == 0 || size() == 0 ? 0 : first * layout.strides[axis] * size_of(dtype());
  return {storage_.from(offset), std::move(layout)};
}

Tensor Tensor::reshape(Shape new_shape) const {
  Tensor view(storage_, Layout::contiguous(dtype(), std::move(new_shape)));
  if (!is_contiguous() || view.size() != size()) {
    throw InputError(fmt::format("a tensor of shape {} and strides {} cannot be viewed as {}",
                                 to_string(shape()), to_string(layout_.strides),
                                 to_string(view.shape())));
  }
  return view;
}

void Tensor::require_dtype(DType wanted) const {
  if (dtype() != wanted) {
    throw InputError(fmt::format("a tensor of {} was given where {} is needed", name_of(dtype()),
                                 name_of(wanted)));
  }
}

void Tensor::require_contiguous_host() const {
  if (device().is_gpu() || !is_contiguous()) {
    throw InputError("a contiguous tensor in host memory is needed; use Context::download");
  }
}

}  // namespace vicinal
