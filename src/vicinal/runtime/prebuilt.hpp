// The kernels of the built-in layers. nn/prebuild.cpp writes the files that define these.
#pragma once

#include <cstddef>
#include <span>

namespace vicinal {

struct PrebuiltKernel {
  std::size_t hash;  ///< of its Body
  const void* address;
};

/// There are two, so that they compile side by side.
template <int Part>
std::span<const PrebuiltKernel> prebuilt_kernels();

template <>
std::span<const PrebuiltKernel> prebuilt_kernels<0>();
template <>
std::span<const PrebuiltKernel> prebuilt_kernels<1>();

}  // namespace vicinal
