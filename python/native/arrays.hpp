// Tensors to and from Python. They share their memory, through DLPack or the buffer protocol.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "vicinal/core/tensor.hpp"

namespace vicinal::python {

namespace nb = nanobind;

/// Absent if no Tensor can be such an array.
Tensor borrow(const nb::ndarray<nb::ro>& array);

/// A NumPy array of host memory, and otherwise an object with `__dlpack__`.
nb::object lend(const Tensor& tensor);

}  // namespace vicinal::python

/// None stands for an absent Tensor, where an argument allows it.
template <>
struct nanobind::detail::type_caster<vicinal::Tensor> {
  NB_TYPE_CASTER(vicinal::Tensor, const_name("Array"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (source.is_none()) return true;
    ndarray<ro> array;
    try {
      if (try_cast(source, array, false)) value = vicinal::python::borrow(array);
    } catch (const std::exception&) {
      return false;
    }
    return static_cast<bool>(value);
  }

  static handle from_cpp(const vicinal::Tensor& tensor, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) {
    return tensor ? vicinal::python::lend(tensor).release() : none().release();
  }
};
