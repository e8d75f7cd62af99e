#include "python/native/arrays.hpp"

#include <optional>
#include <utility>

namespace vicinal::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype to_dlpack(DType dtype) {
  const Code whole = dtype == DType::boolean ? Code::Bool
                     : is_unsigned(dtype)    ? Code::UInt
                                             : Code::Int;
  const Code code = dtype == DType::bfloat16 ? Code::Bfloat : is_real(dtype) ? Code::Float : whole;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<DType> dtype_from(nb::dlpack::dtype given) {
  for (const DType dtype : all_dtypes) {
    if (to_dlpack(dtype) == given) return dtype;
  }
  return std::nullopt;
}

std::optional<Device> device_of(const nb::ndarray<nb::ro>& array) {
  const int kind = array.device_type();
  if (kind == nb::device::cuda::value) return Device::cuda(array.device_id());
  if (kind == nb::device::cpu::value || kind == nb::device::cuda_host::value) return Device::cpu();
  return std::nullopt;
}

}  // namespace

Tensor borrow(const nb::ndarray<nb::ro>& array) {
  const auto dtype = dtype_from(array.dtype());
  const auto device = device_of(array);
  if (!dtype || !device) return {};
  Layout layout = Layout::contiguous(*dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()});
  if (array.size() == 0) {
    // An empty array may have no address, which would make it an absent Tensor.
    alignas(16) static std::byte nothing{};
    return {{{std::shared_ptr<void>(), &nothing}, 0, *device}, layout};
  }

  Index last = 0;
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    if (layout.shape[axis] > 1) layout.strides[axis] = array.stride(axis);
    last += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  auto* data = static_cast<std::byte*>(const_cast<void*>(array.data()));
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(*dtype) != 0) return {};
  const auto owner = std::make_shared<nb::ndarray<nb::ro>>(array);
  return {{{owner, data}, (last + 1) * size_of(*dtype), *device}, layout};
}

nb::object lend(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const Device device = tensor.device();
  const auto as = [&]<class Framework>(Framework, int kind) {
    return nb::ndarray<Framework>(tensor.storage().data.get(), shape.size(), shape.data(), owner,
                                  tensor.layout().strides.data(), to_dlpack(tensor.dtype()), kind,
                                  device.index)
        .cast();
  };
  if (device.is_gpu() || tensor.dtype() == DType::bfloat16) {
    return as(nb::array_api(), device.is_gpu() ? nb::device::cuda::value : nb::device::cpu::value);
  }
  return as(nb::numpy(), nb::device::cpu::value);
}

}  // namespace vicinal::python
