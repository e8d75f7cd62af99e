#pragma once

#include <cstdint>
#include <string_view>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// How activations are stored, exchanged and multiplied. Sums and weights are always float32.
enum class Precision : std::uint8_t {
  fp32,
  tf32,  ///< stored as float32; a GPU's matrix products round their factors to 10 bits
  bf16,
  fp16,
};

Precision parse_precision(std::string_view name);
std::string_view name_of(Precision precision);

constexpr DType storage_of(Precision precision) {
  if (precision == Precision::bf16) return DType::bfloat16;
  return precision == Precision::fp16 ? DType::float16 : DType::float32;
}

/// A host matrix of floats in another type; itself if it has that one. Throws an InputError if a
/// finite value is beyond that type's range.
Tensor convert(const Tensor& matrix, DType dtype);
/// The same on the context's device. A large one takes no second copy on the host.
Tensor to_device_as(Context& context, const Tensor& matrix, DType dtype);

}  // namespace vicinal
